"""AVI files, with or without OpenDML's extensions. They count frames, and store no times."""

import collections
import math
import re

import av

from ...bitstream import Syntax
from ...bitstream.h264 import H264
from ...ffmpeg.decoder import Packet
from ...packets import PacketTable
from ...wire.messages import Setup
from ..base import (
    STRAY_AUDIO_BYTES,
    STRAY_VIDEO_BYTES,
    AudioFollower,
    Breaks,
    DemuxerErrors,
    Listing,
    PacketsAgain,
    first_position,
)
from ..header import UNUSUAL, Header
from ..riff import CHUNK_HEADER_BYTES, Riff, chunk_at
from . import header, losses, tables
from .audio import AudioChunks

_STATED_RATE = {"fpsprobesize": "0"}  # The header lacks much, but FFmpeg need not time the first frames.


class Avi(Riff):
    signature = re.compile(rb"(?s)RIFF....AVI ")
    quick_options = _STATED_RATE
    makes_up_times = numbers_its_frames = has_codec_header = size_is_proof = True
    may_start_mid_packet = False
    flags_cut_packets = True

    def read_header(self, most: int) -> Header:
        found, self._entries = header.read(self.file, most)
        self._stream = found.stream
        return found

    def list_packets(self, syntax: Syntax) -> Listing:
        listing = tables.list_packets(self, self._entries, self._stream, syntax)
        del self._entries  # The container stays with the index, which keeps less.
        return listing

    def list_demuxed(
        self, stream: av.VideoStream, syntax: Syntax, first: Packet, most: int
    ) -> Listing | None:
        if first.pts is None or first.dts is None or not isinstance(syntax, H264):
            return None
        self.file.require_all()
        try:
            found, entries = header.read(self.file, most)
            listing = tables.list_packets(self, entries, found.stream, syntax, first.pts - first.dts)
        except UNUSUAL:
            return None
        return listing if (found.stream, listing.packets.pts[0]) == (stream.index, first.pts) else None

    def _audio_seconds(self, stream: av.AudioStream) -> float:
        return float(stream.frames * (stream.time_base or 0))

    def stated_audio_end(self, stream: av.AudioStream, first_position: int) -> tuple[float, bool]:
        # FFmpeg shortens the duration of a file that is cut off, but not this count.
        return self._audio_seconds(stream) or math.inf, False

    def audio_follower(self, stream: av.AudioStream) -> AudioFollower:
        return AudioChunks(self, stream)

    def is_audio_shifted(self, stream: av.AudioStream, first_position: int, again: PacketsAgain) -> bool:
        size = self.file.size
        if self.stated_size() in (None, size) or not stream.frames or not self.ends_at(self.follow(0, size)):
            return False  # If anything is lost, a break in its chunks shows the place.
        last = collections.deque(again(), maxlen=1)
        return any(
            abs((each.pts or 0) + (each.duration or 0) - stream.frames) >= (each.duration or 1)
            for each in last
        )

    def _end_of_chunks(self, stated_size: int) -> int | None:
        return stated_size if self.follow(0, self.file.size) >= stated_size - STRAY_AUDIO_BYTES else None

    def prepare_pass(self, stream: av.VideoStream) -> None:
        self._chunks = losses.ffmpegs_chunks(stream)

    def find_breaks(
        self, packets: PacketTable, stream: av.VideoStream, errors: DemuxerErrors, corrupt: list[int]
    ) -> Breaks:
        first = first_position(packets)
        self._chunk_name, _ = chunk_at(self.file, first - CHUNK_HEADER_BYTES)
        has_lost_start = len(packets) < stream.frames and self._break_after(0, 0, first) is not None
        return ({-1: False} if has_lost_start else {}) | super().find_breaks(packets, stream, errors, corrupt)

    def _break_after(self, start: int, size: int, stop: int | None) -> bool | None:
        file = self.file
        at = end = start + size + size % 2
        goal = file.size if stop is None else stop - CHUNK_HEADER_BYTES
        while at < goal:
            name, length = chunk_at(file, at)
            if stop is None and (name == b"idx1" or goal - at < STRAY_VIDEO_BYTES):
                return None
            if name == self._chunk_name and length:  # FFmpeg has passed over it.
                return False
            following = self.follow(at, at + 1)
            if not at < following <= goal + 1:  # Some writers do not pad.
                is_cut = stop is None and name[:2].isdigit()
                return at == end and not is_cut and any(file.read_at(at - 1, CHUNK_HEADER_BYTES))
            at = following
        return None

    def renumber(
        self, listing: Listing, stream: av.VideoStream, syntax: Syntax, corrupt: list[int], setup: Setup
    ) -> int:
        if not (found := listing.packets):
            return 0
        listing.truncated &= not losses.ends_in_index(self.file)
        listing.packets = losses.renumbered(found, self.file, stream, setup, self._chunks)
        unread = sum(chunk.position > found.position[-1] for chunk in self._chunks)
        return unread if listing.packets is found else 0
