"""The built-in ways to choose frames. Each is a callable from a reader to indices, as a user's own can be."""

import math
import numbers
import random
import sys
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, get_args

import numpy as np

from .common import arguments, draws, times
from .errors import FrameOutOfRangeError, LimitExceededError
from .timeline import (
    TOLERANCE_SECONDS,
    Indices,
    Timeline,
    as_meant,
    clock_error,
    duration_of,
    frames_between,
    nearest,
    nearest_places,
    on_screen,
)

Short = Literal["repeat", "wrap", "raise"]

# A file can state any duration, so counts are bounded before their indices cost memory.
MOST_FRAMES_SELECTED = 10_000_000


@dataclass(frozen=True)
class Uniform:
    """`count` frames spread evenly from the first to the last in [start, end), repeating if need be.

    With `jitter`, they are a random frame from each of `count` equal parts. With `snap`, each is replaced by
    the nearest keyframe, which is far cheaper to decode.
    """

    count: int
    _: KW_ONLY
    start: float | None = None
    end: float | None = None
    snap: bool = False
    jitter: bool = False

    def __post_init__(self) -> None:
        _check_count(self, "count")
        arguments.flag("jitter", self.jitter)
        _check_times(self)

    def __call__(self, video: Timeline) -> Indices:
        return self._drawn(video, draws.new_seed() if self.jitter else 0)

    def _drawn(self, video: Timeline, seed: int) -> Indices:
        frames = frames_between(video, self.start, self.end)
        if not frames:
            return _indices([])
        if self.jitter:
            bounds = frames.start + np.arange(affordable(self.count) + 1) * len(frames) // self.count
            draw = draws.stream(seed, "jitter").random
            chosen = bounds[:-1] + _indices([draw() * length for length in np.diff(bounds).tolist()])
        elif self.count == 1:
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
        _check_rate(self)
        if self.min_frames is not None:
            _check_count(self, "min_frames", least=0)
        if self.max_frames is not None:
            _check_count(self, "max_frames", least=self.min_frames or 1)
        _check_times(self)

    def __call__(self, video: Timeline) -> Indices:
        start, fps = max(float(self.start or 0), 0), float(self.fps)
        end = min(math.inf if self.end is None else float(self.end), duration_of(video))
        start_error = times.allowance(self.start) if start else 0.0
        end_error = times.allowance(self.end) if end < duration_of(video) else 0.0
        drift = 0.0 if fps.is_integer() else times.rounding_error(self.fps) / fps
        span = max(end - start - TOLERANCE_SECONDS, 0)
        # A last time that may be the end itself is left out, but an allowance never costs a whole step.
        span -= min(start_error + end_error + drift * span, 0.5 / fps, span / 2)
        count = math.ceil(min(span * fps, sys.maxsize))
        bounded = min(max(count, self.min_frames or 0), self.max_frames or count + (self.min_frames or 0))
        if bounded != count and (not count or frames_between(video, self.start, self.end)):
            return Uniform(bounded, start=self.start, end=self.end, snap=self.snap)(video)
        # If the count is out of bounds here, one frame stays on screen throughout.
        elapsed = np.arange(affordable(count)) / fps if bounded == count else np.zeros(affordable(bounded))
        chosen = on_screen(video, as_meant(video, start + elapsed, start_error + drift * elapsed))
        return nearest(video.keyframes, chosen) if self.snap else chosen


@dataclass(frozen=True, init=False)
class AtTimes:
    """The frame on screen at each of these times, or with `nearest`, the one with the nearest timestamp.

    A frame whose timestamp is more than `tolerance` seconds from its time is a `FrameOutOfRangeError`.
    """

    seconds: tuple[float, ...]
    nearest: bool = False
    tolerance: float | None = None

    def __init__(
        self, seconds: float | Iterable[float], *, nearest: bool = False, tolerance: float | None = None
    ) -> None:
        plain: Any = seconds.tolist() if hasattr(seconds, "tolist") else seconds
        given = plain if isinstance(plain, Iterable) and not isinstance(plain, bytes) else [plain]
        if tolerance is not None and (tolerance := times.checked("tolerance", tolerance)) < 0:
            raise ValueError(f"tolerance must be at least 0, not {tolerance}")
        checked = tuple(times.checked("a time", time, within=seconds) for time in given)
        vars(self).update(seconds=checked, nearest=arguments.flag("nearest", nearest), tolerance=tolerance)

    def __call__(self, video: Timeline) -> Indices:
        duration = duration_of(video)
        meant = as_meant(video, np.array(self.seconds), np.array(list(map(times.allowance, self.seconds))))
        # A time just outside the video still has a nearest frame.
        slack = max(duration / len(video), self.tolerance or 0) if self.nearest else 0
        for time in meant.tolist():
            if not -slack - TOLERANCE_SECONDS <= time <= duration + slack + TOLERANCE_SECONDS:
                raise FrameOutOfRangeError(f"there is no frame at {time:g} s; the video lasts {duration:g} s")
        chosen = nearest_places(video.timestamps, meant) if self.nearest else on_screen(video, meant)
        if self.tolerance is not None:
            for time, found in zip(meant.tolist(), video.timestamps[chosen].tolist(), strict=True):
                if abs(found - time) > self.tolerance + TOLERANCE_SECONDS:
                    raise FrameOutOfRangeError(
                        f"the frame for {time:g} s starts at {found:g} s, which is {abs(found - time):.3g} s "
                        f"away (tolerance={self.tolerance:g})"
                    )
        return _indices(chosen)


