"""The public descriptions of a video. They are here because a worker sends them as they are."""

from dataclasses import dataclass, field

from .fields import sendable

HDR_TRANSFERS = ("smpte2084", "arib-std-b67")  # PQ and HLG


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
    """A displayed pixel's width over its height. Frames are corrected for it only on request."""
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
    # A scan file may lack these two. They are not compared, so that what it holds equals what is read.
    interlaced: bool = field(default=False, compare=False)
    """Whether the first frame is marked as interlaced."""
    hdr: bool = field(default=False, compare=False)
    """Whether `color_transfer` is PQ or HLG."""
