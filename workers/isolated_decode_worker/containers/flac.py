"""FLAC files (RFC 9639). Each frame has a number and a checksum, and needs no other frame."""

import functools
import re
from typing import NamedTuple

import av

from .base import AudioPlace, AudioSeek, Container
from .time_search import Landmarks, head_at

_STREAM_INFO = slice(8, 42)
_MOST_BLOCKS, _LAST_BLOCK = 64, 0x80
_LARGEST_RUN_BYTES, _MOST_SPARE_FRAMES = 4 << 20, 4
# The bytes that follow a frame's number, by the codes of its length and its rate.
_LENGTH_BYTES, _RATE_BYTES = {6: 1, 7: 2}, {12: 1, 13: 2, 14: 2}


class FlacRun(NamedTuple):
    """Frames that follow each other."""

    data: bytes
    first_sample: int
    samples: int


class Flac(Container):
    stores_audio_times = audio_begins_cleanly = may_end_in_tag = True
    can_pause = False

    def stated_audio_end(self, stream: av.AudioStream, first_position: int) -> tuple[float, bool]:
        return self._exact_audio_end(stream)

    def can_seek_audio(self, codec: str) -> bool:
        return True

    def seek_audio(self, seek: AudioSeek) -> AudioPlace | None:
        marks = self._landmarks(seek.position, seek.samples)
        position = marks.start_for(seek.wanted, float(seek.stream.time_base or 1), seek.is_whole_frames)
        return None if position is None else AudioPlace(position)

    @functools.cached_property
    def stream_info(self) -> bytes | None:
        """The decoder's header, if the file is plain: it begins with that, and has one or two channels."""
        head = self.file.read_at(0, _STREAM_INFO.stop)
        is_plain = (
            len(head) == _STREAM_INFO.stop and re.match(rb'fLaC[\0\x80]\0\0"', head) and not head[20] & 12
        )
        return head[_STREAM_INFO] if is_plain else None

    @property
    def sample_rate(self) -> int:
        return int.from_bytes((self.stream_info or b"")[10:13]) >> 4

    def run_around(self, start: int, end: int) -> FlacRun | None:
        """Return the frames that hold these samples, if the file is plain and a frame follows them."""
        if not (info := self.stream_info) or (position := self._first_frame()) is None:
            return None
        if not (block := int.from_bytes(info[:2])) or info[:2] != info[2:4]:
            return None
        marks = self._landmarks(position, block)
        if marks.next(position, position + 1) != (position, 0):
            return None
        found = marks.last_before(start, lambda ticks: True)
        if not found or not found[1] or end - (first := found[0]).pts > _LARGEST_RUN_BYTES // 8:
            return None
        # The caller checks that no frame is missing between the two, by the number of samples.
        stop, guess = min(self.file.size, first.position + _LARGEST_RUN_BYTES), first.position
        if first.pts:
            guess += (first.position - position) * (end - first.pts - block) // first.pts
        last = marks.next(max(guess, first.position + 1), stop)
        last = last if last and first.pts < last.pts <= end + _MOST_SPARE_FRAMES * block else first
        while last.pts < end:
            if (
                following := marks.next(last.position + 1, stop)
            ) is None or following.pts != last.pts + block:
                return None
            last = following
        return FlacRun(
            self.file.read_at(first.position, last.position - first.position), first.pts, last.pts - first.pts
        )

    def _first_frame(self) -> int | None:
        at = 4
        for _ in range(_MOST_BLOCKS):
            header = self.file.read_at(at, 4)
            at += 4 + int.from_bytes(header[1:])
            if header and header[0] & _LAST_BLOCK:
                return at
        return None

    def _landmarks(self, position: int, block: int) -> Landmarks:
        model = head_at(self.file, position)
        landmarks = functools.partial(
            Landmarks, self.file, position, model[:2], functools.partial(_first_sample, model, block)
        )
        # If the file ends with the frames that its header promises, any recordings in it are equally long.
        # Then larger steps will find a join.
        total = int.from_bytes((self.stream_info or b"")[13:18]) & (1 << 36) - 1
        largest = int.from_bytes((self.stream_info or b"")[7:10])
        late = (
            landmarks().next(max(self.file.size - 2 * largest, position), self.file.size) if total else None
        )
        is_one_length = late and 0 < total - late.pts <= 8 * block
        return landmarks(growth=1 if is_one_length else 0.25, spacing=0 if model[1] & 1 else block)


def _crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = crc << 1 ^ (0x107 if crc & 0x80 else 0)
    return crc


_CRC = bytes(map(_crc_of_byte, range(256)))


def _first_sample(model: bytes, block_samples: int, head: bytes) -> int | None:
    """Section 9.1. The frame's number is coded like a character of UTF-8."""
    block_code, rate_code = divmod(head[2], 16)
    ones = 8 - (head[4] ^ 0xFF).bit_length()
    if rate_code != model[2] & 15 or head[3] & 15 != model[3] & 15 or ones in (1, 8):
        return None
    number, end = head[4] & 0x7F >> ones, 4 + max(ones, 1)
    for byte in head[5:end]:
        number = number << 6 | byte & 0x3F
    end += _LENGTH_BYTES.get(block_code, 0) + _RATE_BYTES.get(rate_code, 0)
    crc = 0
    for byte in head[:end]:
        crc = _CRC[crc ^ byte]
    counts_samples = head[1] & 1
    return None if crc != head[end] else number if counts_samples else number * block_samples
