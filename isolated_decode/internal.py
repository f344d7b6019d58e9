"""The tools' private door into the core: what they need beyond a client's or a reader's public names."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, cast

from isolated_decode_worker.wire.messages import Ready, StreamHeader, StreamsListed

from . import devices
from .client import Client
from .common import times
from .errors import VideoError, naming
from .frames import Frames, Plain, View, seeded_views, sendable
from .limits import Limits, check_size, output_limit
from .options import OptionKeywords, Options
from .reader import ReadAhead, VideoReader, select
from .reading import checking, prefetch
from .reading.audio import read_audio
from .reading.checking import Depth, Extras, Findings
from .reading.destination import Block
from .reading.exchange import exchanging
from .reading.request import (
    Allocate,
    AudioRequest,
    Observer,
    OpenVideo,
    Prepared,
    ReadRequest,
    Screen,
    prepare,
    source_screen,
    take,
)
from .results import Audio, Clip, Indices, VideoInfo
from .scheduling.threads import ThreadPool
from .selections import TimelineOf, as_indices, chosen
from .sources import RangedSource, SourceLike, Storage
from .supervisor import IsCancelled, Ticket, never

__all__ = [  # noqa: RUF022  Operations first, then their types.
    "capacity_of", "check", "check_whole", "indices_of", "lone_client", "prepare_read", "read_ahead",
    "read_in_order", "screening", "worker_report",
    "Allocate", "Block", "Depth", "Extras", "Findings", "MediaFile", "Observer", "Prepared",
    "StreamHeader", "ThreadPool",
]  # fmt: skip


class Capacity(NamedTuple):
    workers: int
    threads: int
    limits: Limits
    storage: Storage


def capacity_of(client: Client) -> Capacity:
    """Return the client's settings as they are settled in this process."""
    runtime = client._core.runtime()
    return Capacity(runtime.workers, runtime.threads, runtime.limits, runtime.storage)


def lone_client(client: Client, default_threads: int | None = None) -> Client:
    """Return a client with one worker like this client's, which has read nothing yet."""
    settings = client._core.settings
    threads = settings.threads or default_threads or client._core.runtime().threads
    return Client(**settings._replace(workers=1, threads=threads)._asdict())


def worker_report(client: Client, device: str = "cpu") -> Ready:
    """Start a worker if there is none, and return what it says of its versions and its sandbox."""
    pool = client._core.runtime().pool_for(devices.checked(device))
    with (ticket := Ticket()), pool.lease(ticket, timeout=1) as lease:
        lease.wait_for_worker()
    assert pool.ready is not None
    return pool.ready


def check(
    client: Client,
    source: SourceLike,
    depth: Depth,
    extras: Extras = Extras(),  # noqa: B008
    *,
    device: str = "cpu",
    stated_size: int | None = None,
    timeout_for: Callable[[VideoInfo], float] | None = None,
    is_cancelled: IsCancelled = never,
    downloading: contextlib.AbstractContextManager[Any] = contextlib.nullcontext(),  # noqa: B008
) -> Findings:
    """Look for damage in the whole video. Raises what a read would, but for damage.

    `timeout_for` sets the deadline from the header's description; a source's header is then read first.
    A remote source is fetched inside `downloading`, and its file must have the `stated_size`.
    """
    options, runtime = Options.checked({"device": device}), client._core.open_runtime()
    views = seeded_views(extras.views, options) if extras.views else []
    if isinstance((video := take(client._core, source, options)).source, RangedSource):
        video.source.stated_size = stated_size
    return checking.check(
        runtime,
        ReadRequest(video, views, options),
        depth,
        extras,
        select=functools.partial(select, client._core),
        timeout_for=timeout_for,
        is_cancelled=is_cancelled,
        downloading=downloading,
    )


