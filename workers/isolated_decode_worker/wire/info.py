"""The public descriptions of a video. They are here because a worker sends them as they are."""

from dataclasses import dataclass

from .fields import sendable


@sendable
@dataclass(frozen=True, kw_only=True)
class AudioInfo:
    """What the header says about an audio stream; None where it is silent."""

    stream: int
    codec: str | None
    sample_rate: int | None
    channels: int | None
    duration: float | None


@sendable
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
