"""What a container's header and framing say about audio that is lost."""

import bisect
import collections
import contextlib
import math
import re

import av

from ..containers import mpegts, opening
from ..containers.base import STRAY_AUDIO_BYTES
from ..containers.formats import AVI, FLV, MATROSKA, MP4, TRANSPORT_STREAM, container_of
from ..containers.matroska.blocks import BLOCK_HEADER_BYTES
from ..containers.mp4 import fragments
from ..containers.riff import CHUNK_HEADER_BYTES
from ..ffmpeg.input import Input
from ..wire.messages import Setup
from . import counting

# A stream that comes this near to its stated start or end has lost nothing there.
EDGE_SECONDS = 0.05


def stated_end(
    opened: av.container.InputContainer, stream: av.AudioStream, file: Input, first_position: int | None
) -> tuple[float, bool]:
    """Return the time by which the header says that the stream ends, and whether it must last until then."""
    name, seconds = opened.format.name, float((stream.duration or 0) * (stream.time_base or 0))
    if name == MATROSKA:
        return container_of(name, file).stated_audio_duration(stream) or (
            opened.duration or math.inf
        ) / av.time_base, False
    if name == AVI:  # FFmpeg shortens the duration of a file that is cut off, but not this count.
        return float(stream.frames * (stream.time_base or 0)) or math.inf, False
    if name == "mp3" and stated_mp3_frames(file, first_position) is None:
        return math.inf, False  # The duration is an estimate.
    if name in ("flac", "aiff", "mp3") and seconds:
        return seconds, True
    return math.inf, False


def stated_mp3_frames(file: Input, first_position: int | None) -> int | None:
    """Return the count in the header that may come before the first frame, or None if there is no header."""
    header = _mp3_header(file, first_position or 0)
    return header and header[0]


def _mp3_header(file: Input, first_position: int) -> tuple[int, int | None] | None:
    """Return the number of frames that an MP3's header states, and where it says that they end."""
    before = file.read_at(start := max(first_position - 4096, 0), first_position - start)
    if found := re.search(rb"(?s)(?:Xing|Info)\0\0\0(.)(.{4})(.{4})", before):
        frames, size = found[2] if found[1][0] & 1 else None, found[3] if found[1][0] & 2 else None
    elif found := re.search(rb"(?s)VBRI\0.{5}(.{4})(.{4})", before):
        size, frames = found.groups()
    if not found or frames is None:
        return None
    own_start = start + before.rfind(
        b"\xff", 0, found.start() - 8
    )  # The size includes the header's own frame.
    return int.from_bytes(frames), size and own_start + int.from_bytes(size)


def is_shifted(
    opened: av.container.InputContainer,
    stream: av.AudioStream,
    file: Input,
    first_position: int,
    setup: Setup,
) -> bool:
    """Tell whether the length contradicts the header, while nothing shows where sound has come or gone.

    These formats store no times, so then no sample's time is known.
    """
    name, codec = opened.format.name, stream.codec_context
    if name == "wav":
        return container_of(name, file).stated_size() not in (None, file.size) and not ends_whole(
            name, file, None
        )
    if name in ("aiff", "w64", "au") and codec.name.startswith("pcm_"):
        head = file.read_at(0, 24)
        stated = {
            "aiff": 8 + int.from_bytes(head[4:8]),
            "w64": int.from_bytes(head[16:], "little"),
            "au": int.from_bytes(head[4:8]) + int.from_bytes(head[8:12]),
        }[name]
        return (
            first_position < stated < 0x7F000000
            and abs(file.size - stated) > STRAY_AUDIO_BYTES
            and not ends_at(file, stated)
        )
    if name == "mp3" and (header := _mp3_header(file, first_position)):
        frames, end = header
        if end is None or end == file.size or (end < file.size and ends_at(file, end)):
            return False
        count, position = counting.count_frames(file, first_position)
        return count < frames - 1 and ends_at(file, position)
    if name == AVI and container_of(AVI, file).stated_size() not in (None, file.size):
        if not ends_at(file, container_of(AVI, file).follow(0, file.size)):
            return False  # The break in its chunks shows the place.
        with opening.open_container(file, setup) as again, contextlib.suppress(av.FFmpegError):
            packets = (
                packet for packet in opening.packets(again, again.streams[stream.index]) if packet.size
            )
            for last in collections.deque(packets, maxlen=1):
                return bool(stream.frames) and abs(
                    (last.pts or 0) + (last.duration or 0) - stream.frames
                ) >= (last.duration or 1)
    return False