@dataclass(frozen=True)
class Between:
    """Every frame whose timestamp is in [start, end)."""

    start: float | None
    end: float | None

    def __post_init__(self) -> None:
        _check_times(self)

    def __call__(self, video: Timeline) -> Indices:
        frames = frames_between(video, self.start, self.end)
        return np.arange(frames.start, frames.stop, dtype=np.int64)


@dataclass(frozen=True)
class RandomClip:
    """`length` frames from a random place: `stride` frames apart, or those on screen `1 / fps` apart.

    A video that is too `short` repeats its last frame, wraps round to its first, or raises
    `FrameOutOfRangeError`. A `seed` here takes the place of the read's.
    """

    length: int
    stride: int = 1
    seed: int | None = None
    _: KW_ONLY
    fps: float | None = None
    short: Short = "repeat"

    def __post_init__(self) -> None:
        _check_clip(self)
        if self.seed is not None:
            arguments.integer("seed", self.seed)

    def __call__(self, video: Timeline) -> Indices:
        return self._drawn(video, draws.new_seed() if self.seed is None else int(self.seed))

    def _drawn(self, video: Timeline, seed: int) -> Indices:
        return _clip(self, video, lambda starts: int(random.Random(seed).random() * starts))


@dataclass(frozen=True)
class ClipAt:
    """Like `RandomClip`, at a `position` from 0 (the start) to 1 (the last place where the clip fits)."""

    position: float
    length: int
    stride: int = 1
    _: KW_ONLY
    fps: float | None = None
    short: Short = "repeat"

    def __post_init__(self) -> None:
        object.__setattr__(self, "position", times.checked("position", self.position))
        arguments.fraction("position", self.position)
        _check_clip(self)

    def __call__(self, video: Timeline) -> Indices:
        return _clip(self, video, lambda starts: round(self.position * (starts - 1)))


@dataclass(frozen=True)
class Keyframes:
    """The frames at which decoding can start."""

    def __call__(self, video: Timeline) -> Indices:
        return video.keyframes.copy()


BuiltIn = Uniform | AtRate | AtTimes | Between | RandomClip | ClipAt | Keyframes


def _clip(clip: RandomClip | ClipAt, video: Timeline, place: Callable[[int], int]) -> Indices:
    """`place` picks the first frame, given how many leave room for the clip."""
    steps = np.arange(affordable(clip.length))
    if clip.fps is None:
        span = (clip.length - 1) * clip.stride
        if span >= len(video) and clip.short == "raise":
            raise FrameOutOfRangeError(f"the clip spans {span + 1} frames; the video has {len(video)}")
        frames = place(max(len(video) - span, 1)) + steps * clip.stride
        return _indices(frames % len(video) if clip.short == "wrap" else np.minimum(frames, len(video) - 1))
    fps, duration = float(clip.fps), duration_of(video)
    drift = 0.0 if fps.is_integer() else times.rounding_error(clip.fps) / fps
    # Each time is taken as late as it may be meant, so that it cannot fall just before its frame.
    elapsed = steps / fps * (1 + drift) + clock_error(video) + TOLERANCE_SECONDS
    starts = int(np.searchsorted(video.timestamps, duration - elapsed[-1]))
    if not starts and clip.short == "raise":
        raise FrameOutOfRangeError(f"the clip spans {clip.length / fps:g} s; the video lasts {duration:g} s")
    seconds = video.timestamps[place(max(starts, 1))] + elapsed
    return on_screen(video, seconds % duration if clip.short == "wrap" else seconds)


def affordable(count: int) -> int:
    if count > MOST_FRAMES_SELECTED:
        message = f"the selection has {count:,} frames; ask for at most {MOST_FRAMES_SELECTED:,} at a time"
        raise LimitExceededError(message, limit="max_output")
    return count


def _check_clip(clip: RandomClip | ClipAt) -> None:
    _check_count(clip, "length")
    _check_count(clip, "stride", most=1 << 31)
    arguments.choice("short", clip.short, get_args(Short))
    if clip.fps is not None:
        _check_rate(clip)
        if clip.stride != 1:
            raise ValueError("pass stride or fps, not both")


def _check_count(selection: BuiltIn, name: str, **bounds: int) -> None:
    """Store it as an int, since arithmetic on a numpy integer can overflow."""
    object.__setattr__(selection, name, arguments.count(name, getattr(selection, name), **bounds))


def _check_rate(selection: AtRate | RandomClip | ClipAt) -> None:
    _check_number(selection, "fps")
    if math.isinf(arguments.positive("fps", selection.fps)):
        raise ValueError("fps must be finite")


def _check_times(selection: Uniform | AtRate | Between) -> None:
    for name in ("start", "end"):
        if getattr(selection, name) is not None:
            _check_number(selection, name)


def _check_number(selection: BuiltIn, name: str) -> None:
    number = times.checked(name, given := getattr(selection, name))
    if not isinstance(given, numbers.Real):  # An array or a tensor could change, and has no useful hash.
        object.__setattr__(selection, name, number)


def _indices(values: Any) -> Indices:
    return np.asarray(values, dtype=np.int64)
