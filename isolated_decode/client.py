"""Where a request begins. docs/architecture.md follows it from here to the pixels and back."""

import contextlib
import functools
import os
import uuid
import weakref
from collections.abc import Callable, Coroutine, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any, Literal, Self, TypeVar, Unpack, get_args

from . import devices
from . import frames as frames_argument
from .common import arguments
from .common.interruptions import raise_if_interruption
from .errors import VideoError, bare
from .frames import Frames
from .limits import Limits
from .options import ArrayKind, OptionKeywords, Options
from .reader import VideoReader
from .reading import prefetch
from .reading.audio import read_audio
from .reading.clips import read_clips
from .reading.exchange import exchanging
from .reading.prefetch import Prepared
from .reading.request import Allocate, AudioRequest, ReadRequest
from .reading.video import Video
from .results import Audio, Clip, Stats, VideoInfo
from .scheduling.runtime import Runtime
from .scheduling.threads import failed
from .sources import FIRST_BYTES_TO_PROBE, SourceLike, StorageOptions, to_source, unwrapped
from .supervisor import IsCancelled, Ticket, lifecycle, never
from .views import SeededView, View, seeded, seeded_views

_T = TypeVar("_T")
_VideoJob = Callable[[Video, IsCancelled], _T]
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
    all that the system offers, and there is one warning without seccomp, the memory limit or, for a GPU,
    Landlock; "required" raises instead. `index_cache`, or else ISOLATED_DECODE_INDEX_CACHE, names a folder
    that keeps costly frame indexes for other processes and later runs. `storage_options` are passed to
    fsspec. With `reuse_gpu_decoders=False`, no two videos share a hardware decoder.
    """

    def __init__(
        self,
        workers: int | None = None,
        *,
        threads: int | None = None,
        limits: Limits = Limits(),  # noqa: B008  It is immutable.
        sandbox: Sandbox = "auto",
        retries: int = 0,
        index_cache: str | os.PathLike[str] | None = None,
        storage_options: StorageOptions | None = None,
        reuse_gpu_decoders: bool = True,
    ) -> None:
        if not isinstance(limits, Limits):
            raise TypeError(f"limits must be a Limits, not {type(limits).__name__}")
        arguments.choice("sandbox", sandbox, get_args(Sandbox))
        self._settings: dict[str, Any] = {
            "workers": None if workers is None else arguments.count("workers", workers, most=_MOST_THREADS),
            "threads": None if threads is None else arguments.count("threads", threads, most=_MOST_THREADS),
            "limits": limits,
            "sandbox": sandbox,
            "retries": arguments.count("retries", retries, least=0),
        }
        if index_cache is not None:
            self._settings["index_cache"] = arguments.folder("index_cache", index_cache)
        if storage_options is not None:
            self._settings["storage_options"] = arguments.keywords("storage_options", storage_options)
        if not arguments.flag("reuse_gpu_decoders", reuse_gpu_decoders):
            self._settings["reuse_gpu_decoders"] = False
        self._is_closed = False
        self._latest_runtime: Runtime | None = None
        self._name = uuid.uuid4().hex
        _by_name[self._name] = self

    def read(self, source: SourceLike, frames: Frames = None, **options: Unpack[OptionKeywords]) -> Clip:
        """Return these frames of a video, or all of them."""
        try:
            return self._read(self._prepare_one(source, frames, Options.checked(options)), never)[0]
        except VideoError as error:
            raise bare(error) from error.__cause__

    def read_views(
        self, source: SourceLike, views: Iterable[View], **options: Unpack[OptionKeywords]
    ) -> list[Clip]:
        """Return a clip for each view. What several of them need is decoded only once."""
        shared = Options.checked(options)
        try:
            return self._read(self._prepare(source, seeded_views(views, shared), shared), never)
        except VideoError as error:
            raise bare(error) from error.__cause__

    def submit(
        self, source: SourceLike, frames: Frames = None, **options: Unpack[OptionKeywords]
    ) -> Future[Clip]:
        """Like `read`, in the background. Cancelling the future frees the worker, even mid-decode."""
        checked = Options.checked(options)
        return self._submit(self._read_job(frames, checked), self._taken(source, checked), checked)

    def aread(
        self, source: SourceLike, frames: Frames = None, **options: Unpack[OptionKeywords]
    ) -> Coroutine[Any, Any, Clip]:
        """Like `read`, for asyncio. Cancelling the task frees the worker."""
        # Not `async def`: a buffer must be copied by the time this call returns.
        checked = Options.checked(options)
        return self._await(
            self._read_job(frames, checked), self._taken(source, checked, may_block=False), checked
        )

    def map(
        self, sources: Iterable[SourceLike], frames: Frames = None, **options: Unpack[OptionKeywords]
    ) -> Iterator[Clip | VideoError]:
        """Yield a Clip, or the VideoError, for each source: lazily, in order, and a few ahead."""
        if isinstance(sources, str | bytes | bytearray):
            raise TypeError("map takes an iterable of sources, not one source")
        runtime, checked_options = self._open_runtime(), Options.checked(options)
        shared = frames_argument.checked(frames)
        requests = (self._prepare_one(source, shared, checked_options) for source in sources)
        return _only_clips(
            prefetch.in_order(runtime, requests, self._select, _MAP_ITEMS_PER_WORKER * runtime.workers)
        )

    def open(self, source: SourceLike, **options: Unpack[OptionKeywords]) -> VideoReader:
        """Return a reader for many reads of one video. The options apply to all of them."""
        checked = Options.checked(options)
        return VideoReader(self, self._video(source, checked), checked)

    def probe(
        self,
        source: SourceLike,
        *,
        stream: int | None = None,
        exact: bool = True,
        timeout: float | None = None,
    ) -> VideoInfo:
        """Describe a video. An exact frame count may cost a pass over the file.

        `exact=False` reads the header and one frame; what it cannot know is the header's claim, or None.
        """
        options = Options.checked({"stream": stream, "timeout": timeout})
        return self._probe(options, bool(exact), self._video(source, options))

    def aprobe(
        self,
        source: SourceLike,
        *,
        stream: int | None = None,
        exact: bool = True,
        timeout: float | None = None,
    ) -> Coroutine[Any, Any, VideoInfo]:
        """Like `probe`, for asyncio."""
        options = Options.checked({"stream": stream, "timeout": timeout})
        video = self._taken(source, options, may_block=False)
        return self._await(functools.partial(self._probe, options, bool(exact)), video, options)

    def read_audio(
        self,
        source: SourceLike,
        *,
        start: float | None = None,
        end: float | None = None,
        sample_rate: int | None = None,
        channels: int | None = None,
        stream: int | None = None,
        output: ArrayKind = "numpy",
        timeout: float | None = None,
    ) -> Audio:
        """Return the samples in [start, end), in seconds from the first video frame. Gaps are silence."""
        request = AudioRequest.checked(start, end, sample_rate, channels, stream)
        options = Options.checked({"output": output, "timeout": timeout})
        return read_audio(self._runtime(), request, options, self._video(source, options, for_audio=True))

    def aread_audio(
        self,
        source: SourceLike,
        *,
        start: float | None = None,
        end: float | None = None,
        sample_rate: int | None = None,
        channels: int | None = None,
        stream: int | None = None,
        output: ArrayKind = "numpy",
        timeout: float | None = None,
    ) -> Coroutine[Any, Any, Audio]:
        """Like `read_audio`, for asyncio."""
        request = AudioRequest.checked(start, end, sample_rate, channels, stream)
        options = Options.checked({"output": output, "timeout": timeout})
        video = self._taken(source, options, for_audio=True, may_block=False)
        return self._await(functools.partial(read_audio, self._runtime(), request, options), video, options)

    def start(self, *, device: str = "cpu") -> Self:
        """Start all workers now and wait until they are ready, so that no request has to."""
        self._open_runtime().pool_for(devices.checked(device)).start()
        return self

    def stats(self) -> Stats:
        return self._runtime().stats()

    def close(self) -> None:
        """End the workers now. Unfinished futures are cancelled."""
        self._is_closed = True
        self._runtime().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(type(self), **self._settings), ()

    def __repr__(self) -> str:
        shown = {name: value for name, value in self._settings.items() if name != "storage_options"}
        settings = ", ".join(f"{name}={value!r}" for name, value in shown.items())
        return f"Client({settings})"

    def _runtime(self) -> Runtime:
        """Return this process's. Its workers end when the client and all its readers have gone."""
        if self._latest_runtime is None or self._latest_runtime.pid != os.getpid():
            with lifecycle.no_fork:
                if self._latest_runtime is None or self._latest_runtime.pid != os.getpid():
                    self._latest_runtime = Runtime(**self._settings)
                    weakref.finalize(self, self._latest_runtime.close).atexit = False
        return self._latest_runtime

    def _open_runtime(self) -> Runtime:
        if self._is_closed:
            raise ValueError("the client is closed")
        return self._runtime()

    def _finder(self) -> Callable[[], "Client"]:
        """Return what a reader pickles, so that readers that shared workers still do afterwards."""
        return functools.partial(_find_or_create, self._name, self._settings)

    def _video(
        self, source: SourceLike, options: Options, *, for_audio: bool = False, may_block: bool = True
    ) -> Video:
        """Take the source. Like the checks and the draws before it, that belongs on the calling thread."""
        runtime, (whole, spans) = self._open_runtime(), unwrapped(source)
        taken = to_source(whole, runtime.storage, may_block=may_block)
        video = Video(taken, options.stream, spans)
        if screen := source_screen.get():
            screen(source, video.label, options.stream is None and not for_audio)
        return video

    def _taken(self, source: SourceLike, options: Options, **manner: bool) -> Video | VideoError:
        """Like `_video`, for a request whose errors are raised later."""
        try:
            return self._video(source, options, **manner)
        except VideoError as error:
            raise_if_interruption(error)
            return error

    def _prepare_one(self, source: SourceLike, frames: Frames, options: Options) -> Prepared:
        return self._prepare(source, _one_view(frames, options), options)

    def _prepare(
        self, source: SourceLike, views: list[SeededView], options: Options, allocate: Allocate | None = None
    ) -> Prepared:
        video = self._taken(source, options)
        return video if isinstance(video, VideoError) else ReadRequest(video, views, options, allocate)

    def _select(self, request: Prepared, is_cancelled: IsCancelled) -> ReadRequest:
        """Run a user's own selections while no worker is held, since they may well read frames themselves."""
        if isinstance(request, VideoError):
            raise request
        video, views = request.video, request.views.copy()
        readers = []  # Each lets go of the video in the worker when it goes.
        try:
            for number, (frames, options, seed) in enumerate(views):
                if frames_argument.is_users_selection(frames):
                    readers.append(VideoReader(self, video, options, is_cancelled))
                    plain = frames_argument.made_plain(frames, seed, readers[-1], video.label)
                    views[number] = SeededView(plain, options, seed)
        except Exception:
            video.close_in_worker()
            raise
        return request._replace(views=views) if readers else request

    def _read(self, request: Prepared, is_cancelled: IsCancelled) -> list[Clip]:
        return read_clips(self._open_runtime(), self._select(request, is_cancelled), is_cancelled)

    def _read_job(self, frames: Frames, options: Options) -> _VideoJob[Clip]:
        views = _one_view(frames, options)
        return lambda video, is_cancelled: self._read(ReadRequest(video, views, options), is_cancelled)[0]

    def _probe(
        self, options: Options, exact: bool, video: Video, is_cancelled: IsCancelled = never
    ) -> VideoInfo:
        runtime, ticket = self._runtime(), Ticket(is_cancelled)
        with ticket, exchanging(runtime, ticket, video, options, FIRST_BYTES_TO_PROBE) as exchange:
            return exchange.probe(exact=exact)

    def _submit(self, job: _VideoJob[_T], video: Video | VideoError, options: Options) -> Future[_T]:
        if isinstance(video, VideoError):
            return failed(bare(video))
        runtime = self._runtime()
        pool = runtime.pool_for(options.device)
        return runtime.admission.submit(functools.partial(job, video), pool, fetches=video.fetches)

    async def _await(self, job: _VideoJob[_T], video: Video | VideoError, options: Options) -> _T:
        import asyncio  # Already loaded by whoever awaits this, and slow to import for everyone else.

        return await asyncio.wrap_future(self._submit(job, video, options))


def _one_view(frames: Frames, options: Options) -> list[SeededView]:
    return [seeded(frames_argument.checked(frames), options, options.seed)]


def _only_clips(results: Generator[list[Clip] | VideoError, None, None]) -> Iterator[Clip | VideoError]:
    def only_clip(result: list[Clip] | VideoError) -> Clip | VideoError:
        return result if isinstance(result, VideoError) else result[0]

    with contextlib.closing(results):
        yield from map(only_clip, results)  # A loop's variable would keep a clip alive.


_by_name: "weakref.WeakValueDictionary[str, Client]" = weakref.WeakValueDictionary()


def _find_or_create(name: str, settings: dict[str, Any]) -> Client:
    if (client := _by_name.get(name)) is None or client._is_closed:
        client = _by_name[name] = Client(**settings)
        client._name = name
    return client
