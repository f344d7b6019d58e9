"""The built-in ways to choose frames. Each is a callable from a reader to indices, as a user's own can be."""

import math
import numbers
import random
import sys
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .common import arguments, times
from .errors import FrameOutOfRangeError, LimitExceededError
from .results import VideoInfo

Indices = NDArray[np.int64]

# So that 0.1 + 0.2 is not after the frame at 0.3.
_TOLERANCE_SECONDS = 1e-7
# A file can state any duration, so counts are bounded before their indices cost memory.
MOST_FRAMES_SELECTED = 10_000_000


class Timeline(Protocol):
    """The part of a `VideoReader` that the built-in selections use."""

    def __len__(self) -> int: ...
    @property
    def info(self) -> VideoInfo: ...
    @property
    def timestamps(self) -> NDArray[np.float64]: ...
    @property
    def keyframes(self) -> Indices: ...


@dataclass(frozen=True)
class Uniform:
    """`count` frames spread evenly from the first to the last in [start, end), repeating if need be.

    With `snap`, each is replaced by the nearest keyframe, which is far cheaper to decode.
    """

    count: int
    _: KW_ONLY
    start: float | None = None
    end: float | None = None
    snap: bool = False

    def __post_init__(self) -> None:
        arguments.count("count", self.count)
        _check_times(self)

    def __call__(self, video: Timeline) -> Indices:
        frames = _frames_between(video, self.start, self.end)
        if not frames:
            return _indices([])
        if self.count == 1:
            chosen = _indices([frames[len(frames) // 2]])
        else:
            chosen = _indices(np.linspace(frames[0], frames[-1], affordable(self.count)).round())
        return nearest(video.keyframes, chosen) if self.snap else chosen


@dataclass(frozen=True)
class AtRate:
    """The frame on screen at `start + k / fps`.

    Where that makes fewer than `min_frames` or more than `max_frames`, it is `Uniform` of that bound.
    """

    fps: float
    _: KW_ONLY
    min_frames: int | None = None
    max_frames: int | None = None
    start: float | None = None
    end: float | None = None
    snap: bool = False

    def __post_init__(self) -> None:
        _check_number(self, "fps")
        if math.isinf(arguments.positive("fps", self.fps)):
            raise ValueError("fps must be finite")
        least = 0 if self.min_frames is None else arguments.count("min_frames", self.min_frames, least=0)
        if self.max_frames is not None:
            arguments.count("max_frames", self.max_frames, least=max(least, 1))
        _check_times(self)

    def __call__(self, video: Timeline) -> Indices:
        start, fps = max(float(self.start or 0), 0), float(self.fps)
        end = min(math.inf if self.end is None else float(self.end), _duration(video))
        start_error = times.allowance(self.start) if start else 0.0
        end_error = times.allowance(self.end) if end < _duration(video) else 0.0
        drift = 0.0 if fps.is_integer() else times.rounding_error(self.fps) / fps
        span = max(end - start - _TOLERANCE_SECONDS, 0)
        # A last time that may be the end itself is left out, but an allowance never costs a whole step.
        span -= min(start_error + end_error + drift * span, 0.5 / fps, span / 2)
        count = math.ceil(min(span * fps, sys.maxsize))
        bounded = min(max(count, self.min_frames or 0), self.max_frames or count + (self.min_frames or 0))
        if bounded != count and (not count or _frames_between(video, self.start, self.end)):
            return Uniform(bounded, start=self.start, end=self.end, snap=self.snap)(video)
        # If the count is out of bounds here, one frame stays on screen throughout.
        elapsed = np.arange(affordable(count)) / fps if bounded == count else np.zeros(affordable(bounded))
        chosen = _on_screen(video, _as_meant(video, start + elapsed, start_error + drift * elapsed))
        return nearest(video.keyframes, chosen) if self.snap else chosen


@dataclass(frozen=True, init=False)
class AtTimes:
    """The frame on screen at each of these times."""

    seconds: tuple[float, ...]

    def __init__(self, seconds: float | Iterable[float]) -> None:
        plain: Any = seconds.tolist() if hasattr(seconds, "tolist") else seconds
        given = plain if isinstance(plain, Iterable) and not isinstance(plain, bytes) else [plain]
        checked = tuple(times.checked("a time", time, within=seconds) for time in given)
        object.__setattr__(self, "seconds", checked)

    def __call__(self, video: Timeline) -> Indices:
        duration = _duration(video)
        meant = _as_meant(video, np.array(self.seconds), np.array(list(map(times.allowance, self.seconds))))
        for time in meant.tolist():
            if not -_TOLERANCE_SECONDS <= time <= duration + _TOLERANCE_SECONDS:
                raise FrameOutOfRangeError(f"there is no frame at {time:g} s; the video lasts {duration:g} s")
        return _on_screen(video, meant)


@dataclass(frozen=True)
class Between:
    """Every frame whose timestamp is in [start, end)."""

    start: float | None
    end: float | None

    def __post_init__(self) -> None:
        _check_times(self)

    def __call__(self, video: Timeline) -> Indices:
        frames = _frames_between(video, self.start, self.end)
        return np.arange(frames.start, frames.stop, dtype=np.int64)


@dataclass(frozen=True)
class RandomClip:
    """`length` frames, `stride` apart, from a random place. A short video repeats its last frame.

    Without a seed it draws from torch's global generator if torch is imported, else from `random`.
    """

    length: int
    stride: int = 1
    seed: int | None = None

    def __post_init__(self) -> None:
        arguments.count("length", self.length)
        arguments.count("stride", self.stride, most=1 << 31)
        if self.seed is not None:
            arguments.integer("seed", self.seed)

    def __call__(self, video: Timeline) -> Indices:
        starts = max(len(video) - (self.length - 1) * self.stride, 1)
        # Of Random's methods, only random() is promised to give the same in every Python.
        start = int(random.Random(draw_seed() if self.seed is None else int(self.seed)).random() * starts)
        return _indices(np.minimum(start + np.arange(affordable(self.length)) * self.stride, len(video) - 1))


@dataclass(frozen=True)
class Keyframes:
    """The frames at which decoding can start."""

    def __call__(self, video: Timeline) -> Indices:
        return video.keyframes.copy()


BuiltIn = Uniform | AtRate | AtTimes | Between | RandomClip | Keyframes


def nearest(candidates: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
    """Return, for each value, the nearest of the rising candidates; the earlier one on a tie."""
    after = np.minimum(np.searchsorted(candidates, values), len(candidates) - 1)
    later, earlier = candidates[after], candidates[np.maximum(after - 1, 0)]
    return np.where(np.abs(later - values) < np.abs(values - earlier), later, earlier)


def draw_seed() -> int:
    if torch := sys.modules.get("torch"):
        return int(torch.randint(1 << 62, (), device="cpu"))
    return random.getrandbits(62)


def affordable(count: int) -> int:
    if count > MOST_FRAMES_SELECTED:
        message = f"the selection has {count:,} frames; ask for at most {MOST_FRAMES_SELECTED:,} at a time"
        raise LimitExceededError(message, limit="max_output")
    return count


def _check_times(selection: Uniform | AtRate | Between) -> None:
    for name in ("start", "end"):
        if getattr(selection, name) is not None:
            _check_number(selection, name)


def _check_number(selection: Uniform | AtRate | Between, name: str) -> None:
    number = times.checked(name, given := getattr(selection, name))
    if not isinstance(given, numbers.Real):  # An array or a tensor could change, and has no useful hash.
        object.__setattr__(selection, name, number)


def _duration(video: Timeline) -> float:
    return video.info.duration or 0.0


def _frames_between(video: Timeline, start: float | None, end: float | None) -> range:
    def first_from(time: float) -> int:
        meant = _as_meant(video, np.array(float(time)), times.allowance(time))
        return int(np.searchsorted(video.timestamps, meant - _TOLERANCE_SECONDS))

    return range(0 if start is None else first_from(start), len(video) if end is None else first_from(end))


def _as_meant(video: Timeline, seconds: NDArray[Any], allowances: float | NDArray[Any]) -> NDArray[Any]:
    """Move each time to the nearest start or end of a frame, if that is within its allowance."""
    if not np.any(allowances):
        return seconds
    bounds = nearest(np.append(video.timestamps, _duration(video)), seconds)
    return np.where(np.abs(bounds - seconds) <= allowances, bounds, seconds)


def _on_screen(video: Timeline, seconds: NDArray[Any]) -> Indices:
    following = np.searchsorted(video.timestamps, seconds + _TOLERANCE_SECONDS, "right")
    return _indices(np.maximum(following - 1, 0))


def _indices(values: Any) -> Indices:
    return np.asarray(values, dtype=np.int64)
