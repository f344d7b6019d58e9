"""The arithmetic of the built-in selections, over plain values that can be sent.

A selection is a name from `_CHOOSERS`, followed by that function's arguments. The parent has checked them,
and has made any random draws, each of which comes as a number in [0, 1).
"""

import itertools
import math
import sys
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from .messages import Unmet
from .timeline import (
    TOLERANCE_SECONDS,
    Time,
    Timeline,
    as_meant,
    clock_error,
    clock_slack,
    frames_between,
    listed,
    nearest_place,
    on_screen,
)

Selection = Sequence[Any]

# A file can state any duration, so counts are bounded before their indices cost memory.
MOST_FRAMES_SELECTED = 10_000_000
_MOST_FRAMES_UNCHECKED = 4096  # So many take only milliseconds to work out.


class _Pending(NamedTuple):
    """Frames that take time to work out, and whose number is known before that."""

    length: int
    frames: Iterable[int]


def choose(
    selection: Selection, video: Timeline, check: Callable[[int], object] | None = None
) -> Sequence[int]:
    """Return the frames, in the order asked for. Raises `Unmet`.

    `check` gets the length of a selection that takes long to work out, and refuses it by raising. Consecutive
    frames stay a range, so that their size can be refused before they take any memory.
    """
    chosen = _CHOOSERS[selection[0]](video, *selection[1:])
    if not isinstance(chosen, _Pending):
        return chosen
    affordable(chosen.length)
    if check and chosen.length > _MOST_FRAMES_UNCHECKED:
        check(chosen.length)
    return list(chosen.frames)


def affordable(count: int) -> int:
    if count > MOST_FRAMES_SELECTED:
        message = f"the selection has {count:,} frames; ask for at most {MOST_FRAMES_SELECTED:,} at a time"
        raise Unmet("max_output", message)
    return count


def _numbers(video: Timeline, numbers: bytes) -> Sequence[int]:
    frames, length = memoryview(numbers).cast("q").tolist(), len(video)
    if not frames or (min(frames) >= 0 and max(frames) < length):
        return frames
    for frame in frames:
        if not -length <= frame < length:
            raise Unmet("range", f"there is no frame {frame}; the video has {length} frames")
    return [frame % length for frame in frames]


def _slice(video: Timeline, start: int | None, stop: int | None, step: int | None) -> Sequence[int]:
    return range(len(video))[start:stop:step]


def _keyframes(video: Timeline) -> Sequence[int]:
    return listed(video.keyframes)


