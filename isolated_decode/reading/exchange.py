"""A request's exchange with a worker. Each method that asks the worker is at most one round trip."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from isolated_decode_worker.wire import messages

from ..errors import VideoError, name_source
from ..options import Options
from ..results import VideoInfo
from ..scheduling.runtime import Runtime
from ..sources import Opened
from ..supervisor import Lease, Sink, Ticket
from . import index_cache
from .request import AudioRequest
from .video import Video

_T = TypeVar("_T")
_LONGEST_USUAL_GOP = 300


@contextlib.contextmanager
def exchanging(runtime: Runtime, ticket: Ticket, video: Video, options: Options) -> Iterator["Exchange"]:
    """Open the source and borrow a worker. Errors from inside the block get the source's label."""
    pool, timeout = runtime.pool_for(options.device), options.timeout or runtime.limits.timeout
    try:
        with video.source.open() as opened, pool.lease(ticket, timeout, video.slot) as lease:
            video.pool, video.slot = pool, lease.slot
            yield Exchange(runtime, lease, video, opened)
    except VideoError as error:
        name_source(error, video.source.label)
        raise


class Exchange:
    def __init__(self, runtime: Runtime, lease: Lease, video: Video, opened: Opened) -> None:
        self._lease, self._video, self._opened = lease, video, opened
        self._descriptor, self._window = opened
        self._cache_folder = runtime.index_cache
        self._threads, self._reads_on = runtime.threads_now(), True
        self._first_frame: int | None = None
        self._identity = b""  # The stream's name in the index cache, once a worker has asked for its index.

    def expect(self, frames: list[int], *, draft: bool) -> None:
        """Say which frames will be read, so that opening the video does no work that they do not need."""
        self._reads_on = any(0 < frame < _LONGEST_USUAL_GOP for frame in frames)
        if not draft:  # A draft cannot go on from the exact first picture that opening would decode.
            self._first_frame = min((frame for frame in frames if frame >= 0), default=None)
        if not any(frames):
            self._threads = 1

    def describe(self, *, keeps_index: bool = False) -> None:
        """With `keeps_index`, the parent gets a copy of a costly index, to spare a later worker the work."""
        if not (video := self._video).is_described:
            reply = self._describe(messages.Describe(self._handle(video.number), True, keeps_index))
            video.info, video.lost_frames, video.is_described = reply.info, reply.lost_frames, True

    def list_frames(self) -> None:
        if not (video := self._video).is_listed:
            reply = self._ask(
                messages.ListFrames(self._handle(self._video.number), len(video)), messages.FramesListed
            )
            video.timestamps, video.keyframes = (
                np.frombuffer(reply.timestamps),
                np.frombuffer(reply.keyframes, np.int64),
            )
            video.is_listed = True

    def probe(self, *, exact: bool) -> VideoInfo:
        """Like `describe`, but the worker keeps no decoder, since no read will follow."""
        return self._describe(messages.Describe(self._handle(None), exact)).info

    def read_frames(
        self,
        outputs: list[messages.Output],
        sink: Sink,
        *,
        salvage: bool,
        more_to_come: bool,
        draft: bool = False,
    ) -> messages.FramesRead:
        request = messages.ReadFrames(
            self._handle(self._video.number), len(self._video), outputs, salvage, more_to_come, draft
        )
        return self._ask(request, messages.FramesRead, sink)

    def check_frames(self, *, decode: bool) -> messages.FramesChecked:
        return self._ask(
            messages.CheckFrames(self._handle(self._video.number), len(self._video), decode),
            messages.FramesChecked,
        )

    def list_streams(self) -> messages.StreamsListed:
        return self._ask(messages.ListStreams(self._window), messages.StreamsListed)

    def read_audio(
        self, wanted: AudioRequest, sink: Sink, before_retry: Callable[[], None]
    ) -> messages.AudioRead:
        request = messages.ReadAudio(self._window, self._video.stream, **vars(wanted))
        return self._ask(request, messages.AudioRead, sink, before_retry)

    def _describe(self, request: messages.Describe) -> messages.Described:
        reply = self._ask(request, messages.Described)
        if reply.saved_index:
            self._video.saved_index = {self._window.key: reply.saved_index}
            if self._cache_folder and self._identity:
                index_cache.store(self._cache_folder, self._identity, reply.saved_index)
        return reply

    def _handle(self, number: int | None) -> messages.VideoHandle:
        has_index = self._cache_folder is not None or self._window.key in self._video.saved_index
        return messages.VideoHandle(
            self._window,
            self._video.stream,
            number,
            self._reads_on,
            self._threads,
            has_index,
            self._first_frame,
        )

    def _ask(
        self,
        request: messages.Request,
        expected: type[_T],
        sink: Sink | None = None,
        before_retry: Callable[[], None] | None = None,
    ) -> _T:
        reply = self._lease.ask(request, self._descriptor, self._answer, sink, before_retry)
        assert isinstance(reply, expected)
        return reply

    def _answer(self, question: messages.Question) -> messages.Answer:
        video, key = self._video, self._window.key
        if key not in video.saved_index and self._cache_folder:
            self._identity = f"{video.stream} ".encode() + video.source.identity(self._opened)
            if index := index_cache.load(self._cache_folder, self._identity):
                video.saved_index = {key: index}
        return messages.SavedIndex(video.saved_index.get(key))
