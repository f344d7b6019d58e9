"""Answers requests, and keeps the videos and decoder positions that later ones may want."""

import contextlib
from array import array
from collections.abc import Callable, Iterator
from typing import NamedTuple

from . import audio
from .cache import Recent
from .decode.cursor import Cursor
from .decode.stream import IndexedStream, describe_header, open_stream
from .demux import container
from .demux.streams import list_streams
from .ffmpeg import log
from .ffmpeg.input import Input
from .ffmpeg.nvdec import Gpu
from .output.outbox import Outbox
from .output.scaler import Scaler
from .refusal import Refusal
from .wire import messages
from .wire.messages import MAX_SAVED_INDEX_BYTES, Reply, Request, Setup

_MAX_VIDEOS, _MAX_INDEXED_PACKETS = 128, 200_000
_MAX_CURSORS, _MAX_CURSOR_PIXELS = 8, 4 * 1920 * 1080


class _IndexWanted(Exception):
    pass


class _Position(NamedTuple):
    """Where a reader is in the bytes that have this key."""

    key: str
    video: IndexedStream
    cursor: Cursor


class Library:
    def __init__(self, setup: Setup, tick: Callable[[], None]) -> None:
        log.start_collecting()
        self._setup = setup
        self._tick = tick
        self._scaler = Scaler()
        self.gpu: Gpu | None = None
        self._videos: Recent[tuple[str, int | None], IndexedStream] = Recent(
            _MAX_VIDEOS, _MAX_INDEXED_PACKETS
        )
        self._cursors: Recent[int, _Position] = Recent(_MAX_CURSORS, _MAX_CURSOR_PIXELS)

    def answer(self, request: Request, descriptor: int, outbox: Outbox) -> Reply:
        try:
            match request:
                case messages.Describe(exact=False):
                    return self._describe_header(request.video, descriptor)
                case messages.Describe():
                    return self._describe(request.video, descriptor)
                case messages.ListFrames():
                    index = self._video(request.video, descriptor).index
                    keyframes = array("q", index.keyframes())
                    return messages.FramesListed(index.timestamps.tobytes(), keyframes.tobytes())
                case messages.ReadFrames():
                    return self._read_frames(request, descriptor, outbox)
                case messages.CheckFrames():
                    with self._cursor(request.video, request.num_frames, descriptor) as (video, cursor):
                        self._scaler.check(frame for _, frame in video.check(cursor, decode=request.decode))
                    is_by_gpu = request.decode and bool(cursor.gpu) and not video.index.is_measured
                    return messages.FramesChecked(video.damage.ranges(), video.damage.cause, is_by_gpu)
                case messages.ListStreams():
                    return list_streams(Input(request.source, descriptor, self._tick), self._setup)
                case messages.ReadAudio():
                    return self._read_audio(request, descriptor, outbox)
                case messages.CloseReader():
                    self._close_cursor(request.reader)
                    return messages.ReaderClosed()
        except _IndexWanted:
            return messages.NeedsIndex()

    def _describe_header(self, wanted: messages.VideoHandle, descriptor: int) -> Reply:
        info = describe_header(Input(wanted.source, descriptor, self._tick), wanted.stream, self._setup)
        return messages.Described(info, False, None)

    def _describe(self, wanted: messages.VideoHandle, descriptor: int) -> Reply:
        video = self._video(wanted, descriptor)
        saved = video.index.save() if video.is_worth_saving and wanted.reader is not None else None
        if saved is not None and len(saved) > MAX_SAVED_INDEX_BYTES:
            saved = None
        return messages.Described(video.info, video.index.lost_frames, saved)

    def _read_frames(self, request: messages.ReadFrames, descriptor: int, outbox: Outbox) -> Reply:
        frames, more = array("q", request.frames), request.more_to_come
        items = {frame: item for item, frame in enumerate(frames)}
        with self._cursor(request.video, request.num_frames, descriptor, keep=more) as (video, cursor):
            for number, frame in video.read(cursor, frames, salvage=request.salvage, stay_ready=more):
                self._scaler.send(frame, items[number], request.picture, outbox)
            outbox.flush()  # The parent can copy while the decoder is torn down.
        timestamps = array("d", map(video.index.timestamps.__getitem__, frames))
        damaged = video.damage.ranges(frames[0], frames[-1]) if frames else b""
        return messages.FramesRead(timestamps.tobytes(), damaged, video.damage.cause, cursor.fallback_reason)

    def _read_audio(self, request: messages.ReadAudio, descriptor: int, outbox: Outbox) -> Reply:
        source = Input(request.source, descriptor, self._tick)
        with container.open_container(source, self._setup) as opened:
            container.audio_stream(opened, request.stream)  # Refuse before the work of indexing.
            has_video = (video := container.best_video_stream(opened)) is not None and video.codec_context
        video_start = None
        if has_video:
            wanted = messages.VideoHandle(request.source)
            video_start = self._video(wanted, descriptor).index.start_time
        return audio.read(source, request, video_start, self._setup, outbox)

    @contextlib.contextmanager
    def _cursor(
        self, wanted: messages.VideoHandle, num_frames: int, descriptor: int, *, keep: bool = False
    ) -> Iterator[tuple[IndexedStream, Cursor]]:
        video, reader = self._video(wanted, descriptor), wanted.reader
        assert reader is not None
        if len(video.index) != num_frames:
            raise Refusal("source", "the file has changed since it was opened")
        kept = self._cursors.pop(reader)
        cursor = kept.cursor if kept else video.cursor(self.gpu)
        cursor.threads = wanted.threads
        self._keep_cursor(reader, _Position(wanted.source.key, video, cursor))
        try:
            yield video, cursor
        except Refusal:
            keep = False
            raise
        finally:
            if not keep:
                self._close_cursor(reader)

    def _video(self, wanted: messages.VideoHandle, descriptor: int) -> IndexedStream:
        key = wanted.source.key, wanted.stream
        video = self._videos.pop(key)
        if wanted.reader is not None and (kept := self._cursors.get(wanted.reader)):
            if kept.key == wanted.source.key:
                video = kept.video
            else:  # The file may have changed, so the old index must not be stored under its new key.
                self._close_cursor(wanted.reader)
        video = video or self._open(wanted, descriptor)
        video.file.descriptor = descriptor
        self._videos.put(key, video, len(video.index.packets))
        return video

    def _open(self, wanted: messages.VideoHandle, descriptor: int) -> IndexedStream:
        if wanted.has_saved_index and wanted.saved_index is None:
            raise _IndexWanted
        video, cursor = open_stream(
            Input(wanted.source, descriptor, self._tick),
            wanted.stream,
            self._setup,
            self.gpu,
            threads=wanted.threads,
            reads_on=wanted.reads_on,
            saved_index=wanted.saved_index,
        )
        if wanted.reader is None:
            cursor.close()
        else:
            self._keep_cursor(wanted.reader, _Position(wanted.source.key, video, cursor))
        return video

    def _keep_cursor(self, reader: int, position: _Position) -> None:
        info = position.video.info
        for evicted in self._cursors.put(reader, position, info.width * info.height):
            evicted.cursor.close()

    def _close_cursor(self, reader: int) -> None:
        if kept := self._cursors.pop(reader):
            kept.cursor.close()
