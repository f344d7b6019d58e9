"""Where a request begins. docs/architecture.md follows it from here to the pixels and back."""

import contextlib
import functools
import multiprocessing.context
import os
from collections.abc import Callable, Coroutine, Generator, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, Literal, Self, TypeVar, Unpack, get_args

from . import devices
from . import frames as frames_argument
from .common import arguments
from .errors import VideoError, bare
from .frames import Frames, SeededView, View, seeded, seeded_views
from .limits import Limits
from .options import ArrayKind, OptionKeywords, Options
from .reader import VideoReader, select
from .reading import prefetch
from .reading.audio import read_audio
from .reading.clips import read_clips
from .reading.exchange import exchanging
from .reading.request import AudioRequest, OpenVideo, Prepared, ReadRequest, prepare, take, try_to_take
from .results import Audio, Clip, Stats, VideoInfo
from .scheduling.runtime import ClientCore, Settings
from .scheduling.threads import failed
from .sources import FIRST_BYTES_TO_PROBE, PrivateOptions, SourceLike, StorageOptions
from .supervisor import IsCancelled, Ticket, never

_T = TypeVar("_T")
_VideoJob = Callable[[OpenVideo, IsCancelled], _T]
Sandbox = Literal["auto", "required", "off"]
_MOST_THREADS = 1024
_MAP_ITEMS_PER_WORKER = 2


