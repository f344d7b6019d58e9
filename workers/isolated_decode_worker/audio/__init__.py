"""Decodes a range of an audio stream onto the video's clock.

`pieces` decodes the stream and notices lost data. `joins` moves each of several recordings to its picture,
and `clock` decides which timestamps to believe. `assembler` lays the pieces out in time through `mixing`, and
refuses a range that a loss reaches into. `seeking` skips to a range that lies far in. `video_start` finds
where the video's clock begins. `listener` looks for silence. `direct` is a short cut for FLAC.
"""

import contextlib
import itertools
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import av

from ..containers import opening
from ..containers.base import AudioPacket, Container
from ..containers.formats import container_of
from ..ffmpeg import log
from ..ffmpeg.input import Input
from ..index.frame_index import FrameIndex
from ..output.outbox import Outbox
from ..refusal import Refusal
from ..wire.messages import AudioRead, ReadAudio, Setup
from . import direct, joins
from .assembler import Assembler, samples_of
from .clock import Clock
from .listener import Listener
from .mixing import layout_of
from .pieces import Piece, PieceReader
from .seeking import Seeker
from .video_start import video_start

_SKIP_TO_A_JOIN_BEYOND_SECONDS, _BEFORE_A_RANGE_SECONDS = 30.0, 1.0
_CHAINED = "it is several videos in a row, whose sound cannot be timed; read each by itself"


@dataclass
class Notes:
    """What one read of a stream has found out, and the next one need not."""

    video_start: float | None = None
    is_unchained: bool = False
    splices: list[joins.Splice] | None = None
    frame_positions: "array[int]" = field(default_factory=lambda: array("q"))


class _StartAgain(Exception):
    pass


def read(
    file: Input,
    request: ReadAudio,
    notes: Notes,
    index_of: Callable[[int | None], FrameIndex],
    setup: Setup,
    outbox: Outbox,
) -> AudioRead:
    """Send interleaved float samples. Those never sent are silence."""
    if reply := direct.read(file, request, outbox):
        return reply
    may_seek = True
    while True:
        with opening.open_container(file, setup) as opened:
            container = container_of(opened.format.name, file)
            if (size := container.size_without_tags()) < file.size:
                file.size = size
                continue
            try:
                return _Read(opened, container, request, notes, index_of, setup).send(
                    outbox, may_seek=may_seek
                )
            except _StartAgain:
                may_seek = False


