"""Builds a frame index in the cheapest way that is certain to be right.

1. From the container's own tables, and the first bytes of packets.
2. From an index that was saved. It comes first where the tables are read at every packet.
3. From one pass over the packets, without decoding.
4. From one full decode.

The tables and a pass only list packets. `deduce` turns such a list into an index, or declines if the stream
is irregular.
"""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

from ..bitstream import Syntax
from ..containers import integrity
from ..containers.base import Listing
from ..containers.demuxer import Demuxer
from ..ffmpeg.decoder import Packet
from ..packets import ENTRY, OPEN, PacketTable
from ..refusal import check_frames
from . import deduce, full_decode, packet_pass, saved
from .checks import UncheckedKeyframes
from .first_picture import FirstPicture, first_packet
from .frame_index import FrameIndex

_IDENTITY_BYTES = 512


class Built(NamedTuple):
    frames: FrameIndex
    first: FirstPicture
    identity: bytes | None  # For saving the index. None if that is not worth it.
    unchecked: UncheckedKeyframes | None = None


def build(
    demuxer: Demuxer,
    syntax: Syntax,
    saved_index: Callable[[], bytes | None],
    first_picture: Callable[[PacketTable | None], FirstPicture],
) -> Built:
    """`first_picture` is called once, with the packets if they are known. A bad saved index is ignored."""
    tables_come_first, packet = demuxer.container.tables_come_first, first_packet(demuxer)
    identity = _identity(demuxer, packet)
    if not tables_come_first and (index := _loaded(saved_index(), identity)):
        return Built(index, first_picture(index.packets), identity)
    listing = _read_tables(demuxer, syntax, packet)
    first = first_picture(listing.packets if listing else None)
    if listing:
        numbers = listing.unchecked_keyframes
        unchecked = (
            UncheckedKeyframes(listing.packets, numbers, demuxer.container, syntax) if numbers else None
        )
        if index := _from_tables(listing, demuxer, syntax, first):
            return Built(index, first, None if tables_come_first else identity, unchecked)
    if tables_come_first and (index := _loaded(saved_index(), identity)):
        return Built(index, first, identity)
    demuxer.file.require_all()
    listing = packet_pass.list_packets(demuxer, syntax)
    index = deduce.index(listing, demuxer, syntax, first) if listing.packets else None
    return Built(index or full_decode.index(listing, demuxer, syntax, first.reorder_depth), first, identity)


def _read_tables(demuxer: Demuxer, syntax: Syntax, first: Packet) -> Listing | None:
    file, container = demuxer.file, demuxer.container
    check_frames(len(demuxer.stream.index_entries), demuxer.setup)
    if not container.tables_come_first:
        file.require_all()
    most = min(demuxer.setup.max_frames or file.size, file.size)
    listing = container.list_packets(demuxer.stream, syntax, first, most)
    is_cut = listing and container.states_duration and packet_pass.is_cut_off(demuxer, listing.packets)
    return None if is_cut else listing


def _from_tables(
    listing: Listing, demuxer: Demuxer, syntax: Syntax, first: FirstPicture
) -> FrameIndex | None:
    packets, container = listing.packets, demuxer.container
    opened = [] if listing.unchecked_keyframes else packets.having(OPEN)
    if integrity.has_sequence_end(container, syntax, packets, opened):
        return None
    index = deduce.index(listing, demuxer, syntax, first)
    if index or listing.every_packet_seen or listing.truncated:
        return index
    # The packets' types may show that the times are the display order after all.
    demuxer.file.require_all()
    integrity.mark(
        container, syntax, packets, [n for n, flags in enumerate(packets.flags) if not flags & ENTRY]
    )
    listing.every_packet_seen = True
    return deduce.index(listing, demuxer, syntax, first) if syntax.one_frame_per_sample else None


def _loaded(data: bytes | None, identity: bytes) -> FrameIndex | None:
    with contextlib.suppress(ValueError):
        return saved.load(data, identity) if data else None
    return None


def _identity(demuxer: Demuxer, first: Packet) -> bytes:
    """Tell a stream from the others whose saved index could be mistaken for its own."""
    file = demuxer.file
    end = file.read_at(max(file.size - _IDENTITY_BYTES, 0), _IDENTITY_BYTES)
    return b"%d %d %b %b" % (file.size, demuxer.stream.index, bytes(first)[-_IDENTITY_BYTES:], end)
