"""Checking a video without getting its frames."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..client import Client
from ..options import Options
from ..results import VideoInfo
from ..scheduling.background import IsCancelled
from ..sources import SourceLike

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
