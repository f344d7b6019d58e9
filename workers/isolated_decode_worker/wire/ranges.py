"""Sets of byte ranges, each [start, stop)."""

import itertools
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator

Range = tuple[int, int]


class Ranges:
    """It never changes. Its ranges rise, and none is empty or touches another."""

    def __init__(self, ranges: Iterable[Range] = (), *, bridging: int = 0) -> None:
        """Ranges that are at most `bridging` bytes apart become one."""
        self._bounds = bounds = array("q")
        for start, stop in sorted(each for each in ranges if each[0] < each[1]):
            if bounds and start <= bounds[-1] + bridging:
                bounds[-1] = max(bounds[-1], stop)
            else:
                bounds.extend((start, stop))

    @classmethod
    def frombytes(cls, data: bytes) -> "Ranges":
        ranges = cls()
        ranges._bounds.frombytes(data)
        return ranges

    def tobytes(self) -> bytes:
        return self._bounds.tobytes()

    def __iter__(self) -> Iterator[Range]:
        return zip(self._bounds[::2], self._bounds[1::2], strict=True)

    def __bool__(self) -> bool:
        return bool(self._bounds)

    @property
    def total(self) -> int:
        return sum(self._bounds[1::2]) - sum(self._bounds[::2])

    def length_from(self, position: int) -> int:
        """Return how many bytes it holds from here on, without a gap."""
        following = bisect_right(self._bounds, position)
        return self._bounds[following] - position if following % 2 else 0

    def without(self, other: "Ranges") -> "Ranges":
        return Ranges(itertools.chain.from_iterable(itertools.starmap(other._gaps, self)))

    def _gaps(self, start: int, stop: int) -> Iterator[Range]:
        first, last = bisect_right(self._bounds, start), bisect_right(self._bounds, stop)
        cuts = [start, *self._bounds[first:last], stop]
        return itertools.islice(itertools.pairwise(cuts), first % 2, None, 2)
