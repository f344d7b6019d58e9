"""Reads packets from where a table puts them, without FFmpeg's demuxer."""

import contextlib
from typing import TypeAlias

import av

from ..ffmpeg.decoder import Packet, codec_like, copy_of, packet_of
from ..packets import ABSENT, PacketTable
from .demuxer import Demuxer


class DirectDemuxer:
    """Stands in for a `Demuxer` once a table `is_direct`. It has no position, so cursors can share it.

    FFmpeg's own takes milliseconds to open a long file, and holds a second index in memory.
    """

    def __init__(self, demuxer: Demuxer, *, may_reopen: bool) -> None:
        """If it `may_reopen` the container, it copies the codec's parameters only once they are needed."""
        self.file, self.setup, self.format = demuxer.file, demuxer.setup, demuxer.format
        self._stream = demuxer.stream.index
        self._template = None if may_reopen else copy_of(demuxer.stream)

    def fetch(self, table: PacketTable, number: int) -> "Packet | None":
        if table.flags[number] & ABSENT:
            return None
        return packet_of(self.file.read_at(table.position[number], table.size[number]))

    def unused_codec(self, *, may_change: bool) -> av.VideoCodecContext:
        if self._template is None:
            with contextlib.closing(Demuxer(self.file, self._stream, self.setup)) as demuxer:
                self._template = copy_of(demuxer.stream)
        return codec_like(self._template)

    def rewind(self) -> None:
        pass

    def close(self) -> None:
        pass


AnyDemuxer: TypeAlias = Demuxer | DirectDemuxer
