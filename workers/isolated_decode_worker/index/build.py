"""Builds a frame index in the cheapest way that is certain to be right.

`directly` serves a regular, intact stream in MP4, Matroska or AVI. It reads the container's own header and
tables, and the first bytes of packets. It opens no demuxer, decodes nothing, and judges no file: at anything
out of the ordinary it raises `Doubt`.

`carefully` serves everything else, through FFmpeg. It tries, in order, an MP4's tables (which give lost
frames their numbers), an index that was saved, one pass over the packets, and one full decode.

Tables and a pass only list packets. `deduce` turns such a list into an index, or declines if the stream is
irregular.
"""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

from ..bitstream import SYNTAXES, Syntax, syntax_for
from ..containers import integrity
from ..containers.base import Listing
from ..containers.demuxer import AnyDemuxer, Demuxer, DirectDemuxer
from ..containers.formats import container_of, recognised
from ..containers.header import UNUSUAL, Doubt
from ..ffmpeg.decoder import DEEPEST_H264_REORDERING
from ..ffmpeg.input import Input
from ..packets import ABSENT, BROKEN, ENTRY, OPEN
from ..refusal import check_frames
from ..wire.messages import Setup
from . import deduce, full_decode, packet_pass, saved
from .checks import UncheckedKeyframes
from .first_picture import FirstPicture, first_picture
from .frame_index import FrameIndex

_IDENTITY_BYTES, _PACKETS_TO_TELL_DEPTH = 4096, 32

SavedIndex = Callable[[], bytes | None]  # A bad one is ignored.


class Built(NamedTuple):
    demuxer: AnyDemuxer
    syntax: Syntax
    frames: FrameIndex
    identity: bytes | None  # For saving the index. None if that is not worth it.
    unchecked: UncheckedKeyframes | None = None


def directly(file: Input, stream: int | None, setup: Setup, saved_index: SavedIndex) -> Built:
    container = container_of(recognised(file.read_at(0, 12)) or "", file)
    try:
        data = None if container.tables_come_first or not container.has_codec_header else saved_index()
        if container.has_codec_header and not (container.tables_come_first or data):
            file.require_all()  # Such tables are read at every packet.
        header = container.read_header(_most_packets(file, setup))
        if stream not in (None, header.stream):
            raise Doubt("another stream is asked for")
        demuxer = DirectDemuxer(container, header, setup)
        syntax = SYNTAXES[header.codec](header.extradata, header.width * header.height)
        identity = None if container.tables_come_first else _identity(file, header.stream)
        if identity and (index := _loaded(data, identity)):
            built: Built | None = Built(demuxer, syntax, index, identity) if index.packets.is_direct else None
        else:
            if identity:
                file.require_all()
            listing = container.list_packets(syntax)
            if listing.packets.has(BROKEN | ABSENT):
                raise Doubt("a packet is broken or missing")
            built = _from_tables(listing, demuxer, syntax, None, identity)
    except UNUSUAL as error:
        raise Doubt(
            str(error) if isinstance(error, ValueError) else "its header or tables are unusual"
        ) from None
    if built is None:
        raise Doubt("its stream is irregular")
    if header.codec == "h264":
        depth = built.frames.reorder_depth_within(_PACKETS_TO_TELL_DEPTH)
        demuxer.reorder_depth = min(depth, DEEPEST_H264_REORDERING)
    return built


def carefully(demuxer: Demuxer, saved_index: SavedIndex) -> tuple[Built, FirstPicture]:
    file, syntax = demuxer.file, syntax_for(demuxer.stream.codec_context)
    check_frames(len(demuxer.stream.index_entries), demuxer.setup)
    most = _most_packets(file, demuxer.setup)
    listing = demuxer.container.list_demuxed(demuxer.stream, syntax, demuxer.first_packet(), most)
    first = first_picture(demuxer, syntax)
    if listing and (built := _from_tables(listing, demuxer, syntax, first, None)):
        return built, first
    identity = _identity(file, demuxer.stream.index)
    if not (index := _loaded(saved_index(), identity)):
        file.require_all()
        listing = packet_pass.list_packets(demuxer, syntax)
        index = deduce.index(listing, demuxer, syntax, first) if listing.packets else None
        index = index or full_decode.index(listing, demuxer, syntax, first.reorder_depth)
    return Built(demuxer, syntax, index, identity), first


def _most_packets(file: Input, setup: Setup) -> int:
    return min(setup.max_frames or file.size, file.size)


def _from_tables(
    listing: Listing, demuxer: AnyDemuxer, syntax: Syntax, first: FirstPicture | None, identity: bytes | None
) -> Built | None:
    packets, container, numbers = listing.packets, demuxer.container, listing.unchecked_keyframes
    unchecked = UncheckedKeyframes(packets, numbers, container, syntax) if numbers else None
    if (
        syntax.sequence_ends
        and not numbers
        and integrity.has_sequence_end(container, syntax, packets, packets.having(OPEN))
    ):
        return None
    index = deduce.index(listing, demuxer, syntax, first)
    if not (index or listing.every_packet_seen or listing.truncated):
        # The packets' types may show that the times are the display order after all.
        demuxer.file.require_all()
        integrity.mark(container, syntax, packets, [n for n, f in enumerate(packets.flags) if not f & ENTRY])
        listing.every_packet_seen = True
        is_doubtful = not syntax.one_frame_per_sample or (first is None and packets.has(BROKEN))
        index = None if is_doubtful else deduce.index(listing, demuxer, syntax, first)
    return Built(demuxer, syntax, index, identity, unchecked) if index else None


def _loaded(data: bytes | None, identity: bytes) -> FrameIndex | None:
    with contextlib.suppress(ValueError):
        return saved.load(data, identity) if data else None
    return None


def _identity(file: Input, stream: int) -> bytes:
    """Tell a stream from the others whose saved index could be mistaken for its own."""
    ends = (file.read_at(at, _IDENTITY_BYTES) for at in (0, max(file.size - _IDENTITY_BYTES, 0)))
    return b"%d %d %b" % (file.size, stream, b"".join(ends))
