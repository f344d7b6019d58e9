"""A request's exchange with a worker. Each method sends one message, or two to describe a segment."""

import contextlib
import functools
import hashlib
import itertools
import os
from collections.abc import Callable, Iterator
from typing import TypeVar

from isolated_decode_worker.wire import messages
from isolated_decode_worker.wire.ranges import Ranges

from ..errors import VideoError, name_source, narrow_blame
from ..options import Options
from ..results import VideoInfo
from ..scheduling.runtime import Runtime
from ..sources import FIRST_BYTES, Download, Opened, RangedSource, as_source_errors
from ..supervisor import Lease, Sink, Ticket
from . import index_cache, segments
from .request import AudioRequest
from .trace import Trace
from .video import Video

_T = TypeVar("_T")
_LONGEST_USUAL_GOP = 300
_HASHED_AT_A_TIME = 1 << 20
_DECODING = (messages.ReadFrames, messages.CheckFrames, messages.ReadAudio)


@contextlib.contextmanager
def exchanging(
    runtime: Runtime, ticket: Ticket, video: Video, options: Options, first_bytes: float = FIRST_BYTES
) -> Iterator["Exchange"]:
    """Open the source and borrow a worker. Errors from inside the block get the video's label."""
    pool, timeout = runtime.pool_for(options.device), options.timeout or runtime.limits.timeout
    trace, source = Trace(runtime.seconds), video.source
    download = None
    if isinstance(source, RangedSource):
        check_wanted = functools.partial(pool.check_wanted, ticket)
        opening = (download := Download(source, timeout, runtime.max_input, check_wanted, first_bytes)).open()
    else:
        opening = source.open()
    try:
        with opening as opened:
            trace.lap("fetch")
            with pool.lease(ticket, timeout, video.slot, runtime.admission.patience(pool)) as lease:
                video.pool, video.slot = pool, lease.slot
                if download:
                    lease.count_fetching(download.seconds)
                lease.wait_for_worker()
                trace.lap("wait")
                yield Exchange(runtime, lease, video, opened, download, trace)
    except Exception as error:
        trace.log(video.label, error)
        if isinstance(error, VideoError):
            name_source(error, video.label)
        raise
    trace.log(video.label, None)


