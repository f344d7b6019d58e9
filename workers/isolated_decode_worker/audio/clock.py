"""Decides when to believe a timestamp, and when to go on counting samples.

Counting keeps the sound free of clicks, and timestamps keep it with its picture. The two differ for three
reasons. Timestamps are rounded. They wobble, where a recorder stamps packets with the time of their arrival.
And they step, where sound is really missing or overlaps. Only a step lasts, so a piece whose timestamp leaves
the count is judged by the second of sound that follows it.
"""

import collections
import itertools
import statistics
from collections.abc import Callable, Iterator

from .pieces import LEAST_GAP_SECONDS, RESET_SECONDS, Piece, is_gap

ALLOWED_ERROR_SECONDS = 0.0009

_STEADY_ERROR_SECONDS = 0.0005
# A step must be steady for the first of these, and not be taken back within the second.
_STEADY_SECONDS, _STEADY_ANCHORS = 0.5, 3
_LASTING_SECONDS, _LASTING_ANCHORS = 1.0, 8
_FARTHEST_SECONDS, _FARTHEST_PIECES = 4.0, 4096
_LEAST_EVIDENCE_SECONDS = 0.2
_LARGEST_WOBBLE_SECONDS = 0.05
_LONGEST_OVERLAP_SECONDS = 10.0


class Clock:
    """Passes pieces on, and looks ahead of them. `origin` is the time from which their samples are counted.

    `tick` is the unit of the timestamps, or None where FFmpeg only counts packets. `on_step` is called where
    another recording may begin.
    """

    def __init__(
        self,
        pieces: Iterator[Piece],
        origin: float,
        tick: float | None,
        on_step: Callable[[], None] = lambda: None,
        *,
        has_picture: bool = False,
    ) -> None:
        self.origin = self._first_time = origin
        self.ahead = collections.deque[Piece]()
        self._pieces, self._tick, self._on_step, self._has_picture = pieces, tick, on_step, has_picture
        self._allowed = max(ALLOWED_ERROR_SECONDS, tick or 0)

    def __iter__(self) -> Iterator[Piece]:
        while piece := (self.ahead.popleft() if self.ahead else next(self._pieces, None)):
            yield piece

    def continue_with(self, pieces: Iterator[Piece]) -> None:
        self._pieces = pieces
        self.ahead.clear()

    def settle(self, first: Piece) -> None:
        """Go by the timestamps after the first, which an encoder's delay or a muxer often displaces."""
        counted, seen = first.duration, [first]
        for piece in itertools.islice(self, 0 if self._tick is None or first.follows_loss else 2):
            seen.append(piece)
            if piece.follows_loss or piece.is_placed or piece.time is None:
                break
            if self._allowed < abs(late := piece.time - self.origin - counted) < _LARGEST_WOBBLE_SECONDS:
                self.origin = self._first_time = self.origin + self._lasting(piece, late)
                break
            counted += piece.duration
        self.ahead.extendleft(reversed(seen))

    def lateness(self, piece: Piece, counted: float) -> float:
        """Return how much later than the count of samples the timestamp of a piece after a loss is."""
        self.origin = self._first_time if piece.is_placed else self.origin
        late = 0.0 if piece.time is None else piece.time - self.origin - counted
        if late < -RESET_SECONDS:
            self._on_step()
        return late

    def step(self, piece: Piece, counted: float) -> float:
        """Return how long the sound pauses before this piece, or minus how long it overlaps."""
        if piece.time is None:
            return 0.0
        if piece.is_placed:
            self.origin = self._first_time
            return piece.time - self.origin - counted
        if abs(late := piece.time - self.origin - counted) <= self._allowed:
            return 0.0
        if abs(step := self._lasting(piece, late)) > LEAST_GAP_SECONDS:
            self._on_step()
        if step < -RESET_SECONDS:
            starts_again = piece.time < self._first_time + RESET_SECONDS or step < -_LONGEST_OVERLAP_SECONDS
            if starts_again or not self._has_picture:  # No picture says where it belongs, so it follows on.
                self.origin += late
                return 0.0
        return step

    def _lasting(self, piece: Piece, late: float) -> float:
        """Return as much of a piece's lateness as those after it keep."""
        assert piece.time is not None
        sign, seen, steady, anchors, seconds = 1 if late > 0 else -1, [late], 1, 1, piece.duration
        for later in itertools.islice(self._upcoming(), _FARTHEST_PIECES):
            if later.follows_loss or later.is_placed or later.time is None:
                break
            value = late + later.time - piece.time - seconds
            if sign * value < -RESET_SECONDS:  # That is another step.
                break
            if sign * value < self._allowed / 2:
                return 0.0
            seen.append(value)
            if seconds < _STEADY_SECONDS or anchors < _STEADY_ANCHORS:
                steady = len(seen)
            anchors, seconds = anchors + later.is_anchor, seconds + later.duration
            if seconds > (_LASTING_SECONDS if anchors >= _LASTING_ANCHORS else _FARTHEST_SECONDS):
                break
        head, least = seen[:steady], min(seen, key=abs)
        is_steady = max(head) - min(head) <= _STEADY_ERROR_SECONDS + (self._tick or 0)
        has_evidence = seconds >= _LEAST_EVIDENCE_SECONDS and anchors >= _STEADY_ANCHORS
        if is_steady and has_evidence and self._tick is not None:
            mean = statistics.fmean(head)
            return mean if abs(mean) > self._allowed else 0.0
        if not is_gap(abs(least), piece.duration) or not (
            has_evidence or abs(least) > _LARGEST_WOBBLE_SECONDS
        ):
            return 0.0
        # Timestamps that fall ever further behind are simply wrong, and no reason to leave sound out.
        is_overlap = self._tick is not None and max(seen) - min(seen) < _LARGEST_WOBBLE_SECONDS
        return least if least > 0 or least < -RESET_SECONDS or is_overlap else 0.0

    def _upcoming(self) -> Iterator[Piece]:
        yield from self.ahead
        for piece in self._pieces:
            self.ahead.append(piece)
            yield piece
