"""Follows the units that a container is made of: chunks, tags, pages and packets.

Most demuxers find their way past a break in this framing without a word, and take a cut for the end.
"""

import contextlib
import re
import struct

import av

from ..ffmpeg.input import Input
from ..wire.messages import Setup
from . import container
from .container import AVI, FLV, MATROSKA, TRANSPORT_STREAM

CHUNK_HEADER_BYTES = 8
TS_PACKET_BYTES, TS_UNITS, TS_SYNC = 188, (188, 192, 204), 0x47
# A Matroska packet's position is that of its block, whose header usually has this size.
BLOCK_HEADER_BYTES = 4
# Fewer bytes than this after the last whole unit are a stray tail, such as a newline, and hold no packet.
STRAY_VIDEO_BYTES, STRAY_AUDIO_BYTES = 100, 8

_NAME = re.compile(rb"[ -~]{4}")
_FLV_HEADER_BYTES, _TAG_HEADER_BYTES = 13, 11
_TS_FILLER = 0x1FFF
_SIZE_FIELDS = {
    FLV: (rb"(?s)\0\x08filesize\0(.{8})", ">d"),
    "asf": (rb"(?s)\xa1\xdc\xab\x8c\x47\xa9\xcf\x11.{32}(.{8})", "<q"),
}


def follow(format_name: str, file: Input, at: int, stop: int) -> int:
    """Go from unit to unit. Return where the first from `stop` on begins, or where there is no whole one."""
    while at < stop and (size := _UNIT_SIZES[format_name](file, at)):
        at += size
    return at


def is_unbroken(format_name: str, file: Input, start: int, stop: int) -> bool:
    """Tell whether whole units lead from one packet's position to another's."""
    if format_name == TRANSPORT_STREAM:
        # A counter that has wrapped right round shows nothing, so those of the streams nearby are asked too.
        return is_continuous(file, start, stop, margin=64)
    return format_name not in UNIT_PER_PACKET or follow(format_name, file, start, stop) == max(start, stop)


def stated_size(format_name: str, file: Input) -> int | None:
    """Return the file's size by its header. A writer that cannot seek states none."""
    if format_name in (AVI, "wav"):
        end = 0
        while (head := file.read_at(end, 12)).startswith(b"RIFF"):  # A large AVI is a chain of these.
            size = int.from_bytes(head[4:8], "little")
            end += CHUNK_HEADER_BYTES + size
            if not size or (size >= (0x7FFF0000 if head[8:] == b"WAVE" else 0xFFFFFFFF) and end > file.size):
                return None
        return end or None
    head = file.read_at(0, 4096)
    if format_name == MATROSKA and (segment := re.search(rb"(?s)\x18\x53\x80\x67([^\0].{7})", head[:256])):
        width = 9 - segment[1][0].bit_length()
        unknown = (1 << 7 * width) - 1
        size = int.from_bytes(segment[1][:width]) & unknown
        return None if size == unknown else segment.start(1) + width + size
    if format_name in _SIZE_FIELDS and (field := re.search(_SIZE_FIELDS[format_name][0], head)):
        (stated,) = struct.unpack(_SIZE_FIELDS[format_name][1], field[1])
        return int(min(stated, 1 << 63)) if stated > 0 else None
    return None


def end_of_all_streams(file: Input, setup: Setup) -> tuple[int, float]:
    """Read every packet, and return the position and the time at which the last one ends."""
    position, seconds = 0, 0.0
    with container.open_container(file, setup) as opened, contextlib.suppress(av.FFmpegError):
        for packet in container.packets(opened):
            position = max(position, (packet.pos or 0) + packet.size)
            time = packet.dts if packet.pts is None else packet.pts
            if time is not None and packet.time_base:
                seconds = max(seconds, float((time + (packet.duration or 0)) * packet.time_base))
    return position, seconds


def chunk_at(file: Input, at: int) -> tuple[bytes, int]:
    """Return the name and the size of a RIFF chunk."""
    header = file.read_at(at, CHUNK_HEADER_BYTES)
    return header[:4], int.from_bytes(header[4:], "little")


