"""Tells a file that is cut off, which most demuxers take for one that ends there."""

import contextlib
import itertools

import av

from ..demux import container
from ..demux.container import AVI, FLV, MATROSKA, open_container
from ..demux.demuxer import Demuxer
from ..demux.packets import UNKNOWN, PacketTable
from ..ffmpeg.input import Input

_STATE_A_DURATION = {MATROSKA, FLV, "asf", "mxf"}
_DURATION_SLACK_SECONDS = 1.0
_SEGMENT = b"\x18\x53\x80\x67"


def is_shorter_than_stated(demuxer: Demuxer, packets: PacketTable) -> bool:
    file = demuxer.file
    stated_size = {AVI: _riff_size, MATROSKA: _segment_end}.get(demuxer.format, lambda _: None)(file)
    if stated_size is not None:
        return file.size < stated_size
    if demuxer.format not in _STATE_A_DURATION or not demuxer.container.duration or not packets:
        return False
    times = sorted(set(map(max, packets.pts[-64:], packets.dts[-64:])) - {UNKNOWN}) or [0]
    # The last frame may last as long as any other.
    longest_step = max((b - a for a, b in itertools.pairwise(times)), default=0) * demuxer.time_base
    expected_end = demuxer.container.duration / av.time_base - _DURATION_SLACK_SECONDS - longest_step
    video_end = times[-1] * demuxer.time_base
    return video_end < expected_end and _end_of_all_streams(demuxer) < expected_end


def _riff_size(file: Input) -> int | None:
    """A large AVI is a chain of RIFF chunks. One written to a pipe states no size."""
    end = 0
    while (header := file.read_at(end, 8)).startswith(b"RIFF"):
        size = int.from_bytes(header[4:], "little")
        if size in (0, 0xFFFFFFFF):
            return None
        end += 8 + size
    return end or None


def _segment_end(file: Input) -> int | None:
    head = file.read_at(0, 256)
    at = head.find(_SEGMENT) + len(_SEGMENT)
    if at < len(_SEGMENT) or at + 8 > len(head) or not head[at]:
        return None
    width = 9 - head[at].bit_length()
    unknown = (1 << 7 * width) - 1  # What a live recording writes.
    size = int.from_bytes(head[at : at + width]) & unknown
    return None if size == unknown else at + width + size


def _end_of_all_streams(demuxer: Demuxer) -> float:
    end = 0.0
    with open_container(demuxer.file, demuxer.setup) as opened, contextlib.suppress(av.FFmpegError):
        for packet in container.packets(opened):
            time = packet.dts if packet.pts is None else packet.pts
            if time is not None and packet.time_base:
                end = max(end, float((time + (packet.duration or 0)) * packet.time_base))
    return end
