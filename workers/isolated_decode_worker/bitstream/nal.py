"""The framing that H.264 and HEVC share."""

import contextlib
import itertools
import re
from collections.abc import Iterator

from ..packets import HAS_PARAMETERS, NEW_PARAMETERS
from .syntax import HOLE, Bits, OrderCount, Syntax

_START_CODE, _LONG_START_CODE = b"\0\0\1", b"\0\0\0\1"
# The standards allow three zero bytes only as stuffing before a start code.
_ZEROS_IN_PAYLOAD = re.compile(rb"\0\0\0[^\0\1]")
# SEI messages that change no later picture: timing, filler, a picture's hash and time codes.
_PASSING_MESSAGES = (0, 1, 3, 132, 136)
_REGISTERED_DATA, _UNREGISTERED_DATA = 4, 5
_WITHOUT_TAGS = (0, 3, 5, 6)  # Buffering, filler, the encoder's name and a recovery point.
_BYTES_TO_ORDER_COUNT = 16
_CAPTIONS_OR_HDR10_PLUS = (b"\xb5\0\x31", b"\xb5\0\x3c")


class NalSyntax(Syntax):
    has_stream_headers = True
    one_frame_per_sample = True
    can_reorder = True
    keeps_parameters = True
    needs_only_bytes = True
    _sequences_in_header = 0
    _TELLING_BYTES: int  # Of a slice, up to its type.
    _SLICE_START_BYTES: int  # They hold its whole header.

    def __init__(self, extradata: bytes, length_size_at: int) -> None:
        super().__init__(extradata)
        has_record = len(extradata) > length_size_at and not extradata.startswith(
            (_START_CODE, _LONG_START_CODE)
        )
        # 0 where start codes, not lengths, separate the units.
        self.length_size = (extradata[length_size_at] & 3) + 1 if has_record else 0
        self.sign = slice(self.length_size, (self.length_size or len(_LONG_START_CODE)) + self._TELLING_BYTES)

    def glance(self, sign: bytes) -> int | None:
        unit = sign if self.length_size else sign.removeprefix(_LONG_START_CODE)
        try:
            return self._glance(unit) if len(unit) == self._TELLING_BYTES else None
        except IndexError:
            return None

    def _glance(self, unit: bytes) -> int | None:
        raise NotImplementedError

    def order_count(self, data: bytes) -> OrderCount | None:
        at = self.length_size or (len(_LONG_START_CODE) if data.startswith(_LONG_START_CODE) else len(data))
        if at >= len(data) or not self.carries_picture(data[at]):
            at = next(
                (start for start, _ in self.units(data) if self.carries_picture(data[start])), len(data)
            )
        try:
            return self._order_count(data[at : at + _BYTES_TO_ORDER_COUNT])
        except IndexError:
            return None

    def _order_count(self, unit: bytes) -> OrderCount | None:
        raise NotImplementedError

    def start_of_picture(self, data: bytes) -> bytes | None:
        kept = self._SLICE_START_BYTES
        for start, end in self.units(data) if self.one_frame_per_sample else ():
            if start < len(data) and self._is_keyframe(data[start]) and end > start + kept:
                length = kept.to_bytes(4)[4 - self.length_size :]
                return data[: start - self.length_size] + length + data[start : start + kept]
        return None

    def settings_of(self, keyframe: bytes) -> object:
        if self._sequences_in_header > 1:  # Then each slice chooses one.
            return None
        settings = []
        for start, end in self.units(keyframe):
            if self.carries_picture(keyframe[start]):
                break
            unit = keyframe[start:end]
            if payload := self._messages_in(unit):
                settings += [message for message in sei_messages(payload) if message[0] not in _WITHOUT_TAGS]
            elif unit.rstrip(b"\0") not in self.extradata:
                settings.append((-1, unit))
        return settings

    def _messages_in(self, unit: bytes) -> bytes | None:
        """Return the payload of a unit of SEI messages."""
        raise NotImplementedError

    def _is_keyframe(self, header: int) -> bool:
        raise NotImplementedError

    def units(self, data: bytes) -> Iterator[tuple[int, int]]:
        """Yield where each unit starts and ends. An end may lie past a packet that is cut short."""
        if not self.length_size:
            yield from units_between_start_codes(data)
            return
        end = 0
        while (start := end + self.length_size) < len(data):
            end = start + int.from_bytes(data[end:start])
            yield start, end

    def has_units(self, data: bytes) -> bool:
        return any(start < end for start, end in itertools.islice(self.units(data), 1))

    def is_framed(self, data: bytes) -> bool:
        return all(end <= len(data) for _, end in self.units(data))

    def is_intact(self, data: bytes) -> bool:
        if not self.length_size and not _ZEROS_IN_PAYLOAD.search(data):
            return True
        for start, end in self.units(data):
            if start == end:  # Padding after the last unit, or a zeroed length.
                return start > self.length_size and not data[start:].strip(b"\0")
            if end > len(data):
                return False
            # Some cameras do not escape their metadata, so only a long run of zeros counts there.
            zeros = _ZEROS_IN_PAYLOAD if self.carries_picture(data[start]) else HOLE
            if zeros.search(data, start, end):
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


def sei_messages(payload: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield each message's type and content, as far as they can be read."""
    data, at = unescape(payload).rstrip(b"\0")[:-1], 0

    def number() -> int:
        nonlocal at
        start = at
        while data[at] == 255:
            at += 1
        at += 1
        return sum(data[start:at])

    with contextlib.suppress(IndexError):
        while True:
            kind, size = number(), number()
            yield kind, data[at : at + size]
            at += size


def is_passing(kind: int, content: bytes) -> bool:
    """Whether an SEI message is over with its picture. Film grain, colour tags and others stay in force."""
    if kind == _UNREGISTERED_DATA:
        return b"x264 - core" not in content  # FFmpeg copies the bugs of the version named there.
    return (
        content.startswith(_CAPTIONS_OR_HDR10_PLUS) if kind == _REGISTERED_DATA else kind in _PASSING_MESSAGES
    )


def unescape(payload: bytes) -> bytes:
    return payload.replace(b"\0\0\3", b"\0\0")


def bits_of(payload: bytes) -> Bits:
    return Bits(unescape(payload))
