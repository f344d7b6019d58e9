"""Requests. Each is checked once, on the caller's thread, and nothing changes it afterwards."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..common import arguments, times
from ..options import HIGHEST_SAMPLE_RATE, MOST_CHANNELS, Options
from ..views import SeededView
from .video import Video

# From a view's number, a shape and a dtype to a contiguous array, or tensor if the result is on a GPU.
Allocate = Callable[[int, tuple[int, ...], Any], Any]

_BEYOND_ANY_STREAM_SECONDS = 1e9
_LESS_THAN_A_SAMPLE_SECONDS = 5e-6


class ReadRequest(NamedTuple):
    video: Video
    views: list[SeededView]
    options: Options  # For those that apply to all views alike.
    allocate: Allocate | None = None
    more_to_come: bool = False  # The worker keeps its decoder, ready to read on.
    frames_apart: bool = False  # A clip's data is a list of frames, each in memory of its own.


@dataclass(frozen=True)
class AudioRequest:
    start: float | None
    end: float | None
    sample_rate: int | None
    channels: int | None
    stream: int | None = None
    keep_level: bool = True  # Scale a mix of channels so that it cannot leave [-1, 1].
    video_stream: int | None = None  # This and the next are as in `ReadAudio`.
    follows_joins: bool = False

    @classmethod
    def checked(
        cls,
        start: float | None,
        end: float | None,
        rate: int | None,
        channels: int | None,
        stream: int | None,
    ) -> "AudioRequest":
        return cls(
            None if start is None else _time("start", start),
            None if end is None else _time("end", end),
            None if rate is None else arguments.count("sample_rate", rate, most=HIGHEST_SAMPLE_RATE),
            None if channels is None else arguments.count("channels", channels, most=MOST_CHANNELS),
            None if stream is None else arguments.count("stream", stream, least=0),
        )


def _time(name: str, value: float) -> float:
    seconds = times.checked(name, value)
    if error := times.rounding_error(seconds):
        # A range begins at the first sample from its start on, so a time that was rounded up would miss one.
        decimals = (round(seconds, digits) for digits in range(4))
        lowest = seconds - min(times.allowance(seconds), _LESS_THAN_A_SAMPLE_SECONDS)
        seconds = next((decimal for decimal in decimals if abs(decimal - seconds) <= error), lowest)
    return math.copysign(min(abs(seconds), _BEYOND_ANY_STREAM_SECONDS), seconds)
