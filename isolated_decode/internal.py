"""The tools' private door into the core: what they need beyond a client's or a reader's public names."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from isolated_decode_worker.wire.messages import Ready, StreamHeader, StreamsListed

from . import devices
from .client import Client, Screen, source_screen
from .errors import VideoError, naming
from .frames import Frames, Plain, resolve
from .limits import check_size
from .options import OptionKeywords, Options
from .reader import VideoReader
from .reading import checking, prefetch
from .reading.audio import read_audio
from .reading.checking import Depth, Extras, Findings
from .reading.exchange import exchanging
from .reading.prefetch import Prepared
from .reading.read_ahead import ReadAhead
from .reading.recycling import Block
from .reading.request import Allocate, AudioRequest, ReadRequest
from .reading.video import Video
from .results import Audio, Clip, VideoInfo
from .scheduling.threads import ThreadPool
from .sources import SourceLike, Storage
from .supervisor import IsCancelled, Ticket, never
from .timeline import Indices
from .views import View, seeded_views

__all__ = [  # noqa: RUF022  Operations first, then their types.
    "capacity_of", "check", "check_whole", "indices_of", "lone_client", "prepare_read", "read_ahead",
    "read_in_order", "screening", "worker_report",
    "Allocate", "Block", "Container", "Depth", "Extras", "Findings", "Prepared", "StreamHeader", "ThreadPool",
]  # fmt: skip


class Capacity(NamedTuple):
    workers: int
    threads: int
    timeout: float
    storage: Storage


def capacity_of(client: Client) -> Capacity:
    """Return the client's settings as they are settled in this process."""
    runtime = client._runtime()
    return Capacity(runtime.workers, runtime.threads, runtime.limits.timeout, runtime.storage)


def lone_client(client: Client, default_threads: int | None = None) -> Client:
    """Return a client with one worker like this client's, which has read nothing yet."""
    threads = client._settings["threads"] or default_threads or client._runtime().threads
    return Client(**{**client._settings, "workers": 1, "threads": threads})


def worker_report(client: Client, device: str = "cpu") -> Ready:
    """Start a worker if there is none, and return what it says of its versions and its sandbox."""
    pool = client._runtime().pool_for(devices.checked(device))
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
    timeout_for: Callable[[VideoInfo], float] | None = None,
    is_cancelled: IsCancelled = never,
    downloading: contextlib.AbstractContextManager[Any] = contextlib.nullcontext(),  # noqa: B008
) -> Findings:
    """Look for damage in the whole video. Raises what a read would, but for damage.

    `timeout_for` sets the deadline from the header's description; a source's header is then read first.
    A remote source is fetched inside `downloading`.
    """
    options, runtime = Options.checked({"device": device}), client._open_runtime()
    views = seeded_views(extras.views, options) if extras.views else []
    return checking.check(
        runtime,
        ReadRequest(client._video(source, options), views, options),
        depth,
        extras,
        select=client._select,
        timeout_for=timeout_for,
        is_cancelled=is_cancelled,
        downloading=downloading,
    )


def prepare_read(
    client: Client, source: SourceLike, views: list[View], options: OptionKeywords, allocate: Allocate | None
) -> Prepared:
    """Return a request for `read_in_order`, whose frames are copied into the arrays from `allocate`."""
    shared = Options.checked(options)
    return client._prepare(source, seeded_views(views, shared), shared, allocate)


def read_in_order(
    client: Client, requests: Iterator[Prepared], ahead: int
) -> Iterator[list[Clip] | VideoError]:
    """Like `Client.map`, with a clip for each view, and up to `ahead` reads under way or done.

    With none ahead, each read runs on the caller's thread.
    """
    return prefetch.in_order(client._runtime(), requests, client._select, ahead)


@contextlib.contextmanager
def screening(screen: Screen) -> Iterator[None]:
    """Show `screen` each source that this thread gives any client, before it is read. It refuses by raising.

    It also gets the source's label, and whether the request is for the main video stream.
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
        return np.array(resolve(cast(Plain, view.frames), view.seed, reader), np.int64)


def read_ahead(reader: VideoReader) -> ReadAhead:
    """Return what serves a loop that asks for one frame at a time."""
    return reader._read_ahead()


def check_whole(reader: VideoReader) -> None:
    """Raise as a read of every frame does if the file is cut off or has lost frames."""
    reader._check_whole()


class Container:
    """A source that is taken once for several streams, so that a pipe can serve twice."""

    def __init__(self, client: Client, source: SourceLike) -> None:
        video = client._video(source, Options())
        self._client, self._source, self._spans = client, video.source, video.spans
        self.label, self.max_output = video.label, client._runtime().max_output
        self._streams: StreamsListed | None = None

    def list_streams(self) -> StreamsListed:
        if self._streams is None:
            runtime, video = self._client._open_runtime(), Video(self._source, None)
            with (ticket := Ticket()), exchanging(runtime, ticket, video, Options()) as exchange:
                self._streams = exchange.list_streams()
        return self._streams

    def open(self, *, bicubic_chroma: bool = False, **keywords: Any) -> VideoReader:
        options = dataclasses.replace(
            Options.checked(cast(OptionKeywords, keywords)), bicubic_chroma=bicubic_chroma
        )
        return VideoReader(self._client, Video(self._source, options.stream, self._spans), options)

    def read_audio(
        self, stream: int, start: float | None, end: float | None, rate: int | None, channels: int | None
    ) -> Audio:
        # The peers mix channels as swresample does by default, which can leave [-1, 1].
        request = dataclasses.replace(
            AudioRequest.checked(start, end, rate, channels, stream), keep_level=False
        )
        video = Video(self._source, None, self._spans)
        return read_audio(self._client._open_runtime(), request, Options(), video)

    def check_output(self, what: str, size: int) -> None:
        """Hold a result that a tool puts together to the client's limit."""
        with naming(self.label):
            check_size(f"{what} would take", size, "max_output", self.max_output, "ask for less")

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_client": self._client._finder()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _client=state["_client"]())