class _Read:
    def __init__(
        self,
        opened: av.container.InputContainer,
        container: Container,
        request: ReadAudio,
        notes: Notes,
        index_of: Callable[[int | None], FrameIndex],
        setup: Setup,
    ) -> None:
        self._opened, self._file, self._request, self._notes = opened, container.file, request, notes
        self._container, self._index_of, self._setup = container, index_of, setup
        self._stream, video = opening.sound_and_picture(opened, request.stream, request.video_stream)
        self._video = video if video is not None and video.codec_context else None
        # The best stream goes by None, under which the worker may have its index already.
        is_best = video is None or (
            request.video_stream is None and video is opening.best_video_stream(opened)
        )
        self._video_number = None if is_best or video is None else video.index
        opening.ignore_other_streams(opened, self._stream)
        self._reader = PieceReader(opened, self._stream, container, setup)
        self._may_be_joined = (
            self._video is not None and not request.only_listen and container.may_be_joined(self._video)
        )

    def send(self, outbox: Outbox, *, may_seek: bool) -> AudioRead:
        if self._video is not None and not self._notes.is_unchained:
            if self._container.is_chained(None):
                raise Refusal("unsupported", _CHAINED)
            self._notes.is_unchained = True
        request, reader, first_frame_time = self._request, self._reader, self._first_frame_time()
        # A capture's clock can start again without a step in the sound's, and a clip's video has its index.
        if request.follows_joins or (request.origin is not None and self._container.seeks_by_byte):
            self._find_splices()
        splices = self._notes.splices or []
        pieces = joins.spliced(reader.pieces(), splices) if splices else reader.pieces()
        if (first := next(pieces, None)) is None:
            raise Refusal("invalid", "no sample of its audio stream can be decoded")
        if first_frame_time is not None and self._is_shifted_by_codec_delay(first_frame_time):
            first_frame_time = reader.origin
        clock = Clock(
            pieces, reader.origin, reader.tick, self._look_for_joins, has_picture=self._may_be_joined
        )
        clock.settle(first)
        reader.origin = clock.origin
        offset = 0.0 if first_frame_time is None else clock.origin - first_frame_time
        rate, layout = (
            request.sample_rate or first.frame.sample_rate,
            layout_of(first.frame, request.channels),
        )
        start, end = samples_of(request, rate, offset)
        if start < end and self._container.is_audio_shifted(
            self._stream, first.position or 0, self._packets_again
        ):
            cause = "its length contradicts its header, so no sample's time is known"
            raise Refusal("damaged", f"its audio is damaged ({cause})")
        listener = Listener(layout, rate) if request.only_listen else None
        assembler = Assembler(
            layout, rate, start, end, listener or outbox, clock, keep_level=request.keep_level, offset=offset
        )
        try:
            if may_seek and (sought := self._seek(first, start / rate, splices)):
                clock.continue_with(sought)
            self._assemble(clock, assembler)
        except joins.HasJoins:
            return AudioRead(rate, layout.nb_channels, 0.0, assembler.length, has_joins=True)
        sound = listener.sounds(offset + start / rate) if listener else b""
        return AudioRead(rate, layout.nb_channels, offset + start / rate, assembler.length, sound)

    def _assemble(self, clock: Clock, assembler: Assembler) -> None:
        for piece in clock:
            assembler.add(piece)
            if assembler.is_complete:
                if self._may_be_tail(piece, clock):
                    self._look_for_joins()
                break
        else:
            assembler.finish(self._reader.stated_end_if_cut())
        assembler.flush()

    def _packets_again(self) -> Iterator[AudioPacket]:
        with opening.open_container(self._file, self._setup) as opened, contextlib.suppress(av.FFmpegError):
            opening.ignore_other_streams(opened, stream := opened.streams[self._stream.index])
            yield from (packet for packet in opening.packets(opened, stream) if packet.size)
        log.take_complaints()  # The read itself will meet their causes.

    def _first_frame_time(self) -> float | None:
        if self._request.origin is not None:
            return self._request.origin
        if self._notes.video_start is None and self._video is not None:
            number = self._video_number
            self._notes.video_start = video_start(
                self._file, number, self._setup, lambda: self._index_of(number).start_time
            )
            log.take_complaints()  # They are about the video.
        return self._notes.video_start

    def _is_shifted_by_codec_delay(self, first_frame_time: float) -> bool:
        codec, first_time = self._stream.codec_context, self._reader.origin
        if not self._container.may_double_codec_delay or codec.codec.canonical_name != "opus":
            return False
        return (
            abs(first_time) < 0.001
            and abs(first_time - first_frame_time + codec.delay / codec.sample_rate) < 0.001
        )

    def _find_splices(self) -> None:
        if self._may_be_joined and self._notes.splices is None:
            try:
                index = self._index_of(self._video_number)
            except Refusal as refusal:  # The sound of a broken video can still be read.
                if refusal.failure.kind not in ("invalid", "unsupported", "damaged"):
                    raise
                self._notes.splices = []
            else:
                if self._container.is_chained(index.packets):
                    raise Refusal("unsupported", _CHAINED)
                self._notes.splices = joins.splices(index, self._packets_again())
            log.take_complaints()

    def _look_for_joins(self) -> None:
        if self._notes.splices is None:
            self._find_splices()
            if self._notes.splices:
                raise joins.HasJoins

    def _may_be_tail(self, last: Piece, clock: Clock) -> bool:
        if not self._may_be_joined or self._notes.splices is not None or last.time is None:
            return False
        assert self._video is not None
        return joins.may_be_tail(self._opened, self._stream, self._video, last.time, clock.ahead)

    def _seek(self, first: Piece, seconds: float, splices: list[joins.Splice]) -> Iterator[Piece] | None:
        """Return the pieces from a little before this time on, or None to read on from the start."""
        reader, time = self._reader, self._reader.origin + seconds - _BEFORE_A_RANGE_SECONDS
        if splices and not self._container.seeks_by_byte:
            return None  # An index of several recordings lists the same times several times.
        if passed := list(itertools.takewhile(lambda splice: splice.cut < time, splices)):
            if seconds <= _SKIP_TO_A_JOIN_BEYOND_SECONDS:
                return None
            return joins.spliced(reader.pieces(reader.packets_from(position=passed[-1].position)), splices)
        seeker = Seeker(reader, first, self._notes.frame_positions)
        if not seeker.is_worthwhile(seconds):
            return None
        if self._container.tables_come_first:  # Its index would lead into any of several recordings.
            self._look_for_joins()
        if (sought := seeker.pieces_from(seconds)) is None:
            raise _StartAgain
        return joins.spliced(sought, splices) if splices else sought
