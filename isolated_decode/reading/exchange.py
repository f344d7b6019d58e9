"""A request's exchange with a worker. Each method sends one message, or two to describe a segment.

A worker never waits for input. It ends the request with `Needs`, and `Exchange._ask` supplies the bytes or
the saved index, and sends the same request again.

A `Describe` may carry the read that will follow it. The worker then goes straight on, and the `ReadFrames`
that the parent makes next is not sent: it only says what the worker's reply is checked against.
"""

import contextlib
import functools
import hashlib
import itertools
import logging
import os
import time
from collections.abc import Callable, Iterator
from typing import Literal, TypeVar

import numpy as np

from isolated_decode_worker.wire import messages
from isolated_decode_worker.wire.ranges import Ranges

from ..common.machine import profiled
from ..common.text import frame_ranges, printable
from ..errors import SourceError, VideoError, WorkerError, explaining, name_source, narrow_blame
from ..options import Options
from ..results import Indices, VideoInfo
from ..scheduling.runtime import Runtime
from ..sources import FIRST_BYTES, Download, MemberSource, Opened, RangedSource, as_source_errors
from ..supervisor import Lease, Sink, Ticket
from . import index_cache
from .request import AudioRequest, Description, OpenVideo

_T = TypeVar("_T")
Stage = Literal["wait", "fetch", "open", "decode"]

log = logging.getLogger("isolated_decode")
_MOST_RANGES_NAMED = 128
_HASHED_AT_A_TIME = 1 << 20
_DECODING = (messages.ReadFrames, messages.ReadAudio)


@contextlib.contextmanager
def exchanging(
    runtime: Runtime, ticket: Ticket, video: OpenVideo, options: Options, first_bytes: float = FIRST_BYTES
) -> Iterator["Exchange"]:
    """Open the source and borrow a worker. Errors from inside the block get the video's label."""
    pool, timeout = runtime.pool_for(options.device), options.timeout or runtime.limits.timeout
    trace, source = Trace(runtime.seconds), video.source
    download, check_wanted = None, functools.partial(pool.check_wanted, ticket)
    if isinstance(source, RangedSource):
        opening = (download := Download(source, timeout, runtime.max_input, check_wanted, first_bytes)).open()
    else:
        opening = source.open()
    try:
        listing_seconds = source.find(timeout, check_wanted) if isinstance(source, MemberSource) else 0
        with profiled("isolated_decode.read"), opening as opened:
            trace.lap("fetch")
            with pool.lease(ticket, timeout, video.slot, runtime.admission.wait_limit(pool)) as lease:
                video.pool, video.slot = pool, lease.slot
                lease.count_fetching(download.seconds if download else listing_seconds)
                lease.wait_for_worker()
                trace.lap("wait")
                yield Exchange(runtime, lease, video, opened, download, trace)
    except Exception as error:
        trace.log(video.label, error)
        if isinstance(error, VideoError):
            name_source(error, video.label, video.sighting)
        raise
    else:
        trace.log(video.label, None)
    finally:
        runtime.tell_ancestors()
        if video.observer:
            video.observer(video.label, trace.stages())