def size_without_tags(file: Input) -> int:
    """Return where the ID3v1 and APE tags begin that a music player may have added to the end."""
    size = file.size - 128 if file.read_at(file.size - 128, 3) == b"TAG" else file.size
    if (footer := file.read_at(size - 32, 32)).startswith(b"APETAGEX"):
        size -= int.from_bytes(footer[12:16], "little") + (32 if footer[23] & 0x80 else 0)
    return size if size > 0 else file.size


def ends_whole(format_name: str, file: Input, last_position: int | None) -> bool:
    if format_name == MP4:  # A plain one lists its packets, so its demuxer misses none.
        fault = fragments.first_fault(file)
        return not (fault and fault.is_broken) or (fault.is_garbage and ends_at(file, fault.position))
    stated = container_of(format_name, file).stated_size() if format_name != MATROSKA else None
    if stated and stated > file.size + STRAY_AUDIO_BYTES:  # Some writers count the header too.
        return False
    if format_name == FLV and stated and (last_position or 0) < stated and file.read_at(stated, 3) == b"FLV":
        return False  # FFmpeg stops at the stated size, though another recording follows.
    if format_name in (AVI, "wav"):
        return not stated or _has_all_chunks(format_name, file, stated)
    if last_position is not None and format_name == TRANSPORT_STREAM:
        return mpegts.is_continuous(file, last_position, file.size)
    if last_position is not None and container_of(format_name, file).has_unit_per_packet:
        return ends_at(file, container_of(format_name, file).follow(last_position, file.size))
    return True


def has_all_blocks(opened: av.container.InputContainer, file: Input, setup: Setup) -> bool:
    """Tell whether a complaint at the end of a Matroska file is about what follows its last block."""
    position, seconds = opening.end_of_all_streams(file, setup)
    if opened.duration:
        return seconds >= opened.duration / av.time_base - EDGE_SECONDS
    # A browser may stop just as it begins another block. The last one may have a few fields after it.
    return file.size - position - BLOCK_HEADER_BYTES < 2 * STRAY_AUDIO_BYTES


def is_at_end(file: Input, position: int) -> bool:
    return file.size - position < STRAY_AUDIO_BYTES


class AviChunks:
    """Follows an AVI file's chunks along with the demuxer, which counts time only by those that it finds."""

    def __init__(self, file: Input, stream: av.AudioStream) -> None:
        self._file, self._time_base = file, stream.time_base or 0
        # Where bytes have come or gone, the index is not found, and FFmpeg makes one from its own count.
        entries = stream.index_entries if container_of(AVI, file).stated_size() == file.size else ()
        self._positions = [entry.pos + CHUNK_HEADER_BYTES for entry in entries]
        self._counts = [entry.timestamp for entry in entries]
        self._next = 0
        self._last: tuple[int, int] = (0, 0)  # The position and time of the last packet before any break.
        self._is_broken = False

    def reach(self, packet: "av.Packet[av.AudioStream]") -> bool:
        """Tell whether whole chunks lead to this packet."""
        position = packet.pos or 0
        self._next = container_of(AVI, self._file).follow(self._next, position)
        if self._next > position > self._last[0] and not self._is_broken:
            self._last = position, packet.pts or 0
        return self._next >= position

    def resume_at(self, packet: "av.Packet[av.AudioStream]") -> float | None:
        """Return how many seconds too early a packet after a break is, if the index tells."""
        self._is_broken, self._next = True, (packet.pos or 0) - CHUNK_HEADER_BYTES
        count, last_count, last_pts = self._count(packet.pos), self._count(self._last[0]), self._last[1]
        # The index counts in a unit that FFmpeg keeps to itself: a whole fraction of the time base.
        if not count or not last_count or last_pts <= 0 or last_count % last_pts or packet.pts is None:
            return None
        return float((count * last_pts // last_count - packet.pts) * self._time_base)

    def _count(self, position: int | None) -> int | None:
        at = bisect.bisect_left(self._positions, position or 0)
        return self._counts[at] if self._positions[at : at + 1] == [position] else None


def ends_at(file: Input, position: int) -> bool:
    """A file may go on with a few stray bytes, or with a tag that a music player has added."""
    rest = file.read_at(position, 64)
    is_stray = is_at_end(file, position) or (len(rest) < 64 and not any(rest))
    return position <= file.size and (is_stray or rest.startswith((b"TAG", b"ID3", b"APE")))


def _has_all_chunks(format_name: str, file: Input, stated_size: int) -> bool:
    """What lies past the stated end was pushed there, unless it is zeros, a tag, or more chunks of a WAV."""
    reached = container_of(format_name, file).follow(0, file.size)
    if format_name == AVI and reached < stated_size - STRAY_AUDIO_BYTES:
        return False
    rest = file.read_at(stated_size if format_name == AVI else reached, 1 << 16)
    return ends_at(file, min(stated_size, file.size)) or not rest.strip(b"\0")
