"""The display order of a stream at a constant rate, at a byte for each frame and without sorting."""

import itertools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..packets import FARTHEST_REORDERING

_BIAS = FARTHEST_REORDERING


@dataclass
class Shifted(Sequence[int]):
    """The numbers `start + step * (n + shift)`, where each `n` has a small shift of its own."""

    shifts: bytes  # Each plus `_BIAS`.
    start: int = 0
    step: int = 1

    @classmethod
    def of(cls, dts: range, delays: Sequence[int]) -> "Shifted | None":
        """Return the sums of the two, or None unless the delays are small whole numbers of steps."""
        first, step = delays[0], dts.step
        shifts = {delay: (delay - first) // step + _BIAS for delay in set(delays)}
        if any((delay - first) % step or not 0 <= shift <= 2 * _BIAS for delay, shift in shifts.items()):
            return None
        return cls(bytes(map(shifts.__getitem__, delays)), dts.start + first, step)

    def __len__(self) -> int:
        return len(self.shifts)

    def __getitem__(self, n: Any) -> Any:
        if isinstance(n, slice):
            return list(self._values(range(len(self))[n], self.shifts[n]))
        return self.start + self.step * (n % len(self.shifts) + self.shifts[n] - _BIAS)

    def __iter__(self) -> Iterator[int]:
        return self._values(range(len(self)), self.shifts)

    def _values(self, places: range, shifts: bytes) -> Iterator[int]:
        steps = map(self.step.__mul__, map(operator.add, places, shifts))
        return map((self.start - self.step * _BIAS).__add__, steps)

    def inverse(self) -> "Shifted | None":
        """Return which `n` lands on each place, or None unless they land on 0, 1, 2... once each.

        A long integer holds a byte for each `n`, so all that have the same shift move in one operation.
        """
        count, landed, back = len(self), 0, 0
        for shift in set(self.shifts):
            marks = self.shifts.translate(bytes(shift) + b"\1" + bytes(255 - shift))
            moved = int.from_bytes(marks, "little") << 8 * shift
            landed, back = landed + moved, back + moved * (2 * _BIAS - shift)
        if landed != int.from_bytes(b"\1" * count, "little") << 8 * _BIAS:
            return None
        return Shifted((back >> 8 * _BIAS).to_bytes(count, "little"))

    def stays_between(self, bounds: Sequence[int]) -> bool:
        """Whether no `n` moves past one of these rising places. The shifts before such a place cancel out."""
        spans = itertools.pairwise([0, *bounds])
        return all(sum(self.shifts[start:stop]) == _BIAS * (stop - start) for start, stop in spans)
