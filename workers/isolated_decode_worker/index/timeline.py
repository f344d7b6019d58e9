"""Turns a container's timestamps into seconds from the first frame that never go back."""

import itertools
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from ..packets import UNKNOWN

_FALLBACK_RATE = 25


@dataclass
class Timestamps:
    """Each frame's seconds from the first, worked out when they are asked for."""

    ticks: Sequence[float]
    unit: int
    per_second: int
    # Where the container's clock went back: the frame, and the seconds added to its times from there on.
    joins: dict[int, float] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.ticks)

    def __getitem__(self, frame: int) -> float:
        return (self.ticks[frame] - self.ticks[0]) * self.unit / self.per_second

    def tobytes(self, frames: Iterable[int] | None = None) -> bytes:
        first, unit, per_second = self.ticks[0], self.unit, self.per_second
        ticks = self.ticks if frames is None else map(self.ticks.__getitem__, frames)
        return array("d", [(time - first) * unit / per_second for time in ticks]).tobytes()


def timeline(
    times: Sequence[int], last_duration: int, time_base: Fraction, stated_rate: Fraction | None
) -> tuple[Timestamps, float, float]:
    """Return each frame's time, the container's time for the first frame, and the video's duration."""
    unit, ticks = time_base.numerator, time_base.denominator
    is_regular = isinstance(times, range) or (times[0] != UNKNOWN and sorted(times) == list(times))
    # Without a stated rate, FFmpeg makes durations up from the time base.
    has_last_duration = last_duration > 0 and stated_rate is not None
    step = 0.0 if is_regular and has_last_duration else frame_duration(times, time_base, stated_rate)
    # Only differences become floats: a frame's duration would vanish beside a large enough time.
    origin = next((time for time in times if time != UNKNOWN), 0)
    mended: Sequence[float] = times
    shifts: dict[int, float] = {}
    if not isinstance(times, range):
        mended = array("q", times) if is_regular else _mend(times, origin, step, shifts)
    first = mended[0]
    seconds = Timestamps(mended, unit, ticks, {at: shift * unit / ticks for at, shift in shifts.items()})
    duration = mended[-1] - first + (last_duration if has_last_duration else step)
    return seconds, (first if is_regular else origin + first) * unit / ticks, duration * unit / ticks


def frame_duration(times: Sequence[int], time_base: Fraction, stated_rate: Fraction | None) -> float:
    if isinstance(times, range):
        return times.step
    steps = sorted(b - a for a, b in itertools.pairwise(times) if UNKNOWN != a < b)
    return steps[len(steps) // 2] if steps else float(1 / (time_base * (stated_rate or _FALLBACK_RATE)))


def _mend(times: Sequence[int], origin: int, step: float, shifts: dict[int, float]) -> "array[float]":
    """Count from `origin`, the first time that is known.

    A missing or backward time becomes the previous one plus `step`, and later ones shift with it. Each new
    shift is noted in `shifts`, since the sound has to follow it.
    """
    leading = next((count for count, time in enumerate(times) if time != UNKNOWN), 0)
    previous = -(leading + 1) * step
    mended, shift = array("d"), 0.0
    for time in times:
        if time == UNKNOWN:
            previous += step
        else:
            if time - origin + shift < previous:
                shift = shifts[len(mended)] = previous + step - (time - origin)
            previous = max(time - origin + shift, previous)  # Whatever the rounding.
        mended.append(previous)
    return mended
