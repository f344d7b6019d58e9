"""What a container's own framing says about lost data. Most demuxers pass over a break in it silently."""

import bisect
import contextlib
import math
import re
import struct
from collections.abc import Callable

import av

from ..demux import container
from ..demux.container import AVI, MATROSKA, MP4, TRANSPORT_STREAM
from ..ffmpeg.input import Input
from ..index.first_picture import stated_audio_duration
from ..wire.messages import Setup

# A stream that comes this near to its stated start or end has lost nothing there.
EDGE_SECONDS = 0.05
# Too few to be the rest of any unit that holds sound.
_STRAY_BYTES = 8
_NAME = re.compile(rb"[ -~]{4}")
# What writers that cannot seek put for a size: 0, or anything from here up.
_UNKNOWN_RIFF_SIZE = 0x7FFF0000
_SIZE_FIELDS = {
    "flv": (rb"\0\x08filesize\0(.{8})", ">d"),
    "asf": (rb"\xa1\xdc\xab\x8c\x47\xa9\xcf\x11.{32}(.{8})", "<q"),
}
_TS_UNITS, _TS_SYNC, _TS_FILLER = (188, 192, 204), 0x47, 0x1FFF


def stated_end(
    opened: av.container.InputContainer, stream: av.AudioStream, source: Input, first_position: int | None
) -> tuple[float, bool]:
    """Return the time by which the header says that the stream ends, and whether it must last until then."""
    name, seconds = opened.format.name, float((stream.duration or 0) * (stream.time_base or 0))
    if name == MATROSKA:
        return stated_audio_duration(opened, stream) or (opened.duration or math.inf) / av.time_base, False
    if name == AVI:  # FFmpeg shortens the duration of a file that is cut off, but not this count.
        return float(stream.frames * (stream.time_base or 0)) or math.inf, False
    if name == "mp3" and first_position:  # Without such a frame, the duration is an estimate.
        before = source.read_at(max(first_position - 2048, 0), min(first_position, 2048))
        if not re.search(rb"(Xing|Info)\0\0\0|VBRI\0", before):
            return math.inf, False
    if name in ("flac", "aiff", "mp3") and seconds:
        return seconds, True
    return math.inf, False


def is_unbroken(format_name: str, source: Input, start: int, stop: int) -> bool:
    """Tell whether whole units lead from one packet's position to another's."""
    if format_name == TRANSPORT_STREAM:
        # A counter that has wrapped right round shows nothing, so those of the streams nearby are asked too.
        return _is_continuous(source, start, stop, margin=64)
    step = _STEPS.get(format_name)
    return step is None or stop <= start or _follow(step, source, start, stop) == stop


def is_whole_units(transport_stream_bytes: int) -> bool:
    return any(transport_stream_bytes % unit == 0 for unit in _TS_UNITS)


def ends_whole(format_name: str, source: Input, last_position: int | None) -> bool:
    if format_name == MP4:
        return _has_all_fragments(source)
    if format_name in (AVI, "wav"):
        return _has_all_chunks(source)
    if last_position is None:
        return True
    if format_name == TRANSPORT_STREAM:
        return _is_continuous(source, last_position, source.size)
    if format_name in _SIZE_FIELDS:
        pattern, layout = _SIZE_FIELDS[format_name]
        field = re.search(pattern, source.read_at(0, 4096), re.DOTALL)
        if field and struct.unpack(layout, field[1])[0] > source.size + _STRAY_BYTES:
            return False
    step = _STEPS.get(format_name)
    return step is None or _ends_at(source, _follow(step, source, last_position, source.size))


def has_all_blocks(source: Input, setup: Setup) -> bool:
    """Tell whether a complaint at the end of a Matroska file is about what follows its last block."""
    end, seconds, block_header = 0, 0.0, 4
    with container.open_container(source, setup) as opened, contextlib.suppress(av.FFmpegError):
        for packet in container.packets(opened):
            end = max(end, (packet.pos or 0) + block_header + packet.size)
            seconds = max(
                seconds, ((packet.pts or 0) + (packet.duration or 0)) * float(packet.time_base or 0)
            )
        if opened.duration:
            return seconds >= opened.duration / av.time_base - EDGE_SECONDS
        # A browser may stop just as it begins another block. The last one may have a few fields after it.
        return source.size - end < 2 * _STRAY_BYTES
    return False


def is_at_end(source: Input, position: int) -> bool:
    return source.size - position < _STRAY_BYTES


