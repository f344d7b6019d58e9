"""A video as the parent knows it: a source, and what workers have said about it."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from isolated_decode_worker.wire import messages

from ..errors import naming
from ..options import Options
from ..results import AudioInfo, VideoInfo
from ..scheduling.background import IsCancelled
from ..scheduling.runtime import Service
from ..sources import Opened, Source
from ..supervisor import Affinity, Lease, Pool
from ..supervisor.lease import RowsSink

_T = TypeVar("_T")
_reader_numbers = itertools.count()
_LONGEST_USUAL_GOP = 300


class Video:
    """It holds no worker and no descriptor, so it outlives crashes and forks."""

    def __init__(self, service: Service, source: Source, options: Options) -> None:
        self.service = service
        self.source = source
        self.options = options
        self.is_cancelled: IsCancelled = lambda: False
        self.reader_number = next(_reader_numbers)
        self.info: VideoInfo | None = None
        self.lost_frames = False
        self.tables: tuple[NDArray[np.float64], NDArray[np.int64]] | None = None
        # By the key of the bytes that it describes. It is opaque here: only workers parse it.
        self.saved_index: dict[str, bytes | None] = {}
        self._pool: Pool | None = None
        self._affinity = Affinity()

    @property
    def loss(self) -> str | None:
        """Why the frames found, however sound, are not all of the video's."""
        if not self.lost_frames:
            return None
        return "the file is cut off" if self.info and self.info.truncated else "frames are lost from the file"

    def run(self, task: Callable[["Session"], _T], timeout: float | None = None) -> _T:
        """Run a task on one worker under one deadline. It is run again for each retry."""
        self.service.check_open()
        settings = self.service.settings
        with naming(self.source.label), self.source.open() as opened:
            pool = self._pool = self.service.runtime.pool_for(self.options.device)
            return pool.run(
                lambda lease: task(Session(self, opened, lease)),
                timeout=timeout or self.options.timeout or settings.limits.timeout,
                retries=settings.retries,
                affinity=self._affinity,
                is_cancelled=self.is_cancelled,
            )

    def release_decoder(self) -> None:
        if self._pool:
            self._pool.close_reader(self.reader_number, self._affinity)

    def __reduce__(self) -> tuple[Any, ...]:
        return (
            Video,
            (self.service, self.source, self.options),
            {"info": self.info, "lost_frames": self.lost_frames},
        )


class Session:
    """A video together with a worker. It asks for each fact once, when it is first needed."""

    def __init__(self, video: Video, opened: Opened, lease: Lease) -> None:
        self.video = video
        self.options = video.options
        self.runtime = video.service.runtime
        self._descriptor, self._window = opened
        self._lease = lease
        self._threads = self.runtime.threads_now()
        self._reads_on = True

    def expect(self, frames: list[int]) -> None:
        """Say which frames will be read, so that opening the video does no work that they do not need."""
        self._reads_on = any(0 < frame < _LONGEST_USUAL_GOP for frame in frames)
        if not any(frames):
            self._threads = 1

    def __len__(self) -> int:
        return self.info.num_frames or 0

    @property
    def info(self) -> VideoInfo:
        if self.video.info is None:
            reply = self._ask(lambda video: messages.Describe(video, exact=True), messages.Described)
            self.video.lost_frames = reply.lost_frames
            self.video.saved_index = {self._window.key: reply.saved_index}
            self.video.info = _public(reply.info)
        return self.video.info

    @property
    def timestamps(self) -> NDArray[np.float64]:
        return self.tables()[0]

    @property
    def keyframes(self) -> NDArray[np.int64]:
        return self.tables()[1]

    def tables(self) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        if self.video.tables is None:
            count = len(self)
            reply = self._ask(lambda video: messages.ListFrames(video, count), messages.FramesListed)
            self.video.tables = np.frombuffer(reply.timestamps), np.frombuffer(reply.keyframes, np.int64)
        return self.video.tables

    def probe(self, *, exact: bool) -> VideoInfo:
        """Like `info`, but the worker keeps no decoder, since no read will follow."""
        request = messages.Describe(messages.VideoHandle(self._window, self.options.stream), exact)
        return _public(self._ask(lambda _: request, messages.Described).info)

    def read_frames(
        self,
        frames: NDArray[np.int64],
        picture: messages.PictureFormat,
        sink: RowsSink,
        *,
        more_to_come: bool,
    ) -> messages.FramesRead:
        count, salvage = len(self), self.options.on_damage == "mask"
        return self._ask(
            lambda video: messages.ReadFrames(video, count, frames.tobytes(), picture, salvage, more_to_come),
            messages.FramesRead,
            sink,
        )

    def check_frames(self, *, decode: bool) -> messages.FramesChecked:
        count = len(self)
        return self._ask(lambda video: messages.CheckFrames(video, count, decode), messages.FramesChecked)

    def list_streams(self) -> messages.StreamsListed:
        return self._ask(lambda _: messages.ListStreams(self._window), messages.StreamsListed)

    def read_audio(self, sink: RowsSink, **wanted: Any) -> messages.AudioRead:
        request = messages.ReadAudio(self._window, self.options.stream, **wanted)
        return self._ask(lambda _: request, messages.AudioRead, sink)

    def _ask(
        self,
        request_for: Callable[[messages.VideoHandle], messages.Request],
        expected: type[_T],
        sink: RowsSink | None = None,
    ) -> _T:
        saved = self.video.saved_index.get(self._window.key)
        video = messages.VideoHandle(
            self._window,
            self.options.stream,
            self.video.reader_number,
            self._reads_on,
            self._threads,
            has_saved_index=saved is not None,
        )
        reply = self._lease.ask(request_for(video), [self._descriptor], sink)
        if isinstance(reply, messages.NeedsIndex):
            reply = self._lease.ask(
                request_for(dataclasses.replace(video, saved_index=saved)), [self._descriptor], sink
            )
        assert isinstance(reply, expected)
        return reply


def _public(info: messages.Info) -> VideoInfo:
    fields = _fields(info)
    fields["audio"] = info.audio and AudioInfo(**_fields(info.audio))
    return VideoInfo(**fields)


def _fields(message: Any) -> dict[str, Any]:
    return {name: getattr(message, name) for name in message.__slots__}
