"""Finds the cuts, dissolves and fades in a run of tiny grey pictures.

A picture is a point in space, and `math.dist` is the one loop that is fast without numpy. So each frame costs
two distances: its *step* from the frame before, and its *detail*, the strength of its edges. Those choose the
few places that get a closer look.

- A **flash** adds light nearly everywhere for a moment, and the same scene follows it.
- A **cut** is a step that stands out from its neighbours, and that no shift of the picture explains.
- A **fade** is a steady walk away from a blank frame, in either direction.
- A **dissolve** mixes two pictures, so its middle lies near the line between its ends, and its edges cancel
  in part. Motion, however fast, leaves that line and keeps its edges.

Distances are root mean squares, in grey levels from 0 to 255. The thresholds come from the tuning footage of
`benchmarks/shots.py`, which measures them on other footage.
"""

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

WIDTH, HEIGHT = 32, 16

Span = tuple[int, int]  # The frames [start, stop) of a transition. A cut has none.
_Picture = Sequence[float]

_HIGH_BITS = int.from_bytes(b"\xfe" * WIDTH * HEIGHT)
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
        self._width, self._wholes = _without_bars(list(pictures))
        self._pictures = list(map(_narrowed, self._wholes))  # Only edges need the full width.
        self._root = math.sqrt(len(self._pictures[0]))
        self.steps = [0.0, *(self._apart(n, n + 1) for n in range(self._count - 1))]
        self._details = list(map(self._detail_of, self._pictures))
        self._known_edges: dict[bytes, _Picture] = {}

    def transitions(self) -> list[Span]:
        """Return them in order. None touches another."""
        found = list(self._remove_flashes())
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
        diagonal = self._width // 2 + 1
        return math.dist(picture[diagonal:], picture[:-diagonal]) / self._root

    def _edges(self, n: int) -> _Picture:
        if (whole := self._wholes[n]) not in self._known_edges:
            edges = map(operator.sub, whole[self._width + 1 :], whole)
            self._known_edges[whole] = operator.itemgetter(*edges)(_SOFTENED)
        return self._known_edges[whole]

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
        steps = self.steps
        for start in range(1, self._count - 1):
            if steps[start] < max(2 * _SMALLEST_STEP, 1.3 * steps[start - 1]):
                continue
            usual = self._brightness(start - 1)
            if (peak := self._brightness(start) - usual) < 0.5 * steps[start]:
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
            per_frame: list[list[Any]] = [self._wholes, self._pictures, self._details]
            for kept in per_frame:
                kept[start:stop] = kept[start - 1 : start] * (stop - start)
            steps[start : stop + 1] = [steps[start - 1]] * gap

    def _is_cut(self, n: int) -> bool:
        if (step := self.steps[n]) < _SMALLEST_STEP or step < 1.2 * min(self.steps[n - 1 : n + 2]):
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
        if not is_gradual or levels[knee] < 2 * _SMALLEST_STEP:
            return 0
        # What moves into a blank picture is at full strength from the start.
        early = next(n for n, level in enumerate(levels) if level > levels[knee] / 3)
        faint, full = (
            max(map(abs, map(operator.sub, self._pictures[blank + direction * n], self._pictures[blank])))
            for n in (early, knee)
        )
        return knee if faint / full < levels[early] / levels[knee] + 0.25 else 0

    def _dissolves(self, start: int, stop: int) -> list[Span]:
        """Try the windows whose middle has lost the most detail first."""
        windows, energies = [], {n: self._details[n] ** 2 for n in range(start, stop)}
        for half in {self._frames(seconds / 2) for seconds in _DISSOLVE_SECONDS}:
            stride = max(half // 3, 2)
            middles = range(start + half, stop - half, stride)
            losses = [0, *((energies[n - half] + energies[n + half]) / 2 - energies[n] for n in middles), 0]
            windows += [
                (lost, n - half, n + half)
                for n, before, lost, after in zip(middles, losses, losses[1:], losses[2:], strict=False)
                if lost > energies[n] / 8 and lost >= 0.75 * max(before, after)
            ]
        found: list[Span] = []
        for lost, first, last in sorted(windows, reverse=True):
            is_new = all(last <= other[0] or other[1] <= first for other in found)
            if is_new and self._is_mixture(first, last, lost):
                found.append(self._extent(first, last, start, stop))
        return found

    def _is_mixture(self, first: int, last: int, lost: float) -> bool:
        """Half of each of two pictures has `lost` a quarter of the energy of their difference."""
        middle = (first + last) // 2
        if (apart := self._apart(first, last)) < _SMALLEST_STEP:
            return False
        before, after = (self._apart(first, middle) / apart) ** 2, (self._apart(middle, last) / apart) ** 2
        off_line = (before + after) / 2 - 1 / 4
        if off_line > 0.5 or abs(before - after) > 0.4:
            return False
        difference = tuple(map(operator.sub, self._pictures[first], self._pictures[last]))
        cancelled = lost / max(self._detail_of(difference) ** 2 / 4, 1)
        # Motion in either scene moves the middle off the line. Then the rest must fit better.
        score = min(cancelled, 2 - cancelled) - 1.5 * off_line - 0.55
        if cancelled < 0.75 or score <= 0 or self._likeness(first, last) > 0.5:
            return False
        halves = {half: self._likeness(*half) for half in ((first, middle), (middle, last))}
        if score + sum(halves.values()) / 5 <= 0.17:  # A weak case must also look like its ends.
            return False
        # A smooth scene that slides by can pass all that. Two scenes that slide alike stay nearer the line.
        slides = (self._shifted_likeness(*half) > max(likeness, 0.45) for half, likeness in halves.items())
        return self._shifted_likeness(first, last) < 0.6 and not (off_line > 0.15 and all(slides))

    def _extent(self, first: int, last: int, start: int, stop: int) -> Span:
        """Return the frames of a dissolve: from where the walk from `first` to `last` sets in to its end."""
        length = last - first
        stride = max(length // 16, 1)
        frames = range(max(first - length, start), min(last + length + 1, stop), stride)
        scale = 2 * self._apart(first, last) ** 2
        progress = [(self._apart(first, n) ** 2 - self._apart(n, last) ** 2) / scale for n in frames]
        slope = 0.3 / length
        above = {n: share - slope * n for n, share in zip(frames, progress, strict=True)}
        begin = min((n for n in frames if 2 * n < first + last), key=above.__getitem__)
        end = max((n for n in frames if 2 * n > first + last), key=above.__getitem__)
        margin = (end - begin) // 10
        return max(begin - margin, start), min(end + 1 + margin, stop)


def _narrowed(picture: bytes) -> _Picture:
    """Average each two columns. As one long integer, all the bytes are done at once."""
    left, right = int.from_bytes(picture[::2]), int.from_bytes(picture[1::2])
    return tuple(((left & right) + (((left ^ right) & _HIGH_BITS) >> 1)).to_bytes(len(picture) // 2))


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
    right -= (right - left) % 2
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
