"""The public door. A request goes from here through `video`, `clips` and `supervisor` to a worker."""

import functools
from collections.abc import Callable, Coroutine, Iterable, Iterator
from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any, Literal, Self, Unpack, get_args

from .common import arguments
from .common.interruptions import raise_if_interruption
from .errors import VideoError, bare
from .limits import Limits
from .options import OptionKeywords, Options, Output
from .reader import VideoReader
from .reading import frames as frames_argument
from .reading import recycling
from .reading.audio import AudioRequest
from .reading.clips import read_clip
from .reading.destination import Allocate
from .reading.frames import Frames
from .reading.video import Video
from .results import Audio, Clip, Stats, VideoInfo
from .scheduling import prefetch
from .scheduling.background import IsCancelled
from .scheduling.runtime import Service, Settings
from .sources import SourceLike, to_source

Sandbox = Literal["auto", "required", "off"]
_MOST_THREADS = 1024
_MAP_ITEMS_PER_WORKER = 2

# See `internal.screening`.
Screen = Callable[[SourceLike, str, bool], None]
source_screen: ContextVar[Screen | None] = ContextVar("screen", default=None)


class Client:
    """Owns up to `workers` processes, started on demand. Safe across threads and `fork`.

    By default, `workers` times `threads` stays within the CPUs that this process may use. `retries` is the
    number of further tries, each on a fresh worker, after a `WorkerError`. With `sandbox="auto"` workers get
    all that the system offers, and there is one warning without seccomp or the memory limit; "required"
    raises instead.
    """

    def __init__(
        self,
        workers: int | None = None,
        *,
        threads: int | None = None,
        limits: Limits = Limits(),  # noqa: B008  It is immutable.
        sandbox: Sandbox = "auto",
        retries: int = 0,
    ) -> None:
        if not isinstance(limits, Limits):
            raise TypeError(f"limits must be a Limits, not {type(limits).__name__}")
        arguments.choice("sandbox", sandbox, get_args(Sandbox))
        settings = Settings(
            workers=None if workers is None else arguments.count("workers", workers, most=_MOST_THREADS),
            threads=None if threads is None else arguments.count("threads", threads, most=_MOST_THREADS),
            limits=limits,
            sandbox=sandbox,
            retries=arguments.count("retries", retries, least=0),
        )
        self._service = Service(settings)

    def read(self, source: SourceLike, frames: Frames = None, **options: Unpack[OptionKeywords]) -> Clip:
        """Return these frames of a video, or all of them."""
        try:
            return self._job(source, frames, Options.checked(options))(lambda: False, lambda size: None)
        except VideoError as error:
            raise bare(error) from error.__cause__

    def submit(
        self, source: SourceLike, frames: Frames = None, **options: Unpack[OptionKeywords]
    ) -> Future[Clip]:
        """Like `read`, in the background. Cancelling the future frees the worker, even mid-decode."""
        return self._submit(self._job(source, frames, Options.checked(options)))

    def aread(
        self, source: SourceLike, frames: Frames = None, **options: Unpack[OptionKeywords]
    ) -> Coroutine[Any, Any, Clip]:
        """Like `read`, for asyncio. Cancelling the task frees the worker."""
        # Not `async def`: a buffer must be copied by the time this call returns.
        return self._await(self._job(source, frames, Options.checked(options)))

    def map(
        self, sources: Iterable[SourceLike], frames: Frames = None, **options: Unpack[OptionKeywords]
    ) -> Iterator[Clip | VideoError]:
        """Yield a Clip, or the VideoError, for each source: lazily, in order, and a few ahead."""
        if isinstance(sources, str | bytes | bytearray):
            raise TypeError("map takes an iterable of sources, not one source")
        self._service.check_open()
        checked_options, runtime = Options.checked(options), self._service.runtime
        shared = frames_argument.checked(frames)
        jobs = (self._job(source, shared, checked_options) for source in sources)
        ahead = _MAP_ITEMS_PER_WORKER * runtime.pool.size
        return prefetch.in_order(jobs, runtime.background, runtime.prefetch_budget, ahead)

    def open(self, source: SourceLike, **options: Unpack[OptionKeywords]) -> VideoReader:
        """Return a reader for many reads of one video. The options apply to all of them."""
        return VideoReader(self._video(source, Options.checked(options)))

    def probe(self, source: SourceLike, *, stream: int | None = None, exact: bool = True) -> VideoInfo:
        """Describe a video. An exact frame count may cost a pass over the file.

        `exact=False` reads the header and one frame; what it cannot know is the header's claim, or None.
        """
        video = self._video(source, Options.checked({"stream": stream}))
        return video.run(lambda session: session.probe(exact=bool(exact)))

    def read_audio(
        self,
        source: SourceLike,
        *,
        start: float | None = None,
        end: float | None = None,
        sample_rate: int | None = None,
        channels: int | None = None,
        stream: int | None = None,
        output: Output = "numpy",
    ) -> Audio:
        """Return the samples in [start, end), in seconds from the first video frame. Gaps are silence."""
        request = AudioRequest.checked(start, end, sample_rate, channels)
        options = Options.checked({"stream": stream, "output": output})
        return self._video(source, options, for_audio=True).run(request.read)

    def stats(self) -> Stats:
        return self._service.runtime.stats()

    def close(self) -> None:
        """End the workers now. Unfinished futures are cancelled."""
        self._service.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(type(self), **vars(self._service.settings)), ()

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in vars(self._service.settings).items())
        return f"Client({settings})"

    def _video(self, source: SourceLike, options: Options, *, for_audio: bool = False) -> Video:
        self._service.check_open()
        taken = to_source(source, self._service.runtime.max_input)
        if screen := source_screen.get():
            screen(source, taken.label, options.stream is None and not for_audio)
        return Video(self._service, taken, options)

    def _job(
        self, source: SourceLike, frames: Frames, options: Options, allocate: Allocate = recycling.empty
    ) -> prefetch.Job:
        """Do now what belongs on the calling thread, and return the rest of a read."""
        wanted = frames_argument.with_draw_made(frames_argument.checked(frames))
        try:
            return _Read(self._video(source, options), wanted, allocate)
        except VideoError as error:
            raise_if_interruption(error)
            return functools.partial(_fail, error)

    def _submit(self, job: prefetch.Job) -> Future[Clip]:
        return self._service.runtime.background.submit(
            lambda is_cancelled: job(is_cancelled, lambda size: None)
        )

    async def _await(self, job: prefetch.Job) -> Clip:
        import asyncio  # Already loaded by whoever awaits this, and slow to import for everyone else.

        return await asyncio.wrap_future(self._submit(job))


class _Read:
    """A read of a video that nobody keeps open."""

    def __init__(self, video: Video, frames: frames_argument.Checked, allocate: Allocate) -> None:
        self._video = video
        self._frames = frames
        self._allocate = allocate

    def __call__(self, is_cancelled: IsCancelled, reserve: prefetch.Reserve) -> Clip:
        video = self._video
        video.is_cancelled = is_cancelled
        try:
            # The user's code runs once, and while no worker is held: it may well read frames itself.
            reader = VideoReader(video) if frames_argument.is_users_selection(self._frames) else None
            self._frames = plain = frames_argument.made_plain(self._frames, reader, video.source.label)
            return video.run(
                lambda session: read_clip(
                    session, plain, more_to_come=False, reserve=reserve, allocate=self._allocate
                )
            )
        except Exception:
            video.release_decoder()
            raise


def _fail(error: VideoError, *_: object) -> Clip:
    raise error
