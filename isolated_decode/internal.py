"""The one private door into the core, for the tools that are built on it."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from isolated_decode_worker.wire import memory_file
from isolated_decode_worker.wire.messages import Ready, StreamHeader, StreamsListed

from . import arguments, devices, prefetch
from . import frames as frames_argument
from .background import IsCancelled
from .canvas import Allocate
from .client import Client, source_screen
from .default_client import default_client
from .errors import VideoError, naming
from .extras import import_extra
from .frames import Frames
from .options import OptionKeywords, Options
from .prefetch import Job
from .reader import VideoReader
from .results import Clip, VideoInfo
from .runtime import Settings
from .selections import Indices
from .sources import SourceLike
from .supervisor import Affinity
from .text import printable

__all__ = [
    "Allocate", "Depth", "Findings", "Frames", "Job", "OptionKeywords", "SourceLike", "StreamHeader",
    "StreamsListed", "arguments", "check", "check_request", "default_client", "import_extra", "memory_file",
    "prepare_read", "printable", "read_ahead", "screening", "settings_of", "worker_count", "worker_report",
]  # fmt: skip

Depth = Literal["header", "packets", "decode"]


@dataclass(frozen=True)
class Findings:
    info: VideoInfo
    damaged: list[tuple[int, int]]  # Ranges of frames, each [start, stop).
    cause: str | None  # None if nothing is wrong. A cut file may have a cause and no damaged frame.
    decoder: str = "software"


def check(
    client: Client,
    source: SourceLike,
    depth: Depth,
    *,
    device: str = "cpu",
    timeout_for: Callable[[VideoInfo], float] | None = None,
    is_cancelled: IsCancelled = lambda: False,
) -> Findings:
    """Look for damage without converting or sending a picture. Raises what a read would, but for damage.

    `timeout_for` sets the deadline from the header's description; a source's header is then read first.
    """
    video = client._video(source, Options.checked({"device": device}))
    video.is_cancelled = is_cancelled
    timeout = None
    if depth == "header" or timeout_for:
        header = video.run(lambda session: session.probe(exact=False))
        if depth == "header":
            return Findings(header, [], None)
        timeout = timeout_for(header) if timeout_for else None
    reply = video.run(lambda session: session.check_frames(decode=depth == "decode"), timeout)
    assert video.info is not None
    ranges = [(start, stop) for start, stop in np.frombuffer(reply.damaged, np.int64).reshape(-1, 2).tolist()]
    cause = reply.cause if ranges else None
    return Findings(video.info, ranges, cause or video.loss, "nvdec" if reply.is_by_gpu else "software")


def indices_of(reader: VideoReader, frames: Frames) -> Indices:
    """Return the frames that `reader.read(frames)` would, without decoding them."""
    with naming(reader._label):
        plain = frames_argument.made_plain(frames_argument.checked(frames), reader, reader._label)
        return np.array(frames_argument.resolve(plain, reader), np.int64)


def check_request(frames: Frames, options: OptionKeywords) -> Frames:
    """Raise now for what a read would refuse, and return a copy of `frames` that can be used many times."""
    Options.checked(options)
    return frames_argument.checked(frames)


def prepare_read(
    client: Client, source: SourceLike, frames: Frames, options: OptionKeywords, allocate: Allocate
) -> Job:
    """Return a read for `read_ahead`, whose frames are drawn straight into the array from `allocate`."""
    return client._job(source, frames, Options.checked(options), allocate)


def read_ahead(client: Client, jobs: Iterator[Job], ahead: int) -> Iterator[Clip | VideoError]:
    """Like `Client.map`, with up to `ahead` reads under way or done."""
    runtime = client._service.runtime
    return prefetch.in_order(jobs, runtime.background, runtime.prefetch_budget, ahead)


@contextlib.contextmanager
def screening(screen: Callable[[SourceLike, str], None]) -> Iterator[None]:
    """Show `screen` each source that this thread gives any client, and its label. It refuses by raising."""
    token = source_screen.set(screen)
    try:
        yield
    finally:
        source_screen.reset(token)


def settings_of(client: Client) -> Settings:
    return client._service.settings


def worker_count(client: Client) -> int:
    """Return how many workers the client may have in this process."""
    return client._service.runtime.pool.size


def worker_report(client: Client, device: str = "cpu") -> Ready:
    """Start a worker if there is none, and return what it says of its versions and its sandbox."""
    pool = client._service.runtime.pool_for(devices.checked(device))
    pool.run(lambda lease: None, timeout=1, retries=0, affinity=Affinity(), is_cancelled=lambda: False)
    assert pool.ready is not None
    return pool.ready
