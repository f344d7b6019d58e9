"""VP8 (RFC 6386, section 9.1) and VP9 (its specification, section 6.2 and annex B)."""

import itertools
from collections.abc import Iterator

from ..packets import BROKEN, ENTRY, HIDDEN, IRREGULAR
from .syntax import ArithmeticCoded, Bits

_HEADER_BYTES = 8


class Vp8(ArithmeticCoded):
    # libvpx on two threads was seen to write 103 zeros in a row at 1080p, and VP9's and AV1's encoders 5.
    _SHORTEST_HOLE, _PIXELS_PER_ZERO = 200, 2048

    def glance(self, sign: bytes) -> int | None:
        return self._classify(sign, False) if sign and sign[0] & 1 else None

    def _classify(self, data: bytes, marked_key: bool) -> int:
        is_key, is_shown = not data[0] & 1, data[0] & 0x10
        if is_key and data[3:6] != b"\x9d\x01\x2a":
            return BROKEN
        return (ENTRY if is_key else 0) | (0 if is_shown else HIDDEN)


class Vp9(ArithmeticCoded):
    one_frame_per_sample = True
    bundle_marks = bytes(range(0xC0, 0xE0))  # Those of a superframe.

    def glance(self, sign: bytes) -> int | None:
        """Only a frame that is shown and is no keyframe, in profiles 0 to 2."""
        return 0 if sign and sign[0] & 0xCE == 0x86 and sign[0] & 0x30 != 0x30 else None

    def settings_of(self, keyframe: bytes) -> object:
        is_profile_0 = not keyframe[0] & 0x30  # In the others, the size ends a few bits later.
        return keyframe[:8], keyframe[8] >> 4 if is_profile_0 else keyframe[8:10]

    def _classify(self, data: bytes, marked_key: bool) -> int:
        kinds = [_frame_flags(data[start : min(end, start + _HEADER_BYTES)]) for start, end in _frames(data)]
        shown = sum(not kind & HIDDEN for kind in kinds)
        # A superframe whose end is zeroed would pass for its first frame, which is hidden.
        if BROKEN in kinds or (not shown and data.endswith(bytes(8))):
            return BROKEN
        return kinds[0] & ENTRY | (IRREGULAR if shown > 1 else 0 if shown else HIDDEN)

    def _coded_parts(self, data: bytes) -> list[bytes]:
        if self.classify(data, False) & BROKEN:
            return [data]
        return [data[start:end] for start, end in _frames(data)]


def _frames(data: bytes) -> Iterator[tuple[int, int]]:
    """Yield where each frame starts and ends. A superframe holds several, and lists their sizes last."""
    marker = data[-1]
    count, width = (marker & 7) + 1, (marker >> 3 & 3) + 1
    sizes_at = len(data) - 1 - count * width
    bounds = [0]
    if marker >> 5 == 0b110 and sizes_at > 0 and data[sizes_at - 1] == marker:
        for at in range(sizes_at, sizes_at + count * width, width):
            bounds.append(bounds[-1] + int.from_bytes(data[at : at + width], "little"))
    return itertools.pairwise(bounds if len(bounds) > 1 else (0, len(data)))


def _frame_flags(header: bytes) -> int:
    if header[0] & 0xCC == 0x84 and header[0] & 0x30 != 0x30:  # Nearly all are such: new, and no keyframes.
        return 0 if header[0] & 2 else HIDDEN
    bits = Bits(header)
    if bits.take(2) != 2:
        return BROKEN
    bits.take(bits.take(2) == 3)  # Profile 3 has a reserved bit.
    if bits.take(1):  # show_existing_frame, after which nothing follows. Garbage would show an earlier frame.
        return BROKEN if any(header[2:]) else 0
    is_key, is_shown, _ = not bits.take(1), bits.take(1), bits.take(1)
    if is_key and bits.take(24) != 0x498342:
        return BROKEN
    return (ENTRY if is_key else 0) | (0 if is_shown else HIDDEN)
