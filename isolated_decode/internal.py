"""The one private door into the core, for the tools that are built on it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from isolated_decode_worker.wire.messages import Ready, StreamHeader, StreamsListed

from . import devices
from .background import IsCancelled
from .client import Client
from .default_client import default_client
from .options import Options
from .results import VideoInfo
from .runtime import Settings
from .sources import SourceLike
from .supervisor import Affinity
from .text import printable
from .video import Session

__all__ = [
    "Depth", "Findings", "StreamHeader", "StreamsListed", "check", "default_client", "list_streams",
    "settings_of", "worker_count", "worker_report",
]  # fmt: skip

Depth = Literal["header", "packets", "decode"]


@dataclass(frozen=True)
class Findings:
    info: VideoInfo
    damaged: list[tuple[int, int]]  # Ranges of frames, each [start, stop).
    cause: str | None  # None if nothing is wrong. A cut file may have a cause and no damaged frame.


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
    cause = printable(reply.cause or "")[:200] if ranges else None
    return Findings(video.info, ranges, cause or video.loss)


def list_streams(client: Client, source: SourceLike) -> StreamsListed:
    return client._video(source, Options()).run(Session.list_streams)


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
