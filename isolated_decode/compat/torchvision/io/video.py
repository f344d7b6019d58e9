import math
from fractions import Fraction
from typing import Any

import numpy as np
import torch

from .... import VideoReader
from ....internal import MediaFile, StreamHeader, check_whole
from ..._errors import also_raising
from ..._streams import FrameTimes, Sound, as_stored, container_of, streams_of, time_base

__all__ = ["read_video", "read_video_timestamps"]

Time = float | Fraction
# torchvision's C++ backend raised the first, and its PyAV backend the others.
ERRORS = ("RuntimeError", "InvalidDataError", "ValueError")


def read_video(
    filename: Any,
    start_pts: Time = 0,
    end_pts: Time | None = None,
    pts_unit: str = "pts",
    output_format: str = "THWC",
) -> tuple[torch.Tensor, torch.Tensor, dict[str, Any]]:
    """Return the frames and the (channels, samples) audio of a range, and the rates of both.

    The range includes its end, and the frame on screen at its start. It is in seconds with `pts_unit="sec"`,
    and otherwise in the ticks that `read_video_timestamps` gives.
    """
    output_format = output_format.upper()
    if output_format not in ("THWC", "TCHW"):
        raise ValueError(f"output_format should be either 'THWC' or 'TCHW', not {output_format!r}")
    _check_unit(pts_unit)
    start, end = start_pts, math.inf if end_pts is None else end_pts
    if not start <= end:
        raise ValueError(f"end_pts should be larger than start_pts, but they are {end} and {start}")
    frames = torch.empty((0, 1, 1, 3), dtype=torch.uint8)
    samples = torch.empty((1, 0), dtype=torch.float32)
    rates: dict[str, Any] = {}
    with also_raising(*ERRORS):
        container = container_of(filename)
        videos, sounds = streams_of(container, "video"), streams_of(container, "audio")
        if pts_unit == "pts" and (streams := videos + sounds):
            start, end = (_in_seconds(ticks, streams[0]) for ticks in (start, end))
        if videos or not sounds:
            with _open_first_video(container) as reader:
                if chosen := _frames_between(reader, videos[0], start, end):
                    upright = reader.read(slice(chosen.start, chosen.stop)).data
                    frames = torch.from_numpy(as_stored(upright, reader.info))
                rates["video_fps"] = videos[0].average_rate or reader.info.fps
        if sounds:
            sound = Sound(container, sounds[0])
            data = sound.samples(sound.number_at(float(start)), sound.number_at(float(end)) + 1)
            samples = torch.from_numpy(data) if data.size else samples
            rates["audio_fps"] = sound.rate
    return frames.permute(0, 3, 1, 2) if output_format == "TCHW" else frames, samples, rates


def read_video_timestamps(filename: Any, pts_unit: str = "pts") -> tuple[list[Any], float | None]:
    """Return each frame's time, in ticks or as a Fraction of seconds, and the frame rate."""
    _check_unit(pts_unit)
    with also_raising(*ERRORS):
        container = container_of(filename)
        videos = streams_of(container, "video")
        if not videos and streams_of(container, "audio"):
            return [], None
        with _open_first_video(container) as reader:
            check_whole(reader)
            unit = time_base(videos[0]) if pts_unit == "sec" else 1
            ticks = FrameTimes(reader, videos[0]).ticks.tolist()
            return [tick * unit for tick in ticks], videos[0].average_rate or reader.info.fps


def _check_unit(pts_unit: str) -> None:
    if pts_unit not in ("pts", "sec"):
        raise ValueError(f"pts_unit should be either 'pts' or 'sec', not {pts_unit!r}")


def _open_first_video(container: MediaFile) -> VideoReader:
    """Without one, the core says why."""
    return container.open(stream=next((stream.index for stream in streams_of(container, "video")), None))


def _in_seconds(ticks: Time, stream: StreamHeader) -> Time:
    return ticks if math.isinf(ticks) else Fraction(float(ticks)) * time_base(stream)


def _frames_between(reader: VideoReader, stream: StreamHeader, start: Time, end: Time) -> range:
    ticks, per_second = FrameTimes(reader, stream).ticks, 1 / time_base(stream)
    low = float(start) if math.isinf(start) else math.floor(start * per_second)
    high = float(end) if math.isinf(end) else math.ceil(end * per_second)
    first, stop = int(np.searchsorted(ticks, low)), int(np.searchsorted(ticks, high, "right"))
    if high > ticks[-1]:
        check_whole(reader)
    is_between_frames = low > 0 and first > 0 and low not in ticks[first : first + 1]
    return range(first - is_between_frames, stop)
