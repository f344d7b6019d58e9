"""A stream's description. Not frozen: programs change fields, and add their own."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from .... import VideoInfo
from ....internal import StreamHeader
from ..._streams import FrameTimes, time_base
from .._frames import Record

_LARGEST_ASPECT_TERM = 1 << 16


@dataclass(repr=False)
class StreamMetadata(Record):
    duration_seconds_from_header: float | None = None
    begin_stream_seconds_from_header: float | None = None
    bit_rate: float | None = None
    codec: str | None = None
    time_base: Fraction | None = None
    stream_index: int = 0
    media_type: str = ""

    def __post_init__(self) -> None:
        # torchcodec's come through JSON, so a whole number is an int and prints as one.
        whole = {
            name: value for name, value in vars(self).items() if isinstance(value, float) and not value % 1
        }
        vars(self).update({name: int(value) for name, value in whole.items()})


@dataclass(repr=False)
class VideoStreamMetadata(StreamMetadata):
    width: int | None = None
    height: int | None = None
    num_frames_from_header: int | None = None
    average_fps_from_header: float | None = None
    pixel_aspect_ratio: Fraction | None = None
    rotation: float | None = None
    """Counter-clockwise degrees. Frames, `width` and `height` are already turned."""
    color_primaries: str | None = None
    color_space: str | None = None
    color_transfer_characteristic: str | None = None
    pixel_format: str | None = None
    begin_stream_seconds_from_content: float | None = None
    end_stream_seconds_from_content: float | None = None
    num_frames_from_content: int | None = None
    duration_seconds: float | None = None
    begin_stream_seconds: float | None = None
    end_stream_seconds: float | None = None
    num_frames: int | None = None
    average_fps: float | None = None


@dataclass(repr=False)
class AudioStreamMetadata(StreamMetadata):
    sample_rate: int | None = None
    num_channels: int | None = None
    sample_format: str | None = None
    duration_seconds: float | None = None
    begin_stream_seconds: float | None = None


def video_metadata(stream: StreamHeader, info: VideoInfo, times: FrameTimes) -> VideoStreamMetadata:
    begin, end, count = float(times.starts[0]), float(times.ends[-1]), len(times.starts)
    aspect = Fraction(info.sample_aspect_ratio).limit_denominator(_LARGEST_ASPECT_TERM)
    metadata = VideoStreamMetadata(
        **_shared_fields(stream),
        width=info.width,
        height=info.height,
        num_frames_from_header=stream.frames,
        average_fps_from_header=stream.average_rate,
        pixel_aspect_ratio=1 / aspect if aspect and info.rotation % 180 else aspect,
        color_primaries=info.color_primaries,
        color_space=info.color_space,
        color_transfer_characteristic=info.color_transfer,
        pixel_format=info.pixel_format,
        begin_stream_seconds_from_content=begin,
        end_stream_seconds_from_content=end,
        num_frames_from_content=count,
        duration_seconds=end - begin,
        begin_stream_seconds=begin,
        end_stream_seconds=end,
        num_frames=count,
        average_fps=count / (end - begin) if end > begin else info.fps,
    )
    metadata.rotation = {90: -90.0, 180: -180.0, 270: 90.0}.get(info.rotation)
    return metadata


def audio_metadata(stream: StreamHeader, container_duration: float | None) -> AudioStreamMetadata:
    return AudioStreamMetadata(
        **_shared_fields(stream),
        sample_rate=stream.sample_rate,
        num_channels=stream.channels,
        sample_format=stream.sample_format,
        duration_seconds=stream.duration or container_duration,
        begin_stream_seconds=stream.start_time or 0.0,
    )


def _shared_fields(stream: StreamHeader) -> dict[str, Any]:
    return {
        "duration_seconds_from_header": stream.duration,
        "begin_stream_seconds_from_header": stream.start_time,
        "bit_rate": stream.bit_rate or 0,
        "codec": stream.codec,
        "time_base": time_base(stream),
        "stream_index": stream.index,
        "media_type": stream.kind,
    }
