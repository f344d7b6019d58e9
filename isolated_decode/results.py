"""What calls return. All are keyword-only, so that fields can be added."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, kw_only=True)
class AudioInfo:
    """What the header says about an audio stream; None where it is silent."""

    stream: int
    codec: str | None
    sample_rate: int | None
    channels: int | None
    duration: float | None


@dataclass(frozen=True, kw_only=True)
class VideoInfo:
    """A video stream. The first four fields and `truncated` can be None only after `probe(exact=False)`."""

    num_frames: int | None
    fps: float | None
    """`num_frames / duration`."""
    duration: float | None
    """Seconds from the start of the first frame to the end of the last."""
    start_time: float | None
    """The container's own time for the first frame. All other times count from that frame."""
    width: int
    """As displayed, that is, after rotation."""
    height: int
    rotation: int
    """The clockwise turn that frames are given: 0, 90, 180 or 270 degrees."""
    mirrored: bool
    """Whether frames are flipped left to right before that turn."""
    sample_aspect_ratio: float
    """A displayed pixel's width over its height. Frames are not corrected for it."""
    codec: str
    container: str
    pixel_format: str
    bit_rate: int | None
    color_space: str | None
    color_range: str | None
    color_primaries: str | None
    color_transfer: str | None
    truncated: bool | None
    """Whether the file is cut off."""
    stream: int
    """The stream's index in the container."""
    audio: AudioInfo | None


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
