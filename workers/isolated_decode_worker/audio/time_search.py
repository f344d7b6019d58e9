"""Finds a place in a FLAC, Ogg or MPEG-TS file by the times that its frames, pages or packets state."""

import functools
import struct
from collections.abc import Callable
from typing import NamedTuple

from ..containers import mpegts
from ..containers.formats import TRANSPORT_STREAM
from ..ffmpeg.input import Input

FORMATS = ("flac", "ogg", TRANSPORT_STREAM)

_HEAD_BYTES = mpegts.TS_PACKET_BYTES  # Enough for each kind of header.
_FIRST_READ_BYTES, _FARTHEST_BYTES, _NEAR_ENOUGH_BYTES = 8 << 10, 4 << 20, 512
_OGG_PAGE, _LAST_PAGE = struct.Struct("<5xBq4s"), 4
_TS_CLOCK = 1 << 33


class Landmark(NamedTuple):
    position: int
    pts: int  # Where a FLAC frame or a transport packet begins, and where an Ogg page ends.


class Landmarks:
    """The landmarks of the stream whose first packet is `first`, and holds `samples`."""

    def __init__(self, format_name: str, file: Input, first: Landmark, samples: int) -> None:
        self._file, self._start = file, first.position
        if format_name == TRANSPORT_STREAM:
            self._start += mpegts.ts_layout(file, first.position)[1]
        model = file.read_at(self._start, _HEAD_BYTES).ljust(_HEAD_BYTES, b"\0")
        self._pts_of: Callable[[bytes], int | None]
        if format_name == "flac":
            self._prefix, self._pts_of = model[:2], functools.partial(_flac_frame, model, samples)
        elif format_name == "ogg":
            self._prefix, self._pts_of = b"OggS\0", functools.partial(_ogg_page, model)
        else:
            self._prefix, self._pts_of = model[:3], functools.partial(_transport_packet, first.pts)

    def last_before(self, pts: float, is_whole_frames: Callable[[int], bool]) -> tuple[Landmark, bool] | None:
        """Return the last landmark up to this time that the stream reaches on one clock.

        With it comes whether the clock runs on past this time. If not, the file ends, breaks or starts
        another recording first. Bisection could land in any of several recordings, so the search comes from
        the start, in steps of a quarter of the way so far: a clock that starts again then seems to go back.
        """
        if (first := self._next(self._start, self._file.size)) is None:
            return None
        found, stop, runs_on = first, self._file.size, False
        while stop - found.position > _NEAR_ENOUGH_BYTES:
            at = (
                found.position + 1 + min((found.position - first.position) // 4, (stop - found.position) // 2)
            )
            mark = self._next(at, stop)
            is_regular = mark and mark.pts > found.pts and is_whole_frames(mark.pts - first.pts)
            if mark and is_regular and mark.pts <= pts:
                found = mark
            else:
                stop, runs_on = at, bool(is_regular) if mark else runs_on
        return found, runs_on

    def _next(self, at: int, stop: int) -> Landmark | None:
        stop, length = min(stop, at + _FARTHEST_BYTES), _FIRST_READ_BYTES
        while at < stop:
            length = min(length, stop - at)
            data, found = self._file.read_at(at, length + _HEAD_BYTES), -1
            while 0 <= (found := data.find(self._prefix, found + 1)) < length:
                if (
                    pts := self._pts_of(data[found : found + _HEAD_BYTES].ljust(_HEAD_BYTES, b"\0"))
                ) is not None:
                    return Landmark(at + found, pts)
            at, length = at + length, min(2 * length, 16 * _FIRST_READ_BYTES)
        return None


def _flac_frame(model: bytes, block_samples: int, head: bytes) -> int | None:
    """RFC 9639, section 9.1. The frame's number is coded like a character of UTF-8."""
    block_code, rate_code = divmod(head[2], 16)
    ones = 8 - (head[4] ^ 0xFF).bit_length()
    if rate_code != model[2] & 15 or head[3] & 15 != model[3] & 15 or ones in (1, 8):
        return None
    number, end = head[4] & 0x7F >> ones, 4 + max(ones, 1)
    for byte in head[5:end]:
        number = number << 6 | byte & 0x3F
    end += {6: 1, 7: 2}.get(block_code, 0) + {12: 1, 13: 2, 14: 2}.get(rate_code, 0)
    crc = 0
    for byte in head[:end]:
        crc ^= byte
        for _ in range(8):
            crc = crc << 1 ^ (0x107 if crc & 0x80 else 0)
    counts_samples = head[1] & 1
    return None if crc != head[end] else number if counts_samples else number * block_samples


def _ogg_page(model: bytes, head: bytes) -> int | None:
    """RFC 3533, section 6. A page on which no packet ends states no time, and the last may be trimmed."""
    flags, granule, serial = _OGG_PAGE.unpack_from(head)
    is_ours = serial == _OGG_PAGE.unpack_from(model)[2]
    return granule if is_ours and granule >= 0 and not flags & _LAST_PAGE else None


def _transport_packet(first_pts: int, head: bytes) -> int | None:
    """ISO/IEC 13818-1, section 2.4.3. The clock wraps round after 26 hours."""
    pes = head[5 + head[4] :] if head[3] & 0x20 else head[4:]
    if len(pes) < 14 or not pes.startswith(b"\0\0\1") or not pes[7] & 0x80:
        return None
    high, middle, low = struct.unpack_from(">BHH", pes, 9)
    pts: int = (high >> 1 & 7) << 30 | middle >> 1 << 15 | low >> 1
    return first_pts + (pts - first_pts) % _TS_CLOCK