def prepare_read(
    client: Client,
    source: SourceLike,
    views: list[View],
    options: OptionKeywords,
    allocate: Allocate | None,
    observer: Observer | None = None,
) -> Prepared:
    """Return a request for `read_in_order`, whose frames are copied into the arrays from `allocate`.

    `observer` is called at the end of each of its exchanges with a worker, on the thread that served it.
    """
    shared = Options.checked(options)
    request = prepare(client._core, source, seeded_views(views, shared), shared, allocate)
    if isinstance(request, ReadRequest):
        request.video.observer = observer
    return request


def read_in_order(
    client: Client, requests: Iterator[Prepared], ahead: int
) -> Iterator[list[Clip] | VideoError]:
    """Like `Client.map`, with a clip for each view, and up to `ahead` reads under way or done.

    With none ahead, each read runs on the caller's thread.
    """
    return prefetch.in_order(client._core.runtime(), requests, functools.partial(select, client._core), ahead)


@contextlib.contextmanager
def screening(screen: Screen) -> Iterator[None]:
    """Show `screen` each source that this thread gives any client, before it is read. It refuses by raising.

    It also gets the source's label, whether the request is for the main video stream, and the limit `stall`.
    """
    token = source_screen.set(screen)
    try:
        yield
    finally:
        source_screen.reset(token)


def indices_of(reader: VideoReader, frames: Frames) -> Indices:
    """Return the frames that `reader.read(frames)` would, without decoding them."""
    with naming(reader._label):
        view = reader._view(frames, reader._options.seed)
        return as_indices(chosen(sendable(cast(Plain, view.frames), view.seed), TimelineOf(reader)))


def read_ahead(reader: VideoReader) -> ReadAhead:
    """Return what serves a loop that asks for one frame at a time."""
    return reader._read_ahead()


def check_whole(reader: VideoReader) -> None:
    """Raise as a read of every frame does if the file is cut off or has lost frames."""
    reader._check_whole()


class MediaFile:
    """A source that is taken once for several streams, so that a pipe can serve twice."""

    def __init__(self, client: Client, source: SourceLike) -> None:
        video = take(client._core, source, Options())
        self._core, self._taken = client._core, video
        self.label, self.max_output = video.label, client._core.runtime().max_output
        self._streams: StreamsListed | None = None

    def list_streams(self) -> StreamsListed:
        if self._streams is None:
            runtime, video = self._core.open_runtime(), self._video(None)
            with (ticket := Ticket()), exchanging(runtime, ticket, video, Options()) as exchange:
                self._streams = exchange.list_streams()
        return self._streams

    def open(self, *, bicubic_chroma: bool = False, **keywords: Any) -> VideoReader:
        options = dataclasses.replace(
            Options.checked(cast(OptionKeywords, keywords)),
            bicubic_chroma=bicubic_chroma,
            may_fill_memory=True,
        )
        # A failure of a stream that is chosen by number would not count against the file.
        is_main = self._streams and options.stream == self._streams.best_video
        return VideoReader(self._core, self._video(None if is_main else options.stream), options)

    def read_audio(
        self, stream: int, start: float | None, end: float | None, rate: int | None, channels: int | None
    ) -> Audio:
        # The peers mix channels as swresample does by default, which can leave [-1, 1].
        request = AudioRequest.checked(None, None, rate, channels, stream)
        # Their times are taken as they are, with no allowance.
        start, end = (time and times.within_reach(times.checked("a time", time)) for time in (start, end))
        request = dataclasses.replace(request, start=start, end=end, keep_level=False)
        return read_audio(self._core.open_runtime(), request, Options(), self._video(None))

    def check_output(self, what: str, size: int) -> None:
        """Hold a result that a tool puts together to the client's limit."""
        limit = output_limit(self._core.settings.limits, self.max_output, size, may_fill_memory=True)
        with naming(self.label):
            check_size(f"{what} would take", size, "max_output", limit, "ask for less")

    def _video(self, stream: int | None) -> OpenVideo:
        return OpenVideo(self._taken.source, stream, self._taken.spans, self._taken.sighting)
