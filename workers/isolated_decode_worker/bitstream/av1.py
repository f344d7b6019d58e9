"""AV1 (its specification, sections 5.3, 5.5 and 5.9). A packet is a temporal unit, which shows one frame."""

import functools
from collections.abc import Iterator

from ..packets import DISPOSABLE, ENTRY, HAS_PARAMETERS, HEADERS_ONLY, HIDDEN
from .syntax import ArithmeticCoded, Bits

_SEQUENCE_HEADER, _DELIMITER, _FRAME_HEADER, _TILE_GROUP, _FRAME, _PADDING = 1, 2, 3, 4, 6, 15
# show_existing_frame, frame_type and show_frame
_SHOWN_KEY_FRAME, _SHOWN_INTER_FRAME = 0b0001, 0b0011
_FRAMES = _FRAME_HEADER, _FRAME
_EACH_FRAME_CHOOSES = 2

# From a sequence header: the use of screen content tools and integer motion, and the bits of an order hint.
_Layout = tuple[int, int, int]


class Av1(ArithmeticCoded):
    one_frame_per_sample = True

    def __init__(self, extradata: bytes, pixels: int = 0) -> None:
        super().__init__(extradata, pixels)
        self._layouts: set[_Layout | None] = set()  # Of all sequences seen. None for one that we cannot read.

    def glance(self, sign: bytes) -> int | None:
        return 0 if sign and sign[0] >> 3 in (_FRAME_HEADER, _FRAME) else None

    def _classify(self, data: bytes, marked_key: bool) -> int:
        has_sequence_header, only_stills, is_alone = False, False, True
        for kind, start, end in _units(data):
            if kind == _SEQUENCE_HEADER:
                has_sequence_header, only_stills = True, bool(data[start] & 0x08)
                self._layouts.add(_layout(data[start : min(end, start + 128)]))
            elif kind in (_FRAME_HEADER, _FRAME):
                if has_sequence_header:
                    is_key = only_stills or data[start] >> 4 == _SHOWN_KEY_FRAME
                    return ENTRY | HAS_PARAMETERS if is_key else 0
                is_alone &= kind == _FRAME and end == len(data)
                return DISPOSABLE if is_alone and self._refreshes_nothing(data[start : start + 4]) else 0
            is_alone &= kind in (_DELIMITER, _PADDING)
        return HIDDEN | HEADERS_ONLY

    def settings_of(self, keyframe: bytes) -> object:
        starts = {kind: (start, end) for kind, start, end in reversed(list(_units(keyframe)))}
        start, end = starts[_SEQUENCE_HEADER]
        sequence, frame = (
            keyframe[start:end],
            min(starts.get(kind, (end + len(keyframe), 0)) for kind in _FRAMES),
        )
        bits = Bits(keyframe[frame[0] : frame[0] + 2])
        bits.take(5)  # Up to disable_cdf_update.
        layout = _layout(sequence[:128])
        return None if layout is None or _overrides_size(bits, layout) else sequence

    def _coded_parts(self, data: bytes) -> list[bytes]:
        return [data[start:end] for kind, start, end in _units(data) if kind in (_TILE_GROUP, _FRAME)]

    def _refreshes_nothing(self, frame_header: bytes) -> bool:
        """Whether a frame is shown and then forgotten. Later ones inherit only from the reference slots."""
        if len(self._layouts) != 1 or len(frame_header) < 4 or not (layout := next(iter(self._layouts))):
            return False
        bits = Bits(frame_header)
        if bits.take(4) != _SHOWN_INTER_FRAME:
            return False
        is_error_resilient = bits.take(2) >> 1  # And disable_cdf_update.
        _overrides_size(bits, layout)
        bits.take(layout[2] + (0 if is_error_resilient else 3))  # Up to primary_ref_frame.
        return bits.take(8) == 0  # refresh_frame_flags


def _overrides_size(bits: Bits, layout: _Layout) -> bool:
    """Read a frame's header from allow_screen_content_tools to frame_size_override_flag."""
    tools, integer_motion, _ = layout
    if bits.take(1) if tools == _EACH_FRAME_CHOOSES else tools:
        bits.take(integer_motion == _EACH_FRAME_CHOOSES)
    return bool(bits.take(1))


def _units(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield each unit's type, and where its payload starts and ends. Raises IndexError at garbage."""
    end, content_end = 0, len(data.rstrip(b"\0")) or len(data)
    while end < content_end:
        header = data[end]
        if not 0 < header >> 3 < 16:
            raise IndexError
        start = end + (2 if header & 4 else 1)
        size, start = _leb128(data, start) if header & 2 else (len(data) - start, start)
        end = start + size
        yield header >> 3, start, end
    if end > len(data):
        raise IndexError


@functools.lru_cache(maxsize=16)
def _layout(header: bytes) -> _Layout | None:
    """Return None for a sequence with stills, timing, layers or frame ids, whose frames have more fields."""
    bits = Bits(header)
    if bits.take(6) & 3:  # reduced_still_picture_header and timing_info_present_flag
        return None
    has_display_delay = bits.take(1)
    if bits.take(5) or bits.take(12):  # The operating points, and the first one's layers.
        return None
    bits.take(bits.take(5) > 7)  # The level and the tier.
    bits.take(4 * bits.take(has_display_delay))
    bits.take(bits.take(4) + bits.take(4) + 2)  # The largest size.
    if bits.take(1):  # frame_id_numbers_present_flag
        return None
    has_order_hint = bits.take(8) & 1  # After seven coding tools.
    bits.take(2 * has_order_hint)
    tools = _EACH_FRAME_CHOOSES if bits.take(1) else bits.take(1)
    integer_motion = _EACH_FRAME_CHOOSES if not tools or bits.take(1) else bits.take(1)
    return tools, integer_motion, bits.take(3) + 1 if has_order_hint else 0


def _leb128(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for place in range(8):
        value |= (data[at + place] & 0x7F) << 7 * place
        if data[at + place] < 0x80:
            break
    return value, at + place + 1
