"""AV1 (its specification, sections 5.3 and 5.9). A packet is a temporal unit, which shows one frame."""

from ..packets import BROKEN, ENTRY, HAS_PARAMETERS
from .syntax import ArithmeticCoded

_SEQUENCE_HEADER, _FRAME_HEADER, _FRAME = 1, 3, 6
# show_existing_frame = 0, frame_type = KEY_FRAME, show_frame = 1
_SHOWN_KEY_FRAME = 0b0001


class Av1(ArithmeticCoded):
    one_frame_per_sample = True

    def _classify(self, data: bytes, marked_key: bool) -> int:
        at, has_sequence_header, only_stills = 0, False, False
        while True:
            header = data[at]
            kind = header >> 3
            if not 0 < kind < 16:
                return BROKEN
            at += 2 if header & 4 else 1
            size, at = _leb128(data, at) if header & 2 else (len(data) - at, at)
            if kind == _SEQUENCE_HEADER:
                has_sequence_header, only_stills = True, bool(data[at] & 0x08)
            elif kind in (_FRAME_HEADER, _FRAME):
                is_key = only_stills or data[at] >> 4 == _SHOWN_KEY_FRAME
                return ENTRY | HAS_PARAMETERS if is_key and has_sequence_header else 0
            at += size


def _leb128(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for place in range(8):
        value |= (data[at + place] & 0x7F) << 7 * place
        if data[at + place] < 0x80:
            break
    return value, at + place + 1