def _uniform(
    video: Timeline, count: int, start: Time | None, end: Time | None, snap: bool, draws: bytes | None
) -> _Pending:
    if not (frames := frames_between(video, start, end)):
        return _Pending(0, ())
    if draws is not None:
        bounds = (frames.start + part * len(frames) // count for part in range(count + 1))
        parts = zip(itertools.pairwise(bounds), memoryview(draws).cast("d"), strict=True)
        chosen: Iterable[int] = (first + int(draw * (stop - first)) for (first, stop), draw in parts)
    elif count == 1:
        chosen = [frames[len(frames) // 2]]
    else:
        step = (len(frames) - 1) / (count - 1)
        chosen = (round(place * step + frames.start) for place in range(count))
    return _Pending(count, _snapped(video, chosen) if snap else chosen)


def _at_rate(
    video: Timeline,
    fps: float,
    drift: float,
    least: int,
    most: int | None,
    multiple_of: int,
    start: Time | None,
    start_error: float,
    end: Time | None,
    snap: bool,
) -> _Pending:
    """`drift` is the relative error of `fps`. Each step has that and `start_error` as its allowance."""
    since = max(as_meant(video, *start), 0) if start else 0.0
    until = min(as_meant(video, *end), video.duration) if end else video.duration
    end_error = end[1] if end and until < video.duration else 0.0
    span = max(until - since - TOLERANCE_SECONDS, 0)
    # A last time that may be the end itself is left out, but an allowance never costs a whole step.
    span -= min(start_error + end_error + drift * span, 0.5 / fps, span / 2)
    count = math.ceil(min(span * fps, sys.maxsize))
    if count:
        count, least = max(count - count % multiple_of, 1), max(least, multiple_of)
    bounded = min(max(count, least), most or count + least)
    if bounded == count:
        slack = clock_slack(video)
        steps = (step / fps for step in range(count))
        times = (as_meant(video, since + step, max(start_error + drift * step, slack)) for step in steps)
        chosen = (on_screen(video, time) for time in times)
    elif not count or frames_between(video, start, end):
        return _uniform(video, bounded, start, end, snap, None)
    else:  # One frame stays on screen throughout.
        chosen = (on_screen(video, since) for _ in range(bounded))
    return _Pending(bounded, _snapped(video, chosen) if snap else chosen)


def _at_times(
    video: Timeline, seconds: bytes, allowances: bytes, nearest: bool, tolerance: float | None
) -> _Pending:
    duration, timestamps = video.duration, video.timestamps
    # A time just outside the video still has a nearest frame.
    slack = (max(duration / len(video), tolerance or 0) if nearest else 0) + TOLERANCE_SECONDS

    def frame_at(given: float, allowance: float) -> int:
        if not -slack <= (time := as_meant(video, given, allowance)) <= duration + slack:
            raise Unmet("range", f"there is no frame at {time:g} s; the video lasts {duration:g} s")
        frame = nearest_place(timestamps, time) if nearest else on_screen(video, time)
        if tolerance is not None and (off := abs(timestamps[frame] - time)) > tolerance + TOLERANCE_SECONDS:
            found = f"the frame for {time:g} s starts at {timestamps[frame]:g} s"
            raise Unmet("range", f"{found}, which is {off:.3g} s away (tolerance={tolerance:g})")
        return frame

    times = memoryview(seconds).cast("d")
    return _Pending(len(times), map(frame_at, times, memoryview(allowances).cast("d")))


def _clip_by_stride(
    video: Timeline, place: float, is_drawn: bool, length: int, short: str, stride: int
) -> range | _Pending:
    span, count = (affordable(length) - 1) * stride, len(video)
    if span < count:
        first = _start_among(count - span, place, is_drawn)
        return range(first, first + span + 1, stride)
    if short == "raise":
        raise Unmet("range", f"the clip spans {span + 1} frames; the video has {count}")
    frames = range(0, span + 1, stride)
    return _Pending(length, (frame % count if short == "wrap" else min(frame, count - 1) for frame in frames))


def _clip_by_rate(
    video: Timeline, place: float, is_drawn: bool, length: int, short: str, fps: float, drift: float
) -> _Pending:
    duration, error = video.duration, clock_error(video)

    def offset(step: int) -> float:
        """Each time is taken as late as it may be meant, so that it cannot fall just before its frame."""
        return step / fps * (1 + drift) + error + TOLERANCE_SECONDS

    starts = bisect_left(video.timestamps, duration - offset(affordable(length) - 1))
    if not starts and short == "raise":
        raise Unmet("range", f"the clip spans {length / fps:g} s; the video lasts {duration:g} s")
    start = video.timestamps[_start_among(max(starts, 1), place, is_drawn)]
    times = (start + offset(step) for step in range(length))
    return _Pending(
        length, (on_screen(video, time % duration if short == "wrap" else time) for time in times)
    )


def _start_among(starts: int, place: float, is_drawn: bool) -> int:
    return int(place * starts) if is_drawn else round(place * (starts - 1))


def _snapped(video: Timeline, frames: Iterable[int]) -> Iterator[int]:
    keyframes = video.keyframes
    return (keyframes[nearest_place(keyframes, frame)] for frame in frames)


_CHOOSERS: dict[str, Callable[..., Sequence[int] | _Pending]] = {
    "numbers": _numbers,
    "slice": _slice,
    "keyframes": _keyframes,
    "between": frames_between,
    "uniform": _uniform,
    "at_rate": _at_rate,
    "at_times": _at_times,
    "clip_by_stride": _clip_by_stride,
    "clip_by_rate": _clip_by_rate,
}