class Exchange:
    def __init__(
        self,
        runtime: Runtime,
        lease: Lease,
        video: Video,
        opened: Opened,
        download: Download | None,
        trace: Trace,
    ) -> None:
        self.trace, self._download = trace, download
        self._lease, self.video = lease, video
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
        if not (video := self.video).is_described:
            reply = self._describe(messages.Describe(self._handle(video.number), True, keeps_index))
            video.info = video.stream_info = reply.info
            video.lost_frames, video.margins = reply.lost_frames, reply.margins
            if video.spans:
                segments.narrow(video, self._list(list(segments.reach(video))))
            video.is_described = True

    def list_frames(self) -> None:
        if not (video := self.video).is_listed:
            reply = self._list(None)
            video.listing = reply.timestamps, reply.keyframes

    def probe(self, *, exact: bool) -> VideoInfo:
        """Like `describe`, but the worker keeps no decoder, since no read will follow."""
        if not self.video.spans:
            return self._describe(messages.Describe(self._handle(None), exact)).info
        try:
            self.describe()
        finally:
            self.video.close_in_worker()
        return self.video.info

    def read_frames(
        self,
        outputs: list[messages.Output],
        sink: Sink,
        *,
        salvage: bool,
        more_to_come: bool,
        draft: bool = False,
    ) -> messages.FramesRead:
        video, sent = self.video, outputs
        if video.spans:
            sent = [messages.Output(segments.into_stream(video, o.frames), o.picture) for o in outputs]
        handle, count = self._handle(video.number), video.stream_info.num_frames or 0
        request = messages.ReadFrames(handle, count, sent, salvage, more_to_come, draft)
        reply = self._ask(request, messages.FramesRead, sink)
        return segments.out_of_stream(video, [o.frames for o in outputs], reply) if video.spans else reply

    def check_frames(
        self, outputs: list[messages.Output], sink: Sink, *, decode: bool, watch: bool
    ) -> messages.FramesChecked:
        request = messages.CheckFrames(
            self._handle(self.video.number), len(self.video), decode, outputs, watch
        )
        return self._ask(request, messages.FramesChecked, sink)

    def listen(self) -> messages.AudioRead:
        info = self.video.stream_info
        request = messages.ReadAudio(
            self._window,
            None,
            None,
            None,
            None,
            None,
            video_stream=info.stream,
            origin=info.start_time,
            only_listen=True,
        )
        return self._ask(request, messages.AudioRead)

    def sha256(self) -> str:
        """Return the digest of the source's bytes, which must all be present. It asks no worker."""
        digest, end = hashlib.sha256(), self._window.offset + self._window.size
        with as_source_errors():
            for at in range(self._window.offset, end, _HASHED_AT_A_TIME):
                digest.update(os.pread(self._descriptor, min(_HASHED_AT_A_TIME, end - at), at))
        return digest.hexdigest()

    def list_streams(self) -> messages.StreamsListed:
        return self._ask(messages.ListStreams(self._window), messages.StreamsListed)

    def read_audio(
        self, wanted: AudioRequest, sink: Sink, before_retry: Callable[[], None]
    ) -> messages.AudioRead:
        """Times count from the stream's first frame, even in a segment."""
        origin = self.video.stream_info.start_time if self.video.is_described else None
        request = messages.ReadAudio(self._window, **vars(wanted), origin=origin)
        return self._ask(request, messages.AudioRead, sink, before_retry)

    def _list(self, between: list[float] | None) -> messages.FramesListed:
        handle, count = self._handle(self.video.number), self.video.stream_info.num_frames or 0
        return self._ask(messages.ListFrames(handle, count, between), messages.FramesListed)

    def _describe(self, request: messages.Describe) -> messages.Described:
        reply = self._ask(request, messages.Described)
        if reply.saved_index:
            self.video.saved_index = {self._window.key: reply.saved_index}
            if self._cache_folder and self._identity:
                index_cache.store(self._cache_folder, self._identity, reply.saved_index)
        return reply

    def _handle(self, number: int | None) -> messages.VideoHandle:
        has_index = self._cache_folder is not None or self._window.key in self.video.saved_index
        return messages.VideoHandle(
            self._window,
            self.video.stream,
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
        for misses in itertools.count():
            try:
                reply = self._lease.ask(request, self._descriptor, self._answer, sink, before_retry)
            except VideoError as error:
                if self.video.spans and isinstance(request, _DECODING):  # Other segments may be fine.
                    narrow_blame(error)
                raise
            finally:
                self.trace.lap("decode" if isinstance(request, _DECODING) else "open")
            if not isinstance(reply, messages.NeedsRanges):
                break
            self._fetch(Ranges.frombytes(reply.ranges), misses)
            request = messages.with_window(request, self._window)
            if before_retry:
                before_retry()
        assert isinstance(reply, expected)
        return reply

    def _fetch(self, ranges: Ranges, misses: int) -> None:
        assert self._download
        with self._lease.stepping_aside() as seconds:
            try:
                _, self._window = self._download.fetch(ranges, misses, seconds)
            finally:
                self.trace.lap("fetch")
        self.trace.lap("wait")
        if self._lease.slot is not self.video.slot:
            self.video.close_in_worker()
            self.video.slot = self._lease.slot

    def _answer(self, question: messages.Question) -> messages.Answer:
        video, key = self.video, self._window.key
        if key not in video.saved_index and self._cache_folder:
            identity = video.source.identity((self._descriptor, self._window))
            self._identity = identity and f"{video.stream} ".encode() + identity
            if identity and (index := index_cache.load(self._cache_folder, self._identity)):
                video.saved_index = {key: index}
        return messages.SavedIndex(video.saved_index.get(key))
