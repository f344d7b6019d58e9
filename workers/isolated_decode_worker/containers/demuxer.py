"""Reads a video stream's packets: in order, or by their number in a packet table."""

import collections
import functools
import itertools
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import TypeAlias, cast

import av

from ..ffmpeg import diagnosis, log
from ..ffmpeg.decoder import Decoder, Packet, codec_like, packet_of
from ..ffmpeg.input import Input
from ..packets import ABSENT, ENTRY, REPEATED, UNKNOWN, PacketTable
from ..refusal import Refusal, check_pixels
from ..wire.messages import Setup
from . import opening
from .base import Container
from .formats import container_of
from .header import Header

# Other codecs may need a palette, which a demuxer hands over only once.
_WITHOUT_PALETTE = {"h264", "hevc", "vp8", "vp9", "av1", "mpeg4", "mpeg2video", "mjpeg", "prores"}
_DECODERS = {name: av.Codec(name, "r") for name in ("h264", "hevc", "vp8", "vp9", "mpeg4")}
_DECODERS["av1"] = av.Codec("libdav1d", "r")
_NEAR_ENOUGH_TO_READ_ON = 16
_MAX_ERRORS_IN_A_ROW = 8


class Demuxer:
    def __init__(self, file: Input, stream: int | None, setup: Setup) -> None:
        self.file = file
        self.setup = setup
        self._open(stream)

    def _open(self, stream: int | None) -> None:
        self.opened = opening.open_container(self.file, self.setup)
        self.stream = opening.video_stream(self.opened, stream)
        opening.ignore_other_streams(self.opened, self.stream)
        self.container = container_of(self.opened.format.name, self.file)
        self.time_base, self.rate = (
            self.stream.time_base or Fraction(1, av.time_base),
            self.stream.average_rate or None,  # av 19 gives 0/0 for an unknown rate.
        )
        # Where FFmpeg complained or failed: the next packet's position (None at the end), and what it said.
        self.errors: dict[int | None, str] = {}
        log.take_latest(self.container.name)
        self._packets = self._demux()
        self._upcoming: collections.deque[Packet] = collections.deque()
        self._next_number: int | None = 0
        self._has_sought = False

    def reopen(self) -> None:
        """Go back to the start. This works where no seek does."""
        stream = self.stream.index
        self.close()
        self._open(stream)

    def unused_codec(self, *, may_change: bool) -> av.VideoCodecContext:
        """Return a codec context for a new decoder, if possible without reading the container's index again.

        A file that `may_change` its codec's settings is opened again: FFmpeg remembers which it sent last.
        """
        used = self.stream.codec_context
        if not used.is_open:
            return used
        is_fixed = self.container.has_codec_header and not (may_change and self.container.may_change_settings)
        if not is_fixed or used.codec.canonical_name not in _WITHOUT_PALETTE:
            self.reopen()
            return self.stream.codec_context
        return codec_like(self.stream)

    def strict_decoder(self) -> Decoder:
        return Decoder(self.unused_codec(may_change=False), self.setup, self.file.tick, strict=True)

    def rewind(self) -> None:
        if self._next_number != 0:
            self.reopen()

    def close(self) -> None:
        self._packets = iter(())
        self._upcoming.clear()
        self.opened.close()

    def first_packet(self) -> Packet:
        """Call it before any is taken. It refuses a stream that cannot be read at all."""
        check_pixels(self.stream.width, self.stream.height, self.setup)
        if (packet := self.peek()) is None:
            raise Refusal("invalid", "its video stream holds no frames")
        opening.refuse_if_encrypted(self.stream, packet)
        return packet

    def peek(self) -> "Packet | None":
        if not self._upcoming:
            self._upcoming.extend(itertools.islice(self._packets, 1))
        return self._upcoming[0] if self._upcoming else None

    def __iter__(self) -> Iterator[Packet]:
        """Read on to the end, without a table."""
        self._next_number = None
        return iter(self._take, None)

    def fetch(self, table: PacketTable, number: int) -> "Packet | None":
        """Return exactly this packet, or None if the file does not give it."""
        if table.flags[number] & ABSENT:
            return None
        if table.is_direct:
            return packet_of(self.file.read_at(table.position[number], table.size[number]))
        at = self._next_number
        if at is None or not 0 <= number - at <= _NEAR_ENOUGH_TO_READ_ON:
            self.seek(table, number)
        packet = self._read_on_to(table, number)
        if packet is None and self._has_sought:  # A parser may split the stream differently after a seek.
            self.reopen()
            packet = self._read_on_to(table, number)
        return packet

    def _read_on_to(self, table: PacketTable, number: int) -> "Packet | None":
        assert self._next_number is not None
        for passed in range(self._next_number, number):
            if not table.flags[passed] & ABSENT:
                self._take()
        packet = self._take()
        if packet is None or not self._is(packet, table, number):
            self._next_number = None
            return None
        self._next_number = number + 1
        return packet

    def seek(self, table: PacketTable, number: int) -> None:
        """Stand at this packet or before it. Demuxers land early or late, so every landing is checked."""
        anchor = _last_placed(table, number)
        for attempt in self._ways_to_seek(table, anchor):
            self._has_sought = True
            try:
                attempt()
            except av.FFmpegError:
                continue
            self._packets = self._demux()
            self._upcoming.clear()
            while (packet := self.peek()) is not None and (packet.pos or 0) <= table.position[anchor]:
                if self._is(packet, table, anchor):
                    self._next_number = anchor
                    log.take_complaints()  # About the half packets where it landed.
                    return
                self._take()
        self.reopen()

    def _ways_to_seek(self, table: PacketTable, number: int) -> Iterator[Callable[[], None]]:
        if table.position[number] == UNKNOWN or table.flags[number] & REPEATED:
            return
        earlier = next((n for n in range(number - 1, 0, -1) if table.flags[n] & ENTRY), 0)
        for target in dict.fromkeys((number, _last_placed(table, earlier))):
            if self.container.seeks_by_byte:
                position = max(table.position[target], 0)
                yield functools.partial(self.opened.seek, position, unsupported_byte_offset=True)
                continue
            for time in dict.fromkeys((table.pts[target], table.dts[target])):
                if time != UNKNOWN:
                    yield functools.partial(self.opened.seek, time, stream=self.stream)

    def _is(self, packet: Packet, table: PacketTable, number: int) -> bool:
        position = UNKNOWN if packet.pos is None else packet.pos
        if packet.size != table.size[number] or position != table.position[number]:
            return False
        return not self.container.has_exact_times or table.pts[number] in (packet.pts, UNKNOWN)

    def _take(self) -> "Packet | None":
        return self._upcoming.popleft() if self._upcoming else next(self._packets, None)

    def _demux(self) -> Iterator[Packet]:
        errors_in_a_row, failure = 0, None
        while errors_in_a_row < _MAX_ERRORS_IN_A_ROW:
            try:
                for packet in self.opened.demux(self.stream):
                    self.file.tick()
                    if packet.size:  # A decoder would take an empty packet for the end.
                        if complaint := log.take_latest(self.container.name) or failure:
                            self._note_error(packet.pos or UNKNOWN, complaint, failure)
                        errors_in_a_row, failure = 0, None
                        yield packet
            except IndexError:  # See `opening.packets`, which would cost a call for each packet.
                break
            except MemoryError:
                raise
            except av.FFmpegError as error:
                errors_in_a_row, failure = errors_in_a_row + 1, error.strerror or "an error"
            else:
                break
        if complaint := log.take_latest(self.container.name) or failure:
            self._note_error(None, complaint, failure)

    def _note_error(self, position: int | None, complaint: str, failure: str | None) -> None:
        diagnosis.require_headroom()
        if failure or self.container.skips_damage_quietly:
            self.errors[position] = complaint


