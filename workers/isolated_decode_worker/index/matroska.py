"""Lists a Matroska file's packets from the headers of its blocks, which bring each packet's first bytes.

Cues cannot replace that walk: they do not say how many frames lie between two keyframes.
"""

import re
from array import array

from ..bitstream import Syntax
from ..demux import blocks
from ..demux.demuxer import Demuxer
from ..demux.framing import BLOCK_HEADER_BYTES
from ..ffmpeg.decoder import Packet
from ..packets import BROKEN, ENTRY, FARTHEST_REORDERING, OPEN, PacketTable
from . import breaks, heads
from .listing import Listing

_USUAL_TICKS = re.compile("1/10*")  # A track that scales its times has others.


def list_packets(demuxer: Demuxer, syntax: Syntax, first: Packet, most: int) -> Listing | None:
    file, data = demuxer.file, bytes(first)
    if not syntax.needs_only_bytes or first.pos is None or not _USUAL_TICKS.fullmatch(str(demuxer.time_base)):
        return None
    block = file.read_at(first.pos, BLOCK_HEADER_BYTES + len(data))
    if block[BLOCK_HEADER_BYTES:] != data or block[0] < 0x80:
        return None  # The track is compressed, or has a long number.
    marks = syntax.bundle_marks
    found = blocks.read(file, block[0], len(demuxer.container.streams), most, with_tails=bool(marks))
    if not found or not found.size:
        return None
    position, size, pts, starts, tails, _ = found
    for bundle in re.finditer(b"[%b]" % re.escape(marks), tails) if marks else ():
        starts[bundle.start()] = b""  # So that it gets more than a glance.
    if (position[0], pts[0]) != (first.pos + BLOCK_HEADER_BYTES, first.pts):
        return None
    # FFmpeg takes a negative time for none. Only the leading frames of a cut stream may have one.
    if (
        min(pts[:1] + pts[FARTHEST_REORDERING:]) < 0
        or min(size) <= syntax.placeholder_bytes
        or max(size) >> 31
    ):
        return None
    packets = PacketTable.direct(array("q", position), array("i", size), pts)
    opening = syntax.classify(data, True)  # It may bring parameters that change what a glance can tell.
    was_progressive = syntax.one_frame_per_sample
    packets.flags = array("H", heads.flags_of(starts, demuxer, syntax, packets, range(len(packets))))
    if packets.has(BROKEN) or not opening & ENTRY or breaks.is_shorter_than_stated(demuxer, packets):
        return None
    if min(pts[:FARTHEST_REORDERING]) < 0 and not opening & OPEN:
        return None
    packets.flags[0] = opening
    # FFmpeg knows the track's usual duration, which counts for the blocks that state none.
    durations = array("q", [0 if 0 in found.durations else first.duration or 0]) * len(packets)
    for number, duration in found.durations.items():
        durations[number] = duration
    if (not durations[-1] and first.duration) or was_progressive != syntax.one_frame_per_sample:
        return None
    return Listing(packets, durations, demuxer)
