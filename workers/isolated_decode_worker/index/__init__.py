"""Builds a frame index in the cheapest way that is certain to be right.

1. `mp4`, `matroska` and `avi`: from the container's own tables, and the first bytes of packets.
2. `packet_pass`: from one pass over the packets, without decoding.
3. `measure`: from one full decode.

The first two list packets; `deduce` turns such a list into an index, or declines if the stream is irregular.
"""

import itertools
import operator

from ..bitstream import Syntax
from ..demux.container import AVI, MATROSKA, MP4
from ..demux.demuxer import Demuxer
from ..ffmpeg.decoder import Packet
from ..packets import ENTRY, OPEN
from ..refusal import check_frames
from . import avi, deduce, full_decode, heads, matroska, mp4, packet_pass
from .first_picture import FirstPicture
from .frame_index import FrameIndex
from .listing import Listing

_TABLE_READERS = {MP4: mp4.list_packets, MATROSKA: matroska.list_packets, AVI: avi.list_packets}


def read_tables(demuxer: Demuxer, syntax: Syntax, first: Packet) -> Listing | None:
    """Return None for a container without tables, and for one with anything that is out of the ordinary."""
    check_frames(len(demuxer.stream.index_entries), demuxer.setup)
    most = min(demuxer.setup.max_frames or demuxer.file.size, demuxer.file.size)
    read = _TABLE_READERS.get(demuxer.format)
    if demuxer.format != MP4:  # The others are read at every packet.
        demuxer.file.require_all()
    return read(demuxer, syntax, first, most) if read else None


def from_tables(listing: Listing, syntax: Syntax, first: FirstPicture) -> FrameIndex | None:
    opened = [] if listing.presumed else listing.packets.having(OPEN)
    if heads.has_sequence_end(listing.demuxer, syntax, listing.packets, opened):
        return None
    index = deduce.index(listing, syntax, first)
    if index is None and not listing.every_packet_seen and not listing.truncated:
        listing.demuxer.file.require_all()
        # Times that only rise are the display order if no packet holds a B-frame.
        unseen = itertools.compress(
            itertools.count(), map(operator.not_, map(ENTRY.__and__, listing.packets.flags))
        )
        mp4.mark(listing.demuxer, syntax, listing.packets, list(unseen))
        listing.every_packet_seen = True
        return deduce.index(listing, syntax, first) if syntax.one_frame_per_sample else None
    return index


def from_packets(demuxer: Demuxer, syntax: Syntax, first: FirstPicture) -> FrameIndex:
    demuxer.file.require_all()
    listing = packet_pass.list_packets(demuxer, syntax)
    deduced = deduce.index(listing, syntax, first) if listing.packets else None
    return deduced or full_decode.index(listing, demuxer, syntax, first.reorder_depth)
