"""Finds the cuts, dissolves and fades in a run of tiny grey pictures.

A picture is a point in space, and `math.dist` is the one loop that is fast without numpy. So each frame costs
two distances: its *step* from the frame before, and its *detail*, the strength of its edges. Those choose the
few places that get a closer look.

- A **flash** adds light nearly everywhere for a moment, and the same scene follows it.
- A **cut** is a step that stands out from its neighbours, and that no shift of the picture explains.
- A **fade** is a steady walk away from a blank frame, in either direction.
- A **dissolve** mixes two pictures, so its middle lies near the line between its ends, and its edges cancel
  in part. Motion, however fast, leaves that line and keeps its edges.

Distances are root mean squares, in grey levels from 0 to 255. `benchmarks/shots.py` measures the thresholds.
"""

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Sequence

WIDTH, HEIGHT = 32, 16

Span = tuple[int, int]  # The frames [start, stop) of a transition. A cut has none.
_Picture = Sequence[float]

_BAR_LEVEL = 16
_SMALLEST_STEP = 4.0
_BLANK_DETAIL = 2.0
_FLASH_SECONDS, _FADE_SECONDS, _BLANK_SECONDS = 0.3, 3.0, 2.0
_DISSOLVE_SECONDS = 0.25, 0.4, 0.6, 0.9, 1.3, 1.9, 2.8
# Strong edges count no more than clear ones, or a logo would make all scenes alike.
_SOFTENED = [math.tanh(edge / 16) for edge in (*range(256), *range(-255, 0))]


