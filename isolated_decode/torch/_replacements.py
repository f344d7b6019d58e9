"""Which samples may stand in for one that failed, and in what order."""

import collections
import itertools
import random
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

Group = Callable[[Any], Any]

# Random draws would take very long to find the members of a tiny group, so a sweep follows them.
_MOST_DRAWS = 10_000
_REMEMBERED_PER_GROUP = 256


def positions(index: int, among: Sequence[int]) -> Iterator[int]:
    return _shuffled(among, random.Random(index))


def tuples(index: tuple[Any, ...], among: Sequence[int]) -> Iterator[tuple[Any, ...]]:
    """A bucket sampler's index is a position, followed by a shape that the replacement must have too."""
    make = getattr(index, "_make", tuple)
    return (make((position, *index[1:])) for position in positions(int(index[0]), among))


def keys(index: Hashable, among: Sequence[Hashable]) -> Iterator[Hashable]:
    return _shuffled(among, random.Random(repr(index)))


def candidates(index: Hashable, others: Iterator[Any], group: Group | None) -> Iterator[Any]:
    """Yield the index, and then each of the others that is in its group, once."""
    yield index
    seen, own = {index}, _group_of(index, group)
    for other in others:
        if other not in seen and _group_of(other, group) == own:
            seen.add(other)
            yield other


class Successes:
    """The latest indices that gave a sample: all there is to draw from if a dataset does not list its own."""

    def __init__(self, group: Group | None) -> None:
        self._group = group
        self._by_group: dict[Hashable, collections.deque[Hashable]] = {}

    def like(self, index: Hashable) -> collections.deque[Hashable]:
        group = _group_of(index, self._group)
        return self._by_group.setdefault(group, collections.deque(maxlen=_REMEMBERED_PER_GROUP))


def _group_of(index: Hashable, group: Group | None) -> Any:
    """A bucket is often a row of an array or a tensor of shapes, which can neither be compared nor hashed."""
    name: Any = group(index) if group else None
    name = name.tolist() if hasattr(name, "tolist") else name
    return tuple(name) if isinstance(name, list) else name


def _shuffled(among: Sequence[Any], generator: random.Random) -> Iterator[Any]:
    """Yield each item at least once. Neighbours first would be no good: bad files come in runs."""
    length = len(among)
    drawn: set[int] = set()
    for _ in range(_MOST_DRAWS):
        if len(drawn) == length:
            return
        drawn.add(place := int(generator.random() * length))
        yield among[place]
    yield from map(among.__getitem__, itertools.chain(range(place, length), range(place)))
