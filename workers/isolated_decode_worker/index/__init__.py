"""Builds a frame index in the cheapest way that is certain to be right.

1. `mp4`: from an MP4's sample tables and the first bytes of its keyframes.
2. `packet_pass`: from one pass over the packets, without decoding.
3. `measure`: from one full decode.

The first two list packets; `deduce` turns such a list into an index, or declines if the stream is irregular.
"""

from ..bitstream import Syntax
from ..demux.demuxer import Demuxer
from . import deduce, measure, mp4, packet_pass
from .first_picture import FirstPicture
from .frame_index import FrameIndex


def from_header(demuxer: Demuxer, syntax: Syntax, first: FirstPicture) -> FrameIndex | None:
    listing = mp4.list_packets(demuxer, syntax, first)
    return deduce.index(listing, syntax, first) if listing else None


def from_packets(demuxer: Demuxer, syntax: Syntax, first: FirstPicture) -> FrameIndex:
    listing = packet_pass.list_packets(demuxer, syntax)
    deduced = deduce.index(listing, syntax, first)
    return deduced or measure.index(listing, demuxer, syntax, first.reorder_depth)