class Run:
    """Frames that follow one another."""

    def __init__(self, pictures: list[bytes], fps: float) -> None:
        self._fps, self._count = fps, len(pictures)
        self._width, pictures = _without_bars(pictures)
        self._pictures = list(map(tuple, pictures))
        self._root = math.sqrt(len(pictures[0]))
        self.steps = [0.0, *(self._apart(n, n + 1) for n in range(self._count - 1))]
        self._details = list(map(self._detail_of, self._pictures))
        self._edges = functools.lru_cache(64)(self._edges_of)

    def transitions(self) -> list[Span]:
        """Return them in order. None touches another."""
        found = list(self._remove_flashes())
        self._energies = [detail**2 for detail in self._details]
        cuts = [n for n in range(1, self._count) if self._is_cut(n)]
        fades = list(self._fades())
        found += [(n, n) for n in cuts] + fades
        for (_, start), (stop, _) in itertools.pairwise(merged([(0, 0), *found, (self._count,) * 2])):
            found += self._dissolves(start, stop)
        return merged(found)

    def _frames(self, seconds: float) -> int:
        return max(round(seconds * self._fps), 2)

    def _apart(self, one: int, other: int) -> float:
        return math.dist(self._pictures[one], self._pictures[other]) / self._root

    def _detail_of(self, picture: _Picture) -> float:
        return math.dist(picture[self._width + 1 :], picture[: -self._width - 1]) / self._root

    def _edges_of(self, n: int) -> _Picture:
        edges = map(operator.sub, self._pictures[n][self._width + 1 :], self._pictures[n])
        softened: _Picture = operator.itemgetter(*edges)(_SOFTENED)
        return softened

    def _brightness(self, n: int) -> float:
        return sum(self._pictures[n]) / self._root**2

    def _likeness(self, one: int, other: int) -> float:
        """Return the correlation of two frames' edges, which a change of light leaves alone."""
        return _correlation(self._edges(one), self._edges(other))

    def _shifted_likeness(self, one: int, other: int) -> float:
        first, second, best = self._edges(one), self._edges(other), 0.0
        for shift in (*range(1, 7), self._width - 1, self._width, self._width + 1, 2 * self._width):
            for left, right in ((first[shift:], second[:-shift]), (first[:-shift], second[shift:])):
                best = max(best, _correlation(left, right))
        return best

    def _remove_flashes(self) -> Iterator[Span]:
        """Put the frame before a flash in its place. A flash that leads to another scene is a transition."""
        steps, pictures = self.steps, self._pictures
        for start in range(1, self._count - 1):
            if steps[start] < max(2 * _SMALLEST_STEP, 1.3 * steps[start - 1]):
                continue
            usual = self._brightness(start - 1)
            if (peak := self._brightness(start) - usual) < 0.6 * steps[start]:
                continue
            for stop in range(start + 1, min(start + self._frames(_FLASH_SECONDS) + 1, self._count)):
                peak = max(peak, excess := self._brightness(stop) - usual)
                if excess < 0.25 * peak:
                    break
            else:
                continue
            gap = stop - start + 1
            earlier, later = max(start - 1 - gap, 0), min(stop + gap, self._count - 1)
            moved = max(self._apart(earlier, start - 1), self._apart(stop, later))
            if self._apart(start - 1, stop) > 2 * moved + 1 and self._likeness(start - 1, stop) < 0.4:
                yield start, stop
            for n in range(start, stop):
                pictures[n], self._details[n] = pictures[start - 1], self._details[start - 1]
            steps[start : stop + 1] = [steps[start - 1]] * gap
            self._edges.cache_clear()

    def _is_cut(self, n: int) -> bool:
        if (step := self.steps[n]) < _SMALLEST_STEP:
            return False
        if step < 1.2 * min(self.steps[max(n - 1, 0) : n + 2]):
            return False
        # Repeated frames are passed over, and so is the largest step, which may be another cut.
        sides = self.steps[max(n - 6, 0) : n][::-1], self.steps[n + 1 : n + 7]
        near = [each for side in sides for each in [other for other in side if other > step / 8][:2]]
        ratio = step / sorted([step / 8, step / 8, *near])[-2]
        if ratio < 1.2:
            return False
        likeness = self._likeness(n - 1, n)
        if ratio > 4:
            return likeness < 0.5 or (likeness < 0.85 and step > 3 * _SMALLEST_STEP)
        most = 0.35 + 0.1 * (ratio - 1)
        return step > 2 * _SMALLEST_STEP and likeness < most and self._shifted_likeness(n - 1, n) < most

    def _fades(self) -> Iterator[Span]:
        details, reach = self._details, self._frames(0.3)

        def is_blank(n: int) -> bool:
            """A quick fade may turn before it is quite blank."""
            if details[n] >= 4 * _BLANK_DETAIL or details[n] < _BLANK_DETAIL:
                return details[n] < _BLANK_DETAIL
            sides = details[max(n - reach, 0) : n + 1], details[n : n + reach + 1]
            return details[n] == min(map(min, sides)) and 4 * details[n] < min(map(max, sides))

        for blank, group in itertools.groupby(range(self._count), is_blank):
            if blank:
                frames = list(group)
                first, last = frames[0], frames[-1]
                out, back = self._ramp(first, -1), self._ramp(last, 1)
                if (out or back) and len(frames) <= self._frames(_BLANK_SECONDS):
                    yield first - out, last + 1 + back
                else:
                    yield from [(first - out, first + 1)] * bool(out) + [(last, last + 1 + back)] * bool(back)

    def _ramp(self, blank: int, direction: int) -> int:
        """Return how many frames beside a blank one are a fade."""
        reach, levels = self._frames(0.15), []
        for n in range(blank, blank + direction * self._frames(_FADE_SECONDS), direction):
            if not 0 <= n < self._count:
                break
            levels.append(self._apart(blank, n))
            if (length := len(levels) - 1 - reach) > 0:
                slope = (levels[-1] - levels[length]) / reach
                if slope < 0.35 * levels[length] / length:
                    break
        # The knee is where the levels lie furthest above a line of half their slope.
        slope = levels[-1] / len(levels) / 2
        knee = max(range(len(levels)), key=lambda n: levels[n] - slope * n)
        is_gradual = knee > 1 and max(map(operator.sub, levels[1:], levels)) < 0.6 * levels[knee]
        return knee if is_gradual and levels[knee] > 2 * _SMALLEST_STEP else 0

    def _dissolves(self, start: int, stop: int) -> list[Span]:
        candidates, energies = [], self._energies
        for half in {self._frames(seconds / 2) for seconds in _DISSOLVE_SECONDS}:
            for middle in range(start + half, stop - half, max(half // 3, 2)):
                first, last = middle - half, middle + half
                has_lost_detail = energies[middle] < 0.45 * (energies[first] + energies[last])
                if has_lost_detail and (score := self._mixing(first, middle, last)):
                    candidates.append((score, first, last))
        found: list[Span] = []
        for _, first, last in sorted(candidates, reverse=True):
            if all(last <= other[0] or other[1] <= first for other in found) and not self._is_pan(
                first, last
            ):
                found.append(self._extent(first, last, start, stop))
        return found

    def _is_pan(self, first: int, last: int) -> bool:
        """A smooth scene that slides by can pass for a mixture."""
        halves = itertools.pairwise((first, (first + last) // 2, last))
        return all(self._shifted_likeness(*half) > max(self._likeness(*half), 0.45) for half in halves)

    def _mixing(self, first: int, middle: int, last: int) -> float:
        """Return how clearly the middle frame is a mixture of two scenes, or 0."""
        a, m, b = self._energies[first], self._energies[middle], self._energies[last]
        lost = (a + b) / 2 - m
        if (apart := self._apart(first, last)) < 2 * _SMALLEST_STEP:
            return 0
        before, after = (self._apart(first, middle) / apart) ** 2, (self._apart(middle, last) / apart) ** 2
        off_line = (before + after) / 2 - 1 / 4
        if off_line > 0.5 or abs(before - after) > 0.4:
            return 0
        difference = tuple(map(operator.sub, self._pictures[first], self._pictures[last]))
        cancelled = lost / max(self._detail_of(difference) ** 2 / 4, 1)
        score = min(cancelled, 2 - cancelled) - 1.5 * off_line - 0.55
        if score <= 0 or self._likeness(first, last) > 0.5:
            return 0
        # A weak case must also look like its ends.
        resemblance = self._likeness(first, middle) + self._likeness(middle, last)
        return score * apart if score + resemblance / 5 > 0.17 else 0

    def _extent(self, first: int, last: int, start: int, stop: int) -> Span:
        """Return the frames of the dissolve that is seen between `first` and `last`."""
        length = last - first
        frames = range(max(first - length, start), min(last + length + 1, stop))
        scale = 2 * self._apart(first, last) ** 2
        progress = [(self._apart(first, n) ** 2 - self._apart(n, last) ** 2) / scale for n in frames]
        slope = 0.3 / length
        above = {n: share - slope * n for n, share in zip(frames, progress, strict=True)}
        middle = (first + last) // 2
        begin = min(range(frames[0], middle), key=above.__getitem__)
        end = max(range(middle + 1, frames[-1] + 1), key=above.__getitem__)
        margin = (end - begin) // 10
        return max(begin - margin, start), min(end + 1 + margin, stop)


def _correlation(one: _Picture, other: _Picture) -> float:
    a, b = math.hypot(*one), math.hypot(*other)
    return (a * a + b * b - math.dist(one, other) ** 2) / max(2 * a * b, 1)


def _without_bars(pictures: list[bytes]) -> tuple[int, list[bytes]]:
    """Cut off what is always black, since its edges would make all scenes alike. Also return the width."""
    lit = functools.reduce(operator.or_, map(int.from_bytes, pictures[::4])).to_bytes(WIDTH * HEIGHT)
    rows = [row for row in range(HEIGHT) if max(lit[row * WIDTH : (row + 1) * WIDTH]) >= _BAR_LEVEL]
    columns = [column for column in range(WIDTH) if max(lit[column::WIDTH]) >= _BAR_LEVEL]
    if min(len(rows), len(columns)) < 6 or (len(rows), len(columns)) == (HEIGHT, WIDTH):
        return WIDTH, pictures
    # The cells beside a bar are partly bar.
    top, bottom = (rows[0] + 1, rows[-1]) if len(rows) < HEIGHT else (0, HEIGHT)
    left, right = (columns[0] + 1, columns[-1]) if len(columns) < WIDTH else (0, WIDTH)
    inside = operator.itemgetter(*(slice(y * WIDTH + left, y * WIDTH + right) for y in range(top, bottom)))
    return right - left, [b"".join(inside(picture)) for picture in pictures]


def merged(spans: list[Span]) -> list[Span]:
    """Return them in order, with those that touch as one."""
    result: list[Span] = []
    for start, stop in sorted(spans):
        if result and start <= result[-1][1]:
            start, stop = result[-1][0], max(result.pop()[1], stop)
        result.append((start, stop))
    return result