class Client:
    """Owns up to `workers` processes, started on demand. Safe across threads and `fork`.

    By default, `workers` times `threads` stays within the CPUs that this process may use. `retries` is the
    number of further tries, each on a fresh worker, after a `WorkerError`. With `sandbox="auto"` workers get
    all that the system offers, and there is one warning without seccomp or the memory limit; "required"
    raises instead. A GPU worker always needs Landlock, unless the sandbox is "off". `index_cache`, or else
    ISOLATED_DECODE_INDEX_CACHE, names a folder that keeps costly frame indexes for other processes and later
    runs. `storage_options` are passed to fsspec. With `reuse_gpu_decoders=True`, videos share hardware
    decoders. That is quicker, but a damaged video may then show an earlier one's pixels.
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
        reuse_gpu_decoders: bool = False,
    ) -> None:
        if not isinstance(limits, Limits):
            raise TypeError(f"limits must be a Limits, not {type(limits).__name__}")
        arguments.choice("sandbox", sandbox, get_args(Sandbox))
        if not (storage_options is None or isinstance(storage_options, PrivateOptions)):
            storage_options = PrivateOptions(arguments.keywords("storage_options", storage_options))
        settings = Settings(
            None if workers is None else arguments.count("workers", workers, most=_MOST_THREADS),
            None if threads is None else arguments.count("threads", threads, most=_MOST_THREADS),
            limits,
            sandbox,
            arguments.count("retries", retries, least=0),
            None if index_cache is None else arguments.folder("index_cache", index_cache),
            storage_options,
            arguments.flag("reuse_gpu_decoders", reuse_gpu_decoders),
        )
        self._core = ClientCore(settings)

    def read(self, source: SourceLike, frames: Frames = None, **options: Unpack[OptionKeywords]) -> Clip:
        """Return these frames of a video, or all of them.

        `source` is a path, a URL, bytes, a binary file object, a `ByteRange` or a `Segment`. `frames` is an
        int, a slice, a sequence of ints, a selection such as `Uniform(8)`, or a function from a `VideoReader`
        to frame numbers.

        Options:
            size: The short side, (height, width), a `Fit`, a `Cover`, or a function of the `VideoInfo`.
            crop: (height, width) for the centre, a `RandomCrop`, a `CropAt`, a `RandomResizedCrop`, or a
                function. It is measured in the frame as `size` would make it.
            flip: The chance, from 0 (the default) to 1, of a flip from left to right.
            correct: "all", or any of "hdr", "aspect" and "interlacing". By default frames are as stored.
            interpolation: "bilinear" (the default), "bicubic", "area", "lanczos" or "nearest".
            pixel_format: "rgb24" (the default), "bgr24", "gray", "rgb48", or "gray16" for depth as stored.
            layout: "THWC" (the default), "TCHW" or "CTHW".
            audio: A `WithAudio`, to get the frames' sound as `clip.audio`.
            seed: An int that fixes the random draws of the frames, the crop and the flip.
            output: "numpy" (the default) or "torch".
            device: "cpu" (the default), "cuda" or "cuda:N".
            on_damage: "raise" (the default), "mask" to get damaged frames flagged in `clip.damaged`, or
                "nearest" to get the nearest intact ones in their place.
            stream: The video stream's index in the container. The default is the main one.
            timeout: Seconds for this call, in place of the client's limit.
            draft: True gives the same H.264 and HEVC frames sooner, with slightly different pixels.

        Raises:
            SourceError: The bytes could not be read. `SourceNotFoundError` is one kind.
            InvalidVideoError, UnsupportedVideoError: It is no video, or this build cannot decode it.
            DamagedVideoError: Some of the frames are corrupt or lost.
            FrameOutOfRangeError, FrameTooSmallError: The video lacks such a frame, or room for the crop.
            NoAudioError: `audio` was given, and the video has no sound.
            LimitExceededError: The request is over one of the client's `Limits`.
            WorkerError: The worker crashed, timed out or ran out of memory. It has been replaced.
            OverloadedError: Too many requests are waiting for a worker.
            SetupError: This machine cannot run a worker, or decode on that device.
            TypeError, ValueError: An argument is wrong.

        All but the last three lines are kinds of `VideoError`, and concern this source alone.
        """
        try:
            return self._read(self._prepare_one(source, frames, Options.checked(options)), never)[0]
        except VideoError as error:
            raise bare(error) from error.__cause__

    def read_views(
        self, source: SourceLike, views: Iterable[View], **options: Unpack[OptionKeywords]
    ) -> list[Clip]:
        """Return a clip for each `View`. What several of them need is decoded only once.

        The options and errors are those of `read`. A view's own options take the place of these, and each
        view makes its own random draws.
        """
        shared = Options.checked(options)
        try:
            return self._read(prepare(self._core, source, seeded_views(views, shared), shared), never)
        except VideoError as error:
            raise bare(error) from error.__cause__

    def submit(
        self, source: SourceLike, frames: Frames = None, **options: Unpack[OptionKeywords]
    ) -> Future[Clip]:
        """Like `read`, in the background. Cancelling the future frees the worker, even mid-decode.

        A wrong argument is raised at once. Any other error of `read` comes from the future.
        """
        checked = Options.checked(options)
        return self._submit(
            self._read_job(frames, checked), try_to_take(self._core, source, checked), checked
        )

    def aread(
        self, source: SourceLike, frames: Frames = None, **options: Unpack[OptionKeywords]
    ) -> Coroutine[Any, Any, Clip]:
        """Like `read`, for asyncio. Cancelling the task frees the worker.

        A wrong argument is raised at once. Any other error of `read` is raised when the result is awaited.
        """
        # Not `async def`: a buffer must be copied by the time this call returns.
        checked = Options.checked(options)
        return self._await(
            self._read_job(frames, checked),
            try_to_take(self._core, source, checked, may_block=False),
            checked,
        )

    def map(
        self, sources: Iterable[SourceLike], frames: Frames = None, **options: Unpack[OptionKeywords]
    ) -> Iterator[Clip | VideoError]:
        """Yield a Clip, or the VideoError, for each source: lazily, in order, and a few ahead.

        `frames` and the options are those of `read`. Errors that do not concern one source are raised.
        """
        if isinstance(sources, str | bytes | bytearray):
            raise TypeError("map takes an iterable of sources, not one source")
        runtime, checked_options = self._core.open_runtime(), Options.checked(options)
        shared = frames_argument.checked(frames)
        requests = (self._prepare_one(source, shared, checked_options) for source in sources)
        ahead = _MAP_ITEMS_PER_WORKER * runtime.workers
        return _only_clips(prefetch.in_order(runtime, requests, functools.partial(select, self._core), ahead))

    def open(self, source: SourceLike, **options: Unpack[OptionKeywords]) -> VideoReader:
        """Return a reader for many reads of one video.

        The source and the options are those of `read`, and the options apply to all the reader's reads:
        `size`, `crop`, `flip`, `correct`, `interpolation`, `pixel_format`, `layout`, `audio`, `seed`,
        `output`, `device`, `on_damage`, `stream`, `timeout` and `draft`.

        Raises:
            SourceError: The bytes could not be read.
            InvalidVideoError, UnsupportedVideoError: It is no video, or this build cannot decode it.
            FrameOutOfRangeError: The source is a `Segment` that lies outside its video.
            LimitExceededError, WorkerError, OverloadedError, SetupError: As for `read`.

        Damage is raised only by the reads that meet it.
        """
        checked = Options.checked(options)
        return VideoReader(self._core, take(self._core, source, checked), checked)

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
        `stream` and `timeout` are as for `read`, and the errors are those of `open`.
        """
        options = Options.checked({"stream": stream, "timeout": timeout})
        return self._probe(options, bool(exact), take(self._core, source, options))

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
        video = try_to_take(self._core, source, options, may_block=False)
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
        """Return the samples in [start, end), in seconds from the first video frame. Gaps are silence.

        `sample_rate` and `channels` resample and mix, and default to the track's own. `stream` is the audio
        stream's index in the container. `output` and `timeout` are as for `read`.

        Raises `NoAudioError` if there is no sound, `DamagedVideoError` if that range is corrupt or lost, and
        otherwise what `open` does.
        """
        request = AudioRequest.checked(start, end, sample_rate, channels, stream)
        options = Options.checked({"output": output, "timeout": timeout})
        return read_audio(
            self._core.runtime(), request, options, take(self._core, source, options, for_audio=True)
        )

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
        video = try_to_take(self._core, source, options, for_audio=True, may_block=False)
        return self._await(
            functools.partial(read_audio, self._core.runtime(), request, options), video, options
        )

    def start(self, *, device: str = "cpu") -> Self:
        """Start all workers now and wait until they are ready, so that no request has to."""
        self._core.open_runtime().pool_for(devices.checked(device)).start()
        return self

    def stats(self, *, children: bool = False) -> Stats:
        """Return what this client has done in this process, and where the time went.

        With `children`, the counts and the seconds include those of its copies in this process's descendants,
        such as DataLoader workers, whether or not they still run.
        """
        return self._core.runtime().stats(children=children)

    def close(self) -> None:
        """End the workers now. Unfinished futures are cancelled."""
        self._core.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        # A child's copy keeps the core's name, under which it reports its stats.
        state = {"_core": self._core} if multiprocessing.context.get_spawning_popen() else None
        return functools.partial(type(self), **self._core.settings._asdict()), (), state

    def __repr__(self) -> str:
        hidden = {**Settings._field_defaults, "storage_options": self._core.settings.storage_options}
        settings = self._core.settings._asdict().items()
        shown = (f"{name}={value!r}" for name, value in settings if value is not hidden.get(name, ...))
        return f"Client({', '.join(shown)})"

    def _prepare_one(self, source: SourceLike, frames: Frames, options: Options) -> Prepared:
        return prepare(self._core, source, _one_view(frames, options), options)

    def _read(self, request: Prepared, is_cancelled: IsCancelled) -> list[Clip]:
        return read_clips(self._core.open_runtime(), select(self._core, request, is_cancelled), is_cancelled)

    def _read_job(self, frames: Frames, options: Options) -> _VideoJob[Clip]:
        views = _one_view(frames, options)
        return lambda video, is_cancelled: self._read(ReadRequest(video, views, options), is_cancelled)[0]

    def _probe(
        self, options: Options, exact: bool, video: OpenVideo, is_cancelled: IsCancelled = never
    ) -> VideoInfo:
        runtime, ticket = self._core.runtime(), Ticket(is_cancelled)
        with ticket, exchanging(runtime, ticket, video, options, FIRST_BYTES_TO_PROBE) as exchange:
            return exchange.probe(exact=exact)

    def _submit(self, job: _VideoJob[_T], video: OpenVideo | VideoError, options: Options) -> Future[_T]:
        if isinstance(video, VideoError):
            return failed(bare(video))
        runtime = self._core.runtime()
        pool = runtime.pool_for(options.device)
        return runtime.admission.submit(functools.partial(job, video), pool, video.source)

    async def _await(self, job: _VideoJob[_T], video: OpenVideo | VideoError, options: Options) -> _T:
        import asyncio  # Already loaded by whoever awaits this, and slow to import for everyone else.

        return await asyncio.wrap_future(self._submit(job, video, options))


def _one_view(frames: Frames, options: Options) -> list[SeededView]:
    return [seeded(frames_argument.checked(frames), options, options.seed)]


def _only_clips(results: Generator[list[Clip] | VideoError, None, None]) -> Iterator[Clip | VideoError]:
    def only_clip(result: list[Clip] | VideoError) -> Clip | VideoError:
        return result if isinstance(result, VideoError) else result[0]

    with contextlib.closing(results):
        yield from map(only_clip, results)  # A loop's variable would keep a clip alive.