class Exchange:
    def __init__(
        self,
        runtime: Runtime,
        lease: Lease,
        video: OpenVideo,
        opened: Opened,
        download: Download | None,
        trace: "Trace",
    ) -> None:
        self.trace, self._download = trace, download
        self._lease, self.video = lease, video
        self._descriptor, self._window = opened
        self._cache_folder = runtime.index_cache
        self._threads, self._counts = runtime.threads_now(), runtime.counts
        self._identity = b""  # The stream's name in the index cache, once a worker has asked for its index.

    @property
    def is_reading(self) -> bool:
        return self._lease.is_reading

    def describe(self, *, keeps_index: bool = False, read: messages.FirstRead | None = None) -> Description:
        """With `keeps_index`, the parent gets a copy of a costly index, to spare a later worker the work."""
        if (known := self.video.description) is None:
            reply = self._describe(
                messages.Describe(self._handle(self.video.number), True, keeps_index, read)
            )
            known = Description(reply.info, reply.info, reply.margins, reply.lost_frames)
            if self.video.spans:
                known = known.cut(reply.listed or self._list(known, keyframes=False))
            elif reply.listed:
                known = known.listing(reply.listed)
            self.video.description = known
        return known

    def list_frames(self, *, keyframes: bool = False) -> Description:
        """Return the description with its timestamps. A remote video's keyframes cost a request each."""
        known = self.describe()
        if not (known.keyframe_bytes if keyframes else known.timestamp_bytes):
            listed = self._list(known, keyframes=keyframes)
            if len(listed.timestamps) != 8 * len(known):
                raise SourceError("the file has changed since it was opened")
            known = self.video.description = known.listing(listed)
        return known

    def probe(self, *, exact: bool) -> VideoInfo:
        """Like `describe`, but the worker keeps no decoder, since no read will follow."""
        if not self.video.spans:
            return self._describe(messages.Describe(self._handle(None), exact)).info
        try:
            return self.describe().info
        finally:
            self.video.close_in_worker()

    def read_frames(
        self,
        outputs: list[messages.Output],
        sink: Sink,
        *,
        salvage: bool = False,
        more_to_come: bool = False,
        draft: bool = False,
        check: Literal["packets", "decode"] | None = None,
        watch: bool = False,
    ) -> messages.FramesRead:
        video, known, sent = self.video, self.video.described, outputs
        if video.spans:
            sent = [messages.Output(known.into_stream(output.frames), output.picture) for output in outputs]
        handle, count = self._handle(video.number), known.stream_info.num_frames or 0
        request = messages.ReadFrames(handle, count, sent, salvage, more_to_come, draft, check, watch)
        reply = self._ask(request, messages.FramesRead, sink)
        self._counts["careful_reads" if reply.why_careful else "direct_reads"] += 1
        self.trace.why_careful = self.trace.why_careful or reply.why_careful
        return known.out_of_stream(b"".join(o.frames for o in outputs), reply) if video.spans else reply

    def listen(self) -> messages.AudioRead:
        info, whole = self.video.described.stream_info, (None, None, None, None, None)
        request = messages.ReadAudio(
            self._window, *whole, video_stream=info.stream, origin=info.start_time, only_listen=True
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
        known = self.video.description
        origin = None if known is None else known.stream_info.start_time
        request = messages.ReadAudio(self._window, **vars(wanted), origin=origin)
        return self._ask(request, messages.AudioRead, sink, before_retry)

    def _list(self, known: Description, *, keyframes: bool) -> messages.FramesListed:
        handle, count = self._handle(self.video.number), known.stream_info.num_frames or 0
        spans = [span.sendable() for span in self.video.spans] or None
        return self._ask(messages.ListFrames(handle, count, keyframes, spans), messages.FramesListed)

    def _describe(self, request: messages.Describe) -> messages.Described:
        reply = self._ask(request, messages.Described)
        if reply.reading is not None:
            self.trace.move_to_decoding(after=reply.seconds)
        if reply.saved_index:
            self.video.saved_index = {self._window.key: reply.saved_index}
            if self._cache_folder and self._identity:
                index_cache.store(self._cache_folder, self._identity, reply.saved_index)
        return reply

    def _handle(self, number: int | None) -> messages.VideoHandle:
        has_index = self._cache_folder is not None or self._window.key in self.video.saved_index
        return messages.VideoHandle(self._window, self.video.stream, number, self._threads, has_index)

    def _ask(
        self,
        request: messages.Request,
        expected: type[_T],
        sink: Sink | None = None,
        before_retry: Callable[[], None] | None = None,
    ) -> _T:
        misses = itertools.count()
        while True:
            try:
                reply = self._lease.ask(request, self._descriptor, sink, before_retry)
            except VideoError as error:
                self._explain(error, request)
                raise
            finally:
                self.trace.lap("decode" if isinstance(request, _DECODING) else "open")
            if not isinstance(reply, messages.Needs):
                break
            if reply.index:
                request = messages.with_index(request, self._saved_index())
            else:
                self._fetch(Ranges.frombytes(reply.ranges), next(misses))
                request = messages.with_window(request, self._window)
            if before_retry:
                before_retry()
        assert isinstance(reply, expected)
        return reply

    def _explain(self, error: VideoError, request: messages.Request) -> None:
        asked = []
        if isinstance(error, WorkerError) and not isinstance(request, messages.ReadAudio):
            asked = self.trace.frames() or self._lease.noted_frames()
            explain(error, asked)
        if self.video.spans and (asked or isinstance(request, _DECODING)):  # Other segments may be fine.
            narrow_blame(error)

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

    def _saved_index(self) -> bytes:
        video, key = self.video, self._window.key
        if key not in video.saved_index and self._cache_folder:
            identity = video.source.identity((self._descriptor, self._window))
            self._identity = identity and f"{video.stream} ".encode() + identity
            if identity and (index := index_cache.load(self._cache_folder, self._identity)):
                video.saved_index = {key: index}
        return video.saved_index.get(key, b"")


class Trace:
    """Where one request's time goes: into the client's `Stats`, and into a line of the log."""

    def __init__(self, totals: dict[str, float]) -> None:
        self.views: list[tuple[Indices, int | None]] = []  # The frames and the seed of each.
        self.why_careful: str | None = None
        self._totals = totals
        self._laps: list[tuple[Stage, float]] = []
        self._last = time.perf_counter()

    def lap(self, stage: Stage) -> None:
        """Count the time since the last lap towards this stage."""
        now = time.perf_counter()
        self._totals[stage] += now - self._last
        self._laps.append((stage, now - self._last))
        self._last = now

    def move_to_decoding(self, after: float) -> None:
        """The latest lap was opening for only so many seconds, and the start of a read from then on."""
        stage, seconds = self._laps.pop()
        rest = seconds - min(max(after, 0), seconds)
        self._totals[stage] -= rest
        self._laps.append((stage, seconds - rest))
        self._last -= rest

    def stages(self) -> dict[str, float]:
        stages = dict.fromkeys(self._totals, 0.0)
        for stage, seconds in self._laps:
            stages[stage] += seconds
        return stages

    def frames(self) -> list[int]:
        return np.unique(np.concatenate([frames for frames, _ in self.views])).tolist() if self.views else []

    def log(self, label: str, error: BaseException | None) -> None:
        if not log.isEnabledFor(logging.DEBUG):
            return
        stages = self.stages()
        parts = [named(frames)] if (frames := self.frames()) else []
        if seeds := [str(seed) for _, seed in self.views if seed is not None]:
            parts.append(f"seed {', '.join(seeds)}")
        if self.why_careful:
            parts.append(f"the careful way, since {self.why_careful}")
        parts.append(", ".join(f"{stage} {1000 * seconds:.1f} ms" for stage, seconds in stages.items()))
        log.debug("%s: %s; %s", printable(label), "; ".join(parts), type(error).__name__ if error else "ok")


def explain(error: VideoError, frames: list[int]) -> None:
    """Say which frames a lost worker was decoding, so that the read can be tried again."""
    if frames and isinstance(error, WorkerError):
        explaining(error, f"it was asked for {named(frames)}").indices = frames


def named(frames: list[int]) -> str:
    return f"frame{'s' * (len(frames) > 1)} {frame_ranges(frames, _MOST_RANGES_NAMED)}"
