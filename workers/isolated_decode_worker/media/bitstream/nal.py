"""The framing that H.264 and HEVC share."""

from collections.abc import Iterator

from ..packets import HAS_PARAMETERS, NEW_PARAMETERS
from .syntax import ZEROS_IN_PAYLOAD, Bits, Syntax

_START_CODE = b"\0\0\1"


class NalSyntax(Syntax):
    has_stream_headers = True
    one_frame_per_sample = True
    can_reorder = True
    needs_only_bytes = True
    ends_in_data = True

    def __init__(self, extradata: bytes, length_size_at: int) -> None:
        super().__init__(extradata)
        has_record = len(extradata) > length_size_at and not extradata.startswith((_START_CODE, b"\0\0\0\1"))
        # 0 where start codes, not lengths, separate the units.
        self.length_size = (extradata[length_size_at] & 3) + 1 if has_record else 0

    def units(self, data: bytes) -> Iterator[tuple[int, int]]:
        """Yield where each unit starts and ends. An end may lie past a packet that is cut short."""
        if not self.length_size:
            yield from units_between_start_codes(data)
            return
        end = 0
        while (start := end + self.length_size) < len(data):
            end = start + int.from_bytes(data[end:start])
            yield start, end

    def is_intact(self, data: bytes) -> bool:
        if not self.length_size:
            return not ZEROS_IN_PAYLOAD.search(data)
        for start, end in self.units(data):
            if start == end:  # Padding after the last unit, or a zeroed length.
                return start > self.length_size and not data[start:].strip(b"\0")
            if end > len(data):
                return False
            if self.carries_picture(data[start]) and ZEROS_IN_PAYLOAD.search(data, start, end):
                return False
        return True

    def carries_picture(self, header: int) -> bool:
        raise NotImplementedError

    def parameter_flags(self, unit: bytes, *, is_sequence: bool) -> int:
        is_new = unit.rstrip(b"\0") not in self.extradata
        return (HAS_PARAMETERS if is_sequence else 0) | (NEW_PARAMETERS if is_new else 0)


def units_between_start_codes(data: bytes) -> Iterator[tuple[int, int]]:
    end = data.find(_START_CODE)
    while end >= 0 and (start := end + len(_START_CODE)) < len(data):
        end = data.find(_START_CODE, start)
        yield start, len(data) if end < 0 else end


def unescape(payload: bytes) -> bytes:
    return payload.replace(b"\0\0\3", b"\0\0")


def bits_of(payload: bytes) -> Bits:
    return Bits(unescape(payload))
