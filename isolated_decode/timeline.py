"""From times to frame numbers."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .common import times
from .results import VideoInfo

Indices = NDArray[np.int64]

# So that 0.1 + 0.2 is not after the frame at 0.3.
TOLERANCE_SECONDS = 1e-7
_FRAMES_TO_JUDGE_A_CLOCK = 64


class Timeline(Protocol):
    """The part of a `VideoReader` that the built-in selections use."""

    def __len__(self) -> int: ...
    @property
    def info(self) -> VideoInfo: ...
    @property
    def timestamps(self) -> NDArray[np.float64]: ...
    @property
    def keyframes(self) -> Indices: ...


def duration_of(video: Timeline) -> float:
    return video.info.duration or 0.0


def frames_between(video: Timeline, start: float | None, end: float | None) -> range:
    def first_from(time: float) -> int:
        meant = as_meant(video, np.array(float(time)), times.allowance(time))
        return int(np.searchsorted(video.timestamps, meant - TOLERANCE_SECONDS))

    return range(0 if start is None else first_from(start), len(video) if end is None else first_from(end))


def end_of(video: Timeline, frame: int) -> float:
    return float(video.timestamps[frame + 1]) if frame + 1 < len(video) else duration_of(video)


def as_meant(video: Timeline, seconds: NDArray[Any], allowances: float | NDArray[Any]) -> NDArray[Any]:
    """Move each time to the nearest start or end of a frame, if that is within its allowance."""
    if not np.any(allowances):
        return seconds
    bounds = nearest(np.append(video.timestamps, duration_of(video)), seconds)
    return np.where(np.abs(bounds - seconds) <= allowances, bounds, seconds)


def clock_error(video: Timeline) -> float:
    """Return how far off the time between two frames is, if the container rounds times to milliseconds.

    Matroska stores 30 fps as 0, 33, 67, 100 ms. Steps of 1/30 s would hit some frames twice, and miss others.
    """
    milliseconds = 1000 * video.timestamps[:_FRAMES_TO_JUDGE_A_CLOCK]
    if np.abs(milliseconds - milliseconds.round()).max() > 1e-6:
        return 0.0
    # Rounding makes some frames last a millisecond longer than others. A dropped frame does not hide that.
    durations = np.diff(milliseconds, append=1000 * end_of(video, len(milliseconds) - 1)).round()
    return 0.001 if np.isin(durations + 1, durations).any() else 0.0


def on_screen(video: Timeline, seconds: NDArray[Any]) -> Indices:
    following = np.searchsorted(video.timestamps, seconds + TOLERANCE_SECONDS, "right")
    return np.asarray(np.maximum(following - 1, 0), np.int64)


def nearest_places(candidates: NDArray[Any], values: NDArray[Any]) -> Indices:
    """Return, for each value, the place of the nearest of the rising candidates; the earlier one on a tie."""
    after = np.minimum(np.searchsorted(candidates, values), len(candidates) - 1)
    before = np.maximum(after - 1, 0)
    return np.where(np.abs(candidates[after] - values) < np.abs(values - candidates[before]), after, before)


def nearest(candidates: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(candidates[nearest_places(candidates, values)])
