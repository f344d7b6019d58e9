"""Finds the places where a video stream has lost or gained bytes, and whether it is cut off."""

import itertools
import re
from bisect import bisect_left

import av

from ..bitstream import Syntax, integrity
from ..demux import framing
from ..demux.container import AVI, FLV, MATROSKA, TRANSPORT_STREAM
from ..demux.demuxer import Demuxer
from ..demux.framing import BLOCK_HEADER_BYTES, CHUNK_HEADER_BYTES, STRAY_VIDEO_BYTES
from ..ffmpeg.input import Input
from ..packets import UNKNOWN, PacketTable

_STATE_A_DURATION, _DURATION_SLACK_SECONDS = {MATROSKA, FLV, "asf", "mxf"}, 1.0
# What can follow a Matroska block: another, a field of its group, a cluster or the cues. Or a zeroed block.
_AFTER_BLOCK = re.compile(
    rb"(?s)[\xa0\xa3](?:[\x80-\xff]|[\x40-\x7f].|[\x20-\x3f]..|\x01.{7})[\x81-\x88\xa1]|[\x9b\xfb][\x81-\x84]"
    rb"|\x75\xa1|\x1f\x43\xb6\x75|\x1c\x53\xbb\x6b|.{0,3}\0{8}|.{0,9}\Z"
)
_LAST_POSITION = re.compile(r"at pos\.? (\d+)")


def find(demuxer: Demuxer, packets: PacketTable) -> dict[int, bool]:
    """Return the last packet before each break, and whether the break lies within that packet."""
    placed = [number for number, position in enumerate(packets.position) if position != UNKNOWN]
    if not placed:
        return {}
    file, name, found = demuxer.file, demuxer.format, {}
    first = packets.position[placed[0]]
    chunk_name, _ = framing.chunk_at(file, first - CHUNK_HEADER_BYTES)
    layout = framing.ts_layout(file, first)
    lacks_chunks = name == AVI and len(packets) < demuxer.stream.frames
    if lacks_chunks and _break_in_chunks(file, 0, 0, first, chunk_name) is not None:
        found[-1] = False  # The very first ones are lost.
    for number, following in zip(placed, [*placed[1:], len(packets)], strict=True):
        start, size = packets.position[number], packets.size[number]
        stop = packets.position[following] if following < len(packets) else None
        is_in_packet = None  # That is, there is no break.
        if name == AVI:
            is_in_packet = _break_in_chunks(file, start, size, stop, chunk_name)
        elif name == FLV:
            is_in_packet = _break_in_tags(file, start, stop)
        elif name == TRANSPORT_STREAM and not _is_whole_units(file, start, stop, *layout):
            is_in_packet = True
        if is_in_packet is None and (complaint := demuxer.stumbles.get(stop)):
            place = _LAST_POSITION.search(complaint) if stop is None and name == MATROSKA else None
            if place and file.size - int(place[1]) <= BLOCK_HEADER_BYTES:  # It is about stray bytes.
                continue
            end = start + BLOCK_HEADER_BYTES + size
            is_in_packet = name == MATROSKA and not _AFTER_BLOCK.match(file.read_at(end, 12))
        if is_in_packet is not None:
            found[following - 1] = is_in_packet
    return found


def is_shorter_than_stated(demuxer: Demuxer, packets: PacketTable) -> bool:
    file, duration = demuxer.file, demuxer.container.duration
    if demuxer.format in (AVI, MATROSKA) and (size := framing.stated_size(demuxer.format, file)):
        return file.size < size
    if demuxer.format not in _STATE_A_DURATION or not duration or not packets:
        return False
    times = sorted(set(map(max, packets.pts[-64:], (packets.dts or packets.pts)[-64:])) - {UNKNOWN}) or [0]
    # The last frame may last as long as any other.
    longest_step = max((b - a for a, b in itertools.pairwise(times)), default=0) * demuxer.time_base
    end = duration / av.time_base - _DURATION_SLACK_SECONDS - longest_step
    return times[-1] * demuxer.time_base < end and framing.end_of_all_streams(file, demuxer.setup)[1] < end


def mark_splice(
    demuxer: Demuxer, syntax: Syntax, packets: PacketTable, stop: int, *, is_certain: bool = False
) -> None:
    """In an MP4, flag the packets from the one in which bytes were added or lost, up to `stop`.

    A decoder may not notice that first one, but all after it lie beside their places.
    """

    def is_misplaced(number: int) -> bool:
        data = demuxer.file.read_at(packets.position[number], packets.size[number])
        if not any(data[:8]):  # A zeroed block shifts nothing.
            return False
        return integrity.is_misplaced(data, syntax, demuxer) or not syntax.is_framed(data)

    def is_past_splice(number: int) -> bool:
        """Garbage sometimes passes for a packet, but hardly three times in a row."""
        return any(map(is_misplaced, range(max(number - 2, 0), number + 1)))

    if stop and (is_certain or is_past_splice(stop - 1)):
        spliced = max(bisect_left(range(stop), True, key=is_past_splice) - 1, 0)
        for number in range(spliced, stop):
            packets.mark_broken(number)


def _break_in_chunks(file: Input, start: int, size: int, stop: int | None, ours: bytes) -> bool | None:
    at = end = start + size + size % 2
    goal = file.size if stop is None else stop - CHUNK_HEADER_BYTES
    while at < goal:
        name, length = framing.chunk_at(file, at)
        if stop is None and (name == b"idx1" or goal - at < STRAY_VIDEO_BYTES):
            return None
        if name == ours and length:  # FFmpeg has passed over it.
            return False
        following = framing.follow(AVI, file, at, at + 1)
        if not at < following <= goal + 1:  # Some writers do not pad.
            is_cut = stop is None and name[:2].isdigit()
            return at == end and not is_cut and any(file.read_at(at - 1, CHUNK_HEADER_BYTES))
        at = following
    return None


def _break_in_tags(file: Input, start: int, stop: int | None) -> bool | None:
    goal = file.size if stop is None else stop
    reached = framing.follow(FLV, file, start, goal)
    if reached == goal or (stop is None and reached > start and goal - reached <= 4):
        return None
    return not start < framing.follow(FLV, file, start, start + 1) <= goal


def _is_whole_units(file: Input, start: int, stop: int | None, unit: int, sync: int) -> bool:
    """A transport stream states no length for a video packet, but comes in units of one size."""
    if stop is not None:
        return (stop - start) % unit == 0
    lead = sync if unit == 204 else 0  # Its extra bytes come last, and FFmpeg counts them as the next unit's.
    count = (file.size - start - lead) % unit
    rest = file.read_at(file.size - count, count)
    is_cut = rest[sync - lead] == framing.TS_SYNC if count > sync - lead else rest.strip(b"\0\r\n\x1a ")
    return not is_cut and count < STRAY_VIDEO_BYTES
