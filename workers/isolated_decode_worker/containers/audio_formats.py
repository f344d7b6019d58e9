"""Files that hold only sound, and store no times: a sample's time follows from all the bytes before it."""

import math
import re

import av

from .base import STRAY_AUDIO_BYTES, AudioPacket, AudioPlace, AudioSeek, Container, PacketsAgain
from .counting import ADTS_HEADER_BYTES, MPEG_HEADER_BYTES, at_constant_rate, count_frames, last_before
from .riff import Riff

_LONGEST_STATED = 0x7F000000  # A writer that cannot seek states a larger size.
_MOST_TRIMMED_SAMPLES = 2 * 4095


class Uncompressed(Container):
    """Where these hold PCM, all packets have one size."""

    def seek_audio(self, seek: AudioSeek) -> AudioPlace | None:
        stored = (self.file.size - seek.position) // seek.size
        stated = seek.stream.duration // seek.duration if seek.stream.duration else stored
        count = max(min(seek.packets_before, stored - 1, stated - 1), 0)
        return AudioPlace(seek.position + count * seek.size, seek.pts + count * seek.duration)

    def can_seek_audio(self, codec: str) -> bool:
        return codec.startswith("pcm_")

    def is_audio_shifted(self, stream: av.AudioStream, first_position: int, again: PacketsAgain) -> bool:
        stated = self._size_in(self.file.read_at(0, 24))
        is_wrong = abs(self.file.size - stated) > STRAY_AUDIO_BYTES and not self.ends_at(stated)
        return first_position < stated < _LONGEST_STATED and is_wrong

    def _size_in(self, head: bytes) -> int:
        return 0


class Wav(Riff, Uncompressed):
    def is_audio_shifted(self, stream: av.AudioStream, first_position: int, again: PacketsAgain) -> bool:
        return self.stated_size() not in (None, self.file.size) and not self.ends_whole(None)


class Wave64(Uncompressed):
    def _size_in(self, head: bytes) -> int:
        return int.from_bytes(head[16:], "little")


class Au(Uncompressed):
    def _size_in(self, head: bytes) -> int:
        return int.from_bytes(head[4:8]) + int.from_bytes(head[8:12])


class Aiff(Uncompressed):
    def stated_audio_end(self, stream: av.AudioStream, first_position: int) -> tuple[float, bool]:
        return self._exact_audio_end(stream)

    def _size_in(self, head: bytes) -> int:
        return 8 + int.from_bytes(head[4:8])


class BareAudio(Container):
    """A codec's frames, one after another."""

    may_end_in_tag = True


class Adts(BareAudio):
    def can_seek_audio(self, codec: str) -> bool:
        return True

    def seek_audio(self, seek: AudioSeek) -> AudioPlace | None:
        count, position = last_before(
            self.file, ADTS_HEADER_BYTES, seek.counted_positions(), seek.packets_before
        )
        return AudioPlace(position, seek.pts + count * seek.duration)

    def keeps_count(self, packet: AudioPacket, previous: AudioPacket, *, is_bad: bool, is_lost: bool) -> bool:
        """FFmpeg passes over junk, and from then on gives wrong positions."""
        return not is_lost or self.file.read_at(packet.pos or 0, packet.size) == bytes(packet)


class Mp3(BareAudio):
    junk_precedes_frames = True

    def can_seek_audio(self, codec: str) -> bool:
        return True

    def stated_audio_end(self, stream: av.AudioStream, first_position: int) -> tuple[float, bool]:
        # Without a header, FFmpeg's duration is an estimate.
        return self._exact_audio_end(stream) if self._header(first_position) else (math.inf, False)

    def is_audio_shifted(self, stream: av.AudioStream, first_position: int, again: PacketsAgain) -> bool:
        frames, end = self._header(first_position) or (0, None)
        if end is None or self.ends_at(end):
            return False
        count, position = count_frames(self.file, first_position)
        return count < frames - 1 and self.ends_at(position)  # Otherwise a break shows the place.

    def seek_audio(self, seek: AudioSeek) -> AudioPlace | None:
        stream, (frames, _) = seek.stream, self._header(seek.position) or (0, None)
        found = at_constant_rate(
            self.file, seek.position, frames - seek.pts // seek.duration, seek.packets_before
        )
        if found and self.ends_at(found[2]):
            count, position, _ = found
        else:
            count, position = last_before(
                self.file, MPEG_HEADER_BYTES, seek.counted_positions(), seek.packets_before
            )
        # The header declares the last samples to be padding, unless FFmpeg distrusts it.
        start, duration, end = stream.start_time or 0, stream.duration or 0, frames * seek.duration
        trimmed = (end - duration) * (stream.time_base or 0) * stream.codec_context.sample_rate
        padding = range(start + duration, end) if start and 0 < trimmed <= _MOST_TRIMMED_SAMPLES else range(0)
        return AudioPlace(position, seek.pts + count * seek.duration, padding)

    def _header(self, first_position: int) -> tuple[int, int | None] | None:
        """Return the number of frames that a header before the first one states, and where they end."""
        before = self.file.read_at(start := max(first_position - 4096, 0), first_position - start)
        if found := re.search(rb"(?s)(?:Xing|Info)\0\0\0(.)(.{4})(.{4})", before):
            frames, size = found[2] if found[1][0] & 1 else None, found[3] if found[1][0] & 2 else None
        elif found := re.search(rb"(?s)VBRI\0.{5}(.{4})(.{4})", before):
            size, frames = found.groups()
        if not found or frames is None:
            return None
        own_start = start + before.rfind(b"\xff", 0, found.start() - 8)  # The size includes its own frame.
        return int.from_bytes(frames), own_start + int.from_bytes(size) if size else None