class DirectDemuxer:
    """The direct way's `Demuxer`. It has no position, so cursors can share it.

    FFmpeg's own takes milliseconds to open a long file, and holds a second index in memory.
    """

    def __init__(self, container: Container, header: Header, setup: Setup) -> None:
        self.file, self.setup, self.container, self.header = container.file, setup, container, header
        self.time_base, self.rate = header.time_base, header.rate
        self.reorder_depth = 0  # H.264 need not state it, and FFmpeg drops frames until it has learnt it.

    def fetch(self, table: PacketTable, number: int) -> Packet:
        return packet_of(self.file.read_at(table.position[number], table.size[number]))

    def unused_codec(self, *, may_change: bool) -> av.VideoCodecContext:
        header = self.header
        codec = cast(av.VideoCodecContext, av.CodecContext.create(_DECODERS[header.codec], "r"))
        codec.width, codec.height, codec.options = header.width, header.height, dict(header.colours)
        codec.extradata, codec.reorder_depth = header.extradata or None, self.reorder_depth
        if header.tag:
            codec.codec_tag = header.tag
        return codec

    def strict_decoder(self) -> Decoder:
        return Decoder(self.unused_codec(may_change=False), self.setup, self.file.tick, strict=True)

    def rewind(self) -> None:
        pass

    def close(self) -> None:
        pass


AnyDemuxer: TypeAlias = Demuxer | DirectDemuxer


def _last_placed(table: PacketTable, number: int) -> int:
    """Return a packet that can be recognised after a seek. Some have no position, and some share one."""
    while number and (table.position[number] == UNKNOWN or table.flags[number] & REPEATED):
        number -= 1
    return number
