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
from .request import AudioRequest
from .video import Video

_T = TypeVar("_T")
_LONGEST_USUAL_GOP = 300


@contextlib.contextmanager
def exchanging(runtime: Runtime, ticket: Ticket, video: Video, options: Options) -> Iterator["Exchange"]:
    """Open the source and borrow a worker. Errors from inside the block get the source's label."""
    pool, timeout = runtime.pool_for(options.device), options.timeout or runtime.limits.timeout
    try:
        with video.source.open() as opened, pool.lease(ticket, timeout, video.slot) as (lease, slot):
            video.pool, video.slot = pool, slot
            yield Exchange(lease, video, opened, runtime.threads_now())
    except VideoError as error:
        name_source(error, video.source.label)
        raise


class Exchange:
    def __init__(self, lease: Lease, video: Video, opened: Opened, threads: int) -> None:
        self._lease, self._video = lease, video
        self._descriptor, self._window = opened
        self._threads, self._reads_on = threads, True

    def expect(self, frames: list[int]) -> None:
        """Say which frames will be read, so that opening the video does no work that they do not need."""
        self._reads_on = any(0 < frame < _LONGEST_USUAL_GOP for frame in frames)
        if not any(frames):
            self._threads = 1

    def describe(self) -> None:
        if not (video := self._video).is_described:
            reply = self._ask(messages.Describe(self._handle(), exact=True), messages.Described)
            video.saved_index = {self._window.key: reply.saved_index}
            video.info, video.lost_frames, video.is_described = reply.info, reply.lost_frames, True

    def list_frames(self) -> None:
        if not (video := self._video).is_listed:
            reply = self._ask(messages.ListFrames(self._handle(), len(video)), messages.FramesListed)
            video.timestamps, video.keyframes = (
                np.frombuffer(reply.timestamps),
                np.frombuffer(reply.keyframes, np.int64),
            )
            video.is_listed = True

    def probe(self, *, exact: bool) -> VideoInfo:
        """Like `describe`, but the worker keeps no decoder, since no read will follow."""
        handle = messages.VideoHandle(self._window, self._video.stream)
        return self._ask(messages.Describe(handle, exact), messages.Described).info

    def read_frames(
        self, outputs: list[messages.Output], sink: Sink, *, salvage: bool, more_to_come: bool
    ) -> messages.FramesRead:
        request = messages.ReadFrames(self._handle(), len(self._video), outputs, salvage, more_to_come)
        return self._ask(request, messages.FramesRead, sink)

    def check_frames(self, *, decode: bool) -> messages.FramesChecked:
        return self._ask(
            messages.CheckFrames(self._handle(), len(self._video), decode), messages.FramesChecked
        )

    def list_streams(self) -> messages.StreamsListed:
        return self._ask(messages.ListStreams(self._window), messages.StreamsListed)

    def read_audio(
        self, wanted: AudioRequest, sink: Sink, before_retry: Callable[[], None]
    ) -> messages.AudioRead:
        request = messages.ReadAudio(self._window, self._video.stream, **vars(wanted))
        return self._ask(request, messages.AudioRead, sink, before_retry)

    def _handle(self) -> messages.VideoHandle:
        video = self._video
        has_index = video.saved_index.get(self._window.key) is not None
        return messages.VideoHandle(
            self._window, video.stream, video.number, self._reads_on, self._threads, has_index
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
        return messages.SavedIndex(self._video.saved_index.get(self._window.key))