class AviChunks:
    """Follows an AVI file's chunks along with the demuxer, which counts time only by those that it finds."""

    def __init__(self, source: Input, stream: av.AudioStream) -> None:
        self._source, self._time_base = source, stream.time_base or 0
        # Where bytes have come or gone, the index is not found, and FFmpeg makes one from its own count.
        entries = stream.index_entries if _riff_end(source) == source.size else ()
        self._positions = [entry.pos + 8 for entry in entries]
        self._counts = [entry.timestamp for entry in entries]
        self._next = 0
        self._last: tuple[int, int] = (0, 0)  # The position and time of the last packet before any break.
        self._is_broken = False

    def reach(self, packet: "av.Packet[av.AudioStream]") -> bool:
        """Tell whether whole chunks lead to this packet."""
        position = packet.pos or 0
        self._next = _follow(_riff_chunk, self._source, self._next, position)
        if self._next > position > self._last[0] and not self._is_broken:
            self._last = position, packet.pts or 0
        return self._next >= position

    def resume_at(self, packet: "av.Packet[av.AudioStream]") -> float | None:
        """Return how many seconds too early a packet after a break is, if the index tells."""
        self._is_broken, self._next = True, (packet.pos or 0) - 8
        count, last_count, last_pts = self._count(packet.pos), self._count(self._last[0]), self._last[1]
        # The index counts in a unit that FFmpeg keeps to itself: a whole fraction of the time base.
        if not count or not last_count or last_pts <= 0 or last_count % last_pts or packet.pts is None:
            return None
        return float((count * last_pts // last_count - packet.pts) * self._time_base)

    def _count(self, position: int | None) -> int | None:
        at = bisect.bisect_left(self._positions, position or 0)
        return self._counts[at] if self._positions[at : at + 1] == [position] else None


def _follow(step: Callable[[Input, int], int | None], source: Input, at: int, stop: int) -> int:
    """Go from unit to unit. Return where the first from `stop` on begins, or where there is none."""
    while at < stop and (size := step(source, at)):
        at += size
    return at


def _ends_at(source: Input, position: int) -> bool:
    """A file may go on with a few stray bytes, or with a tag that a music player has added."""
    rest = source.read_at(position, 64)
    is_stray = is_at_end(source, position) or (len(rest) < 64 and not any(rest))
    return position <= source.size and (is_stray or rest.startswith((b"TAG", b"ID3", b"APE")))


def _riff_chunk(source: Input, at: int) -> int | None:
    head = source.read_at(at, 8)
    if len(head) < 8 or not _NAME.match(head):
        return None
    size = int.from_bytes(head[4:], "little")
    if head.startswith((b"RIFF", b"LIST")):
        return 12
    return 8 + size + size % 2 if at + 8 + size <= source.size else None


def _riff_end(source: Input) -> int | None:
    """A large AVI is a chain of RIFF chunks."""
    end = 0
    while (head := source.read_at(end, 8)).startswith(b"RIFF"):
        size = int.from_bytes(head[4:], "little")
        if not size or (size >= _UNKNOWN_RIFF_SIZE and end + 8 + size > source.size):
            return None
        end += 8 + size
    return end or None


def _has_all_chunks(source: Input) -> bool:
    if (end := _riff_end(source)) is None:
        return True
    if end > source.size + _STRAY_BYTES:  # Some writers count the header too.
        return False
    # What lies past the stated end was pushed there, unless it is zeros, a tag, or more chunks of a WAV.
    reached = _follow(_riff_chunk, source, 0, source.size)
    if source.read_at(8, 4) == b"WAVE":
        return _ends_at(source, min(end, source.size)) or _is_padding(source, reached)
    return reached >= end - _STRAY_BYTES and (
        _ends_at(source, min(end, source.size)) or _is_padding(source, end)
    )


def _is_padding(source: Input, at: int) -> bool:
    return not source.read_at(at, 1 << 16).strip(b"\0")


def _has_all_fragments(source: Input) -> bool:
    """A plain MP4 lists its packets, so its demuxer misses none. A fragmented one just ends at a break."""
    at, is_open = 0, False
    while len(head := source.read_at(at, 16)) >= 8 and _NAME.match(head, 4):
        size = int.from_bytes(head[:4])
        size = int.from_bytes(head[8:]) if size == 1 else size or source.size - at
        if size < 8:
            break
        is_open = head[4:8] == b"moof" or (is_open and head[4:8] != b"mfra")
        at += size
    return not is_open or _ends_at(source, at)


def _flv_tag(source: Input, at: int) -> int | None:
    head = source.read_at(at, 11)
    is_tag = len(head) == 11 and head[0] & 0x1F in (8, 9, 18) and head[8:] == bytes(3)
    return 11 + int.from_bytes(head[1:4]) + 4 if is_tag else None


def _ogg_page(source: Input, at: int) -> int | None:
    head = source.read_at(at, 27 + 255)
    return 27 + head[26] + sum(head[27 : 27 + head[26]]) if len(head) > 26 and head[:4] == b"OggS" else None


def _program_packet(source: Input, at: int) -> int | None:
    head = source.read_at(at, 24)
    zeros = head.find(b"\0\0\1")  # A video CD has 20 between its sectors.
    if zeros or len(head) < 14:
        return zeros if zeros > 0 and not any(head[:zeros]) else None
    if head[3] == 0xBA:
        return 14 + head[13] % 8 if head[4] >> 6 == 1 else 12
    return 4 if head[3] == 0xB9 else 6 + int.from_bytes(head[4:6])


_STEPS = {"flv": _flv_tag, "ogg": _ogg_page, "mpeg": _program_packet}


def _is_continuous(source: Input, start: int, stop: int, margin: int = 0) -> bool:
    """Check a transport stream's sync bytes and counters, and those of `margin` more packets on each side."""
    head = source.read_at(start, 3 * max(_TS_UNITS))
    layouts = ((unit, 4 if unit == 192 else 0) for unit in _TS_UNITS)
    unit, lead = next(((u, n) for u, n in layouts if set(head[n::u]) == {_TS_SYNC}), (188, 0))
    first, last = start - min(margin, start // unit) * unit, stop + margin * unit
    counters: dict[int, int] = {}
    for at in range(first + lead, min(last + lead + 1, source.size - _STRAY_BYTES), unit):
        packet = source.read_at(at, 188)
        if len(packet) < 188 or packet[0] != _TS_SYNC:
            return False
        stream, counter = int.from_bytes(packet[1:3]) & 0x1FFF, packet[3] & 0xF
        # Segments that are joined may each count from 0, or declare the discontinuity.
        is_restart = (packet[1] & 0x40 and not counter) or (packet[3] & 0x20 and packet[4] and packet[5] >> 7)
        if (counter - counters.get(stream, counter)) % 16 > 1 and not is_restart and stream != _TS_FILLER:
            return False
        counters[stream] = counter
    return True
