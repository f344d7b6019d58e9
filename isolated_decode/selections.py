"""The built-in ways to choose frames. Each is a callable from a reader to indices, as a user's own can be.

These classes check their arguments and make their random draws. `_sendable` gives the outcome as plain
values, to which `wire/selections` applies the arithmetic, in this process or in a worker.
"""

import functools
import math
import numbers
import random
from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Protocol, get_args

import numpy as np
from numpy.typing import NDArray

from isolated_decode_worker.wire import selections as arithmetic
from isolated_decode_worker.wire.messages import Unmet
from isolated_decode_worker.wire.selections import Selection
from isolated_decode_worker.wire.timeline import Timeline

from .common import arguments, draws, times
from .errors import FrameOutOfRangeError, LimitExceededError
from .results import Indices, VideoInfo

Short = Literal["repeat", "wrap", "raise"]


class Video(Protocol):
    """The part of a `VideoReader` that the built-in selections use."""

    def __len__(self) -> int: ...
    @property
    def info(self) -> VideoInfo: ...
    @property
    def timestamps(self) -> NDArray[np.float64]: ...
    @property
    def keyframes(self) -> Indices: ...


class TimelineOf:
    """A reader as a `Timeline`. It asks for timestamps and keyframes only if they are used."""

    def __init__(self, video: Video) -> None:
        self._video, self._length, self.duration = video, len(video), video.info.duration or 0.0

    def __len__(self) -> int:
        return self._length

    @functools.cached_property
    def timestamps(self) -> Sequence[float]:
        return np.asarray(self._video.timestamps, np.float64).data

    @functools.cached_property
    def keyframes(self) -> Sequence[int]:
        return np.asarray(self._video.keyframes, np.int64).data


class _BuiltIn:
    def __call__(self, video: Video) -> Indices:
        selection = self._sendable(draws.new_seed() if self._is_random else None)
        return as_indices(chosen(selection, TimelineOf(video)))

    @property
    def _is_random(self) -> bool:
        """Whether it needs a seed."""
        return False

    def _sendable(self, seed: int | None) -> Selection:
        raise NotImplementedError


@dataclass(frozen=True)
class Uniform(_BuiltIn):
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

    @property
    def _is_random(self) -> bool:
        return self.jitter

    def _sendable(self, seed: int | None) -> Selection:
        drawn = None
        if self.jitter:
            draw = draws.stream(seed or 0, "jitter").random
            drawn = array("d", [draw() for _ in range(affordable(self.count))]).tobytes()
        start, end = times.with_allowance(self.start), times.with_allowance(self.end)
        return "uniform", self.count, start, end, bool(self.snap), drawn


@dataclass(frozen=True)
class AtRate(_BuiltIn):
    """The frame on screen at `start + k / fps`.

    Where that makes fewer than `min_frames` or more than `max_frames`, it is `Uniform` of that bound. The
    count is a multiple of `multiple_of`: the last times are left out, and the bounds are rounded inward.
    """

    fps: float
    _: KW_ONLY
    min_frames: int | None = None
    max_frames: int | None = None
    multiple_of: int = 1
    start: float | None = None
    end: float | None = None
    snap: bool = False

    def __post_init__(self) -> None:
        _check_rate(self)
        _check_count(self, "multiple_of", most=arithmetic.MOST_FRAMES_SELECTED)
        if self.min_frames is not None:
            _check_count(self, "min_frames", least=0)
        if self.max_frames is not None:
            _check_count(self, "max_frames", least=self._least or self.multiple_of)
        _check_times(self)

    @property
    def _least(self) -> int:
        return -(self.min_frames or 0) // self.multiple_of * -self.multiple_of

    def _sendable(self, seed: int | None) -> Selection:
        start, end = times.with_allowance(self.start), times.with_allowance(self.end)
        most = self.max_frames and self.max_frames - self.max_frames % self.multiple_of
        return (
            "at_rate", float(self.fps), times.drift(self.fps), self._least, most, self.multiple_of,
            start, times.arithmetic_error(max(self.start or 0, 0)), end, bool(self.snap),
        )  # fmt: skip


@dataclass(frozen=True, init=False)
class AtTimes(_BuiltIn):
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

    def _sendable(self, seed: int | None) -> Selection:
        seconds, allowances = array("d", self.seconds), array("d", map(times.allowance, self.seconds))
        return (
            "at_times",
            seconds.tobytes(),
            allowances.tobytes(),
            self.nearest,
            self.tolerance and float(self.tolerance),
        )


@dataclass(frozen=True)
class Between(_BuiltIn):
    """Every frame whose timestamp is in [start, end)."""

    start: float | None
    end: float | None

    def __post_init__(self) -> None:
        _check_times(self)

    def _sendable(self, seed: int | None) -> Selection:
        return "between", times.with_allowance(self.start), times.with_allowance(self.end)


@dataclass(frozen=True)
class RandomClip(_BuiltIn):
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

    @property
    def _is_random(self) -> bool:
        return self.seed is None

    def _sendable(self, seed: int | None) -> Selection:
        draw = random.Random(seed if self.seed is None else int(self.seed)).random()
        return _clip(self, draw, is_drawn=True)


@dataclass(frozen=True)
class ClipAt(_BuiltIn):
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

    def _sendable(self, seed: int | None) -> Selection:
        return _clip(self, float(self.position), is_drawn=False)


@dataclass(frozen=True)
class Keyframes(_BuiltIn):
    """The frames at which decoding can start."""

    def _sendable(self, seed: int | None) -> Selection:
        return ("keyframes",)


BuiltIn = Uniform | AtRate | AtTimes | Between | RandomClip | ClipAt | Keyframes


def chosen(
    selection: Selection, video: Timeline, check: Callable[[int], object] | None = None
) -> Sequence[int]:
    try:
        return arithmetic.choose(selection, video, check)
    except Unmet as unmet:
        raise _error_for(unmet) from None


def affordable(count: int) -> int:
    try:
        return arithmetic.affordable(count)
    except Unmet as unmet:
        raise _error_for(unmet) from None


def as_indices(frames: Sequence[int]) -> Indices:
    if isinstance(frames, range):
        return np.arange(len(frames), dtype=np.int64) * frames.step + frames.start
    return np.array(frames, np.int64)


def _error_for(unmet: Unmet) -> Exception:
    if unmet.kind == "range":
        return FrameOutOfRangeError(unmet.message)
    return LimitExceededError(unmet.message, limit=unmet.kind)


def _clip(clip: RandomClip | ClipAt, place: float, *, is_drawn: bool) -> Selection:
    if clip.fps is None:
        return "clip_by_stride", place, is_drawn, clip.length, clip.short, clip.stride
    return "clip_by_rate", place, is_drawn, clip.length, clip.short, float(clip.fps), times.drift(clip.fps)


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
