"""VP8 (RFC 6386, section 9.1) and VP9 (its specification, section 6.2 and annex B)."""

from ..packets import BROKEN, ENTRY, HIDDEN, IRREGULAR
from .syntax import ArithmeticCoded, Bits


class Vp8(ArithmeticCoded):
    def _classify(self, data: bytes, marked_key: bool) -> int:
        is_key, is_shown = not data[0] & 1, data[0] & 0x10
        if is_key and data[3:6] != b"\x9d\x01\x2a":
            return BROKEN
        return (ENTRY if is_key else 0) | (0 if is_shown else HIDDEN)


class Vp9(ArithmeticCoded):
    one_frame_per_sample = True

    def _classify(self, data: bytes, marked_key: bool) -> int:
        kinds = [_frame_flags(data[start : start + 2]) for start in _frame_starts(data)]
        if BROKEN in kinds:
            return BROKEN
        shown = sum(not kind & HIDDEN for kind in kinds)
        return kinds[0] & ENTRY | (IRREGULAR if shown > 1 else 0 if shown else HIDDEN)


def _frame_starts(data: bytes) -> list[int]:
    """A superframe holds several frames, and lists their sizes at its end."""
    marker = data[-1]
    count, width = (marker & 7) + 1, (marker >> 3 & 3) + 1
    sizes_at = len(data) - 1 - count * width
    starts = [0]
    if marker >> 5 == 0b110 and sizes_at > 0 and data[sizes_at - 1] == marker:
        for at in range(sizes_at, sizes_at + (count - 1) * width, width):
            starts.append(starts[-1] + int.from_bytes(data[at : at + width], "little"))
    return starts


def _frame_flags(header: bytes) -> int:
    bits = Bits(header)
    if bits.take(2) != 2:
        return BROKEN
    bits.take(bits.take(2) == 3)  # Profile 3 has a reserved bit.
    if bits.take(1):  # show_existing_frame
        return 0
    is_key, is_shown = not bits.take(1), bits.take(1)
    return (ENTRY if is_key else 0) | (0 if is_shown else HIDDEN)