def ts_layout(file: Input, at: int) -> tuple[int, int]:
    """Return the size of a transport stream's units, and how far the sync byte lies from `at`."""
    head = file.read_at(at, 4 * max(TS_UNITS))
    layouts = [(unit, sync) for unit in TS_UNITS for sync in (0, unit - TS_PACKET_BYTES)]
    return next(((unit, sync) for unit, sync in layouts if set(head[sync::unit]) == {TS_SYNC}), layouts[0])


def is_continuous(file: Input, start: int, stop: int, margin: int = 0) -> bool:
    """Check a transport stream's sync bytes and counters, and those of `margin` more units on each side."""
    unit, sync = ts_layout(file, start)
    first, last = start - min(margin, start // unit) * unit, stop + margin * unit
    counters: dict[int, int] = {}
    for at in range(first + sync, min(last + sync + 1, file.size - STRAY_AUDIO_BYTES), unit):
        packet = file.read_at(at, TS_PACKET_BYTES)
        if len(packet) < TS_PACKET_BYTES or packet[0] != TS_SYNC:
            return False
        stream, counter = int.from_bytes(packet[1:3]) & 0x1FFF, packet[3] & 0xF
        # Segments that are joined may each count from 0, or declare the discontinuity.
        is_restart = (packet[1] & 0x40 and not counter) or (packet[3] & 0x20 and packet[4] and packet[5] >> 7)
        if (counter - counters.get(stream, counter)) % 16 > 1 and not is_restart and stream != _TS_FILLER:
            return False
        counters[stream] = counter
    return True


def _riff_chunk(file: Input, at: int) -> int | None:
    name, size = chunk_at(file, at)
    if name in (b"RIFF", b"LIST"):  # The walk leads into a list.
        return CHUNK_HEADER_BYTES + 4
    is_whole = _NAME.match(name) and at + CHUNK_HEADER_BYTES + size <= file.size
    return CHUNK_HEADER_BYTES + size + size % 2 if is_whole else None


def _flv_tag(file: Input, at: int) -> int | None:
    head = file.read_at(at, _TAG_HEADER_BYTES)
    if head.startswith(b"FLV"):  # Recordings are often joined whole.
        return _FLV_HEADER_BYTES
    length = _TAG_HEADER_BYTES + int.from_bytes(head[1:4])
    if at + length > file.size:
        return None
    is_whole = length.to_bytes(4).startswith(file.read_at(at + length, 4))
    if not is_whole and head[0] & 0x1F in (8, 9, 18) and head[8:] == bytes(3):
        # A tag should end in its own length, but some writers get that wrong from the first tag on.
        first = _TAG_HEADER_BYTES + int.from_bytes(file.read_at(_FLV_HEADER_BYTES + 1, 3))
        is_whole = file.read_at(_FLV_HEADER_BYTES + first, 4) != first.to_bytes(4)
    return min(length + 4, file.size - at) if is_whole else None


def _ogg_page(file: Input, at: int) -> int | None:
    head = file.read_at(at, 27 + 255)
    return 27 + head[26] + sum(head[27 : 27 + head[26]]) if len(head) > 26 and head[:4] == b"OggS" else None


def _program_packet(file: Input, at: int) -> int | None:
    head = file.read_at(at, 24)
    zeros = head.find(b"\0\0\1")  # A video CD has 20 between its sectors.
    if zeros or len(head) < 14:
        return zeros if zeros > 0 and not any(head[:zeros]) else None
    if head[3] == 0xBA:
        return 14 + head[13] % 8 if head[4] >> 6 == 1 else 12
    return 4 if head[3] == 0xB9 else 6 + int.from_bytes(head[4:6])


# In these formats, a packet's position is that of a unit.
UNIT_PER_PACKET = {FLV: _flv_tag, "ogg": _ogg_page, "mpeg": _program_packet}
_UNIT_SIZES = {AVI: _riff_chunk, "wav": _riff_chunk, **UNIT_PER_PACKET}
