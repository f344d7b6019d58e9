"""What calls return. All are keyword-only, so that fields can be added."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isolated_decode_worker.wire.info import AudioInfo as AudioInfo
from isolated_decode_worker.wire.info import VideoInfo as VideoInfo

Indices = NDArray[np.int64]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Clip:
    """Frames, with one entry in `indices`, `timestamps` and `damaged` for each."""

    data: Any
    """A 4-D array or tensor: contiguous, writable, and yours."""
    indices: NDArray[np.int64]
    timestamps: NDArray[np.float64]
    damaged: NDArray[np.bool_]
    info: VideoInfo
    decoder: str = "software"
    fallback_reason: str | None = None
    box: tuple[int, int, int, int] | None = None
    """The part of the video that the frames show: (top, left, height, width), in its displayed pixels."""
    flipped: bool = False
    """Whether that part was then flipped left to right."""
    audio: "Audio | None" = None

    def __repr__(self) -> str:
        indices = np.array2string(self.indices, separator=", ", threshold=16, max_line_width=1000)
        return f"<Clip {tuple(self.data.shape)} {self.data.dtype}, frames {indices}>"


@dataclass(frozen=True, kw_only=True, eq=False)
class Audio:
    data: Any
    """A (channels, samples) array or tensor of float32."""
    sample_rate: int
    start: float
    """The first sample's time, in seconds from the first video frame."""


@dataclass(frozen=True, kw_only=True)
class Stats:
    """What a client has done in this process."""

    requests: int
    crashes: int
    """Workers that died, ran out of memory or broke the protocol during a request."""
    timeouts: int
    restarts: int
    """Workers replaced for any reason, cancellation included."""
    worker_pids: tuple[int, ...]
    sandbox: tuple[str, ...]
    """The layers in force. Empty until a worker has started."""
    direct_reads: int = 0
    """Reads of frames that took the direct way through a worker, which ordinary, intact files do."""
    careful_reads: int = 0
    """Those that took the careful way. The debug log says why."""
    seconds: dict[str, float] = field(default_factory=dict, hash=False)
    """The time that all requests have spent in each stage: "wait", "fetch", "open" and "decode"."""
    queued: int = 0
    """Requests that are waiting for a worker now."""
    busy: int = 0
    """Workers that are serving a request now."""
