"""From times to frame numbers, and from a segment's spans to its part of the video.

A frame is on screen from its timestamp until the next. People seldom have that timestamp exactly: it was
printed with a few decimals, or went through float32. So each time comes with an allowance, which says how far
that can have moved it. A time counts as the nearest start or end of a frame if that is within its allowance,
and so it never reaches past the nearest. The container may have rounded too: Matroska has 2/30 s as 67 ms.

Everything here bisects, so a timeline may work out its numbers as they are asked for.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from typing import Any, Generic, Protocol, TypeVar

from .messages import Unmet

_N = TypeVar("_N", covariant=True)

Time = Sequence[float]  # Seconds, and their allowance.
Span = Sequence[Any]  # ("times", Time, Time | None), or ("frames", int | None, int | None) as in a slice.

TOLERANCE_SECONDS = 1e-7  # So that 0.1 + 0.2 is not after the frame at 0.3.
# A segment's ends move to those of its frames, but no further than this. Beyond, the picture stands still.
_STILL_SECONDS = 0.1 + TOLERANCE_SECONDS
_FRAMES_TO_JUDGE_A_CLOCK, _TICK_SECONDS = 64, 0.001


class Numbers(Protocol[_N]):
    """Numbers that never fall. They are asked for only by places from 0 to their length."""

    def __len__(self) -> int: ...
    def __getitem__(self, place: int, /) -> _N: ...


class Timeline(Protocol):
    def __len__(self) -> int: ...
    @property
    def duration(self) -> float: ...
    @property
    def timestamps(self) -> Numbers[float]: ...
    @property
    def keyframes(self) -> Numbers[int]: ...


class Lazy(Generic[_N]):
    """`Numbers` that a function works out."""

    def __init__(self, length: int, number_at: Callable[[int], _N]) -> None:
        self._length, self._number_at = length, number_at

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, place: int, /) -> _N:
        return self._number_at(place)


def listed(numbers: Numbers[_N]) -> list[_N]:
    return list(map(numbers.__getitem__, range(len(numbers))))


def end_of(video: Timeline, frame: int) -> float:
    return video.timestamps[frame + 1] if frame + 1 < len(video) else video.duration


def as_meant(video: Timeline, seconds: float, allowance: float) -> float:
    following = bisect_left(video.timestamps, seconds)
    later = end_of(video, following - 1)
    earlier = video.timestamps[following - 1] if following else later
    bound = later if abs(later - seconds) < abs(seconds - earlier) else earlier
    if (off := abs(bound - seconds)) <= allowance or (off < _TICK_SECONDS and off <= clock_slack(video)):
        return bound
    return seconds


def on_screen(video: Timeline, seconds: float) -> int:
    return max(bisect_right(video.timestamps, seconds + TOLERANCE_SECONDS) - 1, 0)


def frames_between(video: Timeline, start: Time | None, end: Time | None) -> range:
    def first_from(time: Time) -> int:
        return bisect_left(video.timestamps, as_meant(video, *time) - TOLERANCE_SECONDS)

    return range(0 if start is None else first_from(start), len(video) if end is None else first_from(end))


def nearest_place(numbers: Numbers[float], value: float) -> int:
    """Return the place of the nearest number; the earlier one on a tie."""
    after = min(bisect_left(numbers, value), len(numbers) - 1)
    before = max(after - 1, 0)
    return after if abs(numbers[after] - value) < abs(value - numbers[before]) else before


def clock_error(video: Timeline) -> float:
    """Return how far off the time between two frames is, if the container rounds times to milliseconds.

    Matroska stores 30 fps as 0, 33, 67, 100 ms. Steps of 1/30 s would hit some frames twice, and miss others.
    """
    durations, start = set(), 1000 * video.timestamps[0]
    for frame in range(min(len(video), _FRAMES_TO_JUDGE_A_CLOCK)):
        if abs(start - round(start, 0)) > 1e-6:
            return 0.0
        end = 1000 * end_of(video, frame)
        durations.add(round(end - start, 0))
        start = end
    # Rounding makes some frames last a millisecond longer than others. A dropped frame does not hide that.
    return _TICK_SECONDS if any(duration + 1 in durations for duration in durations) else 0.0


def clock_slack(video: Timeline) -> float:
    """Return the allowance for a clock that rounds: less than a whole tick, and far less than a frame."""
    return min(0.99 * clock_error(video), 0.15 * video.duration / len(video))


class Cut:
    """A part of a video, as a timeline of its own. Its attributes count in the whole video."""

    def __init__(
        self, whole: Timeline, frames: range, start: float, end: float, asked: tuple[float, float]
    ) -> None:
        self.whole, self.frames, self.start, self.end = whole, frames, start, end
        self.asked = asked  # The times before they were moved to the frames.
        # Frames may share a timestamp, and a video must last for some time.
        self.duration = max(end - start, TOLERANCE_SECONDS)
        times = whole.timestamps
        self.timestamps = Lazy(len(frames), lambda frame: max(times[frames[frame]] - start, 0.0))

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def keyframes(self) -> Numbers[int]:
        """A read can always begin at frame 0, as in a video that starts in the middle of a GOP."""
        keyframes, first = self.whole.keyframes, self.frames.start
        skipped = bisect_right(keyframes, first)
        count = bisect_left(keyframes, self.frames.stop) - skipped
        return Lazy(1 + count, lambda place: place and keyframes[skipped + place - 1] - first)

    def within(self, span: Span) -> "Cut":
        kind, start, end = span
        return self._of_frames(start, end) if kind == "frames" else self._of_times(start, end)

    def _of_frames(self, start: int | None, stop: int | None) -> "Cut":
        if not (frames := self.frames[start:stop]):
            until = "on" if stop is None else f"to {stop}"
            raise Unmet("range", f"there is no frame from {start or 0} {until}; the video has {len(self)}")
        first, last = (max(self.whole.timestamps[frames[at]], self.start) for at in (0, -1))
        return Cut(self.whole, frames, first, self._end_of(frames[-1]), (first, last))

    def _of_times(self, start: Time, end: Time | None) -> "Cut":
        since = self.start + max(as_meant(self, *start), 0)
        until = self.end if end is None else min(self.start + as_meant(self, *end), self.end)
        inside = frames_between(self, start, end)
        frames, times = self.frames[inside.start : inside.stop], self.whole.timestamps
        begins = max(times[frames.start], self.start) if frames else since
        if inside.start and since < until - TOLERANCE_SECONDS:
            shown = self.frames[inside.start - 1]
            if self._end_of(shown) - (since if frames else times[shown]) > _STILL_SECONDS:
                frames, begins = range(shown, max(frames.stop, shown + 1)), since
        if not frames:
            asked = f"from {start[0]:g} s " + ("on" if end is None else f"to {end[0]:g} s")
            raise Unmet("range", f"there is no frame {asked}; the video lasts {self.duration:g} s")
        ends = self._end_of(frames[-1])
        asked_for = max(since, self.asked[0]), min(until, self.asked[1])
        return Cut(self.whole, frames, begins, until if ends - until > _STILL_SECONDS else ends, asked_for)

    def _end_of(self, frame: int) -> float:
        return self.whole.timestamps[frame + 1] if frame + 1 < self.frames.stop else self.end


def cut(spans: Sequence[Span], video: Timeline, sound: float) -> Cut:
    """Return the part that these spans take, each from within the one before. Raises `Unmet`.

    `sound` is how long the video's sound lasts.
    """
    kind, start, end = spans[0]
    lasts = video.duration
    is_range_of_time = kind == "times" and (start[0] > 0 or end is not None)
    if is_range_of_time and sound > lasts + _STILL_SECONDS:  # The last picture stays while the sound goes on.
        lasts = sound
    part = Cut(video, range(len(video)), 0.0, lasts, (0.0, math.inf))
    for span in spans:
        part = part.within(span)
    return part
