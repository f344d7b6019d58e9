"""Which samples may stand in for one that failed, and in what order.

A replacement must be a sample that the same loop could have been given, or a validation video would be
trained on. PyTorch tells a dataset nothing but the index, so `Route.of_callers` looks up the call stack for
the `Subset`s, the `ConcatDataset`s and the DataLoader through which the index came. A forked DataLoader
worker still has its loader on the stack. A spawned one has not, so the dataset takes a `Sampled` along in its
pickle.

A well-known sampler is judged by its attributes. For any other, the replacement is a sample that it is seen
to draw: one of the same batch or of an earlier one, or else one that a copy of the sampler gives. The copy
comes last, because a sampler may be slow to start.
"""

import collections
import copy
import functools
import itertools
import random
import sys
import traceback
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import ConcatDataset, DistributedSampler, IterableDataset, WeightedRandomSampler

from ..common.interruptions import suppress
from ._order import drawing

Group = Callable[[Any], Any]
Positions = range | NDArray[np.int64]

# Random draws would take very long to find the members of a tiny group, so a sweep follows them.
_MOST_DRAWS = 10_000
_REMEMBERED_PER_GROUP = 256
_MOST_REHEARSED = 100_000  # A sampler may have no end.
# Their samplers give all that their attributes say. A subclass with its own `__iter__` may give only a part.
_WELL_KNOWN = ("torch.", "torchdata.", "lightning", "pytorch_lightning.", "accelerate.", f"{__package__}.")


def positions_of(sampler: Any, length: int) -> Positions | None:
    """Return what a sampler draws from, or None if its attributes do not say."""
    if (getattr(getattr(type(sampler), "__iter__", None), "__module__", None) or "").startswith(_WELL_KNOWN):
        for name in ("batch_sampler", "sampler"):
            if (inner := getattr(sampler, name, None)) is not None:
                return positions_of(inner, length)
        if isinstance(sampler, DistributedSampler):  # Ranks are no splits: they swap samples in each epoch.
            whole: Any = getattr(sampler, "dataset", range(length))
            is_lightnings = hasattr(whole, "_sampler")  # It wraps a user's sampler as if that were a dataset.
            return positions_of(whole._sampler, length) if is_lightnings else range(len(whole))
        if isinstance(sampler, WeightedRandomSampler):
            return np.flatnonzero(sampler.weights.cpu().numpy())
        if hasattr(sampler, "data_source"):
            return range(len(sampler.data_source))
    return _listed(getattr(sampler, "indices", sampler))


class Sampled:
    """What a loop's sampler draws from. `positions` is None if only running it can tell."""

    def __init__(self, positions: Positions | None, rehearse: Callable[[], list[Any]] = list) -> None:
        self.positions, self.rehearsed = positions, functools.cache(rehearse)

    def __reduce__(self) -> tuple[Any, ...]:
        # On the thread that spawns a child, a copy of the sampler would take over its descriptors.
        with ThreadPoolExecutor(1) as other:
            return Sampled, (self.positions, functools.partial(list, other.submit(self.rehearsed).result()))

    @classmethod
    def of_callers(cls) -> "Sampled | None":
        """Return None if no DataLoader of a map-style dataset is on the stack."""
        for frame, _ in traceback.walk_stack(sys._getframe()):
            if frame.f_code.co_name in ("__init__", "__next__") and "dataloader" in frame.f_code.co_filename:
                loop: Any = frame.f_locals.get("self")
                if hasattr(loop, "_index_sampler") and not isinstance(loop._dataset, IterableDataset):
                    if loop not in _sampled_by_loop:
                        _sampled_by_loop[loop] = cls._of(
                            loop._index_sampler, loop._dataset, loop._auto_collation
                        )
                    return _sampled_by_loop[loop]
        return None

    @classmethod
    def _of(cls, sampler: Any, dataset: Any, gives_batches: bool) -> "Sampled":
        def rehearse() -> list[Any]:
            with suppress(Exception), drawing(0):  # An iterator, for one, cannot be copied.
                twin = copy.deepcopy(sampler, {id(layer): layer for layer in layers_of(dataset)})
                indices = itertools.chain.from_iterable(twin) if gives_batches else twin
                return list(itertools.islice(indices, _MOST_REHEARSED))
            return []

        positions = positions_of(sampler, len(_all_of(dataset)))
        return cls(None, rehearse) if positions is None else cls(positions)


_sampled_by_loop: "weakref.WeakKeyDictionary[Any, Sampled]" = weakref.WeakKeyDictionary()


def layers_of(dataset: Any) -> Iterator[Any]:
    """Yield a dataset, and all those that it wraps, joins or chains."""
    yield dataset
    own = getattr(dataset, "__dict__", {})  # A wrapper may forward names.
    parts = own["datasets"] if isinstance(own.get("datasets"), list | tuple) else [own.get("dataset")]
    for part in parts:
        if part is not None and part is not dataset:
            yield from layers_of(part)


class Route(NamedTuple):
    """How an index came to a dataset."""

    datasets: Sequence[Any]  # From the outermost to that one.
    # None if there is no loader. This and `batch` index the outermost dataset.
    sampled: Sampled | None = None
    batch: Sequence[Any] = ()

    @classmethod
    def of_callers(cls, dataset: Any, spawned_for: Sampled | None) -> "Route":
        datasets = [dataset]
        for frame, _ in traceback.walk_stack(sys._getframe()):
            code = frame.f_code
            if code.co_name in ("__getitem__", "__getitems__"):
                if (caller := frame.f_locals.get("self", datasets[0])) is not datasets[0]:
                    datasets.insert(0, caller)
            elif code.co_name == "fetch" and "possibly_batched_index" in code.co_varnames:
                fetcher, batch = frame.f_locals["self"], frame.f_locals["possibly_batched_index"]
                if fetcher.dataset is not datasets[0]:
                    break
                sampled = Sampled.of_callers() or spawned_for or Sampled(None)
                return cls(datasets, sampled, list(batch) if fetcher.auto_collation else [batch])
        return cls(datasets)

    def parts(self, index: int, earlier: Callable[[], Positions]) -> Iterator[Positions]:
        """Yield the positions in the innermost dataset that may replace `index`, the safest first.

        `earlier` gives those that this loop is known to have drawn before.
        """
        if self.sampled is not None:
            if (drawn := self._inside(self.sampled.positions)) is not None and index in drawn:
                yield drawn
                return
            if (batch := self._inside(_listed(self.batch))) is not None and index in batch:
                yield batch
                yield earlier()
                if (rehearsed := self._inside(_listed(self.sampled.rehearsed()))) is not None:
                    yield rehearsed
                return
        # There is no loader, or a layer on the way changes the indices by a rule of its own.
        whole = self._inside(_all_of(self.datasets[0]))
        yield whole if whole is not None and index in whole else range(len(self.datasets[-1]))

    def _inside(self, positions: Positions | None) -> Positions | None:
        """Follow the outermost dataset's positions inwards. Return them in order, and each once."""
        if positions is None:
            return None
        for outer, inner in itertools.pairwise(self.datasets):
            positions = _one_step_in(outer, inner, positions)
        if isinstance(positions, range):
            return positions
        is_there = np.zeros(len(self.datasets[-1]), bool)
        is_there[_within(positions, len(is_there))] = True
        return np.flatnonzero(is_there)


def _one_step_in(outer: Any, inner: Any, positions: Positions) -> Positions:
    length = len(_all_of(outer))
    if isinstance(outer, ConcatDataset):
        own = _within(positions, length)
        parts = zip(outer.datasets, outer.cumulative_sizes, strict=True)
        spans = [(end - len(_all_of(inner)), end) for part, end in parts if part is inner]
        return np.concatenate([own[:0], *(own[(start <= own) & (own < end)] - start for start, end in spans)])
    if (indices := _listed(getattr(outer, "indices", None))) is not None and len(indices) == length:
        return as_array(indices)[_within(positions, length)]  # A Subset, or a class that is made like one.
    # A wrapper that keeps the length, as one that adds a transform does, is taken to keep the order.
    return positions if length == len(_all_of(inner)) else _all_of(inner)


def _all_of(dataset: Any) -> range:
    with suppress(TypeError, NotImplementedError):
        return range(len(dataset))
    return range(0)


def _listed(indices: Any) -> Positions | None:
    """Return the integers of a list, or of a list of batches. Return None for anything else."""
    if isinstance(indices, range):
        return indices if (indices.start, indices.step) == (0, 1) else as_array(indices)
    if isinstance(indices, list | tuple) and indices and isinstance(indices[0], list | range | np.ndarray):
        indices = list(itertools.chain.from_iterable(indices))
    if isinstance(indices, Sequence | np.ndarray | torch.Tensor) and len(indices):
        with suppress(TypeError, ValueError):
            if (array := np.asarray(indices)).dtype.kind in "iu" and not isinstance(indices[0], tuple):
                return array.ravel().astype(np.int64, copy=False)
    return None


def as_array(positions: Positions) -> NDArray[np.int64]:
    if isinstance(positions, range):
        return np.arange(positions.start, positions.stop, positions.step)
    return positions


def _within(positions: Positions, length: int) -> NDArray[np.int64]:
    """A negative position counts from the end."""
    array = as_array(positions)
    return array[(-length <= array) & (array < length)] % max(length, 1)


def positions(index: int, parts: Iterable[Positions]) -> Iterator[int]:
    for among in parts:
        yield from map(int, _shuffled(among, random.Random(index)))


def tuples(index: tuple[Any, ...], among: Positions) -> Iterator[tuple[Any, ...]]:
    """A bucket sampler's index is a position, followed by a shape that the replacement must have too."""
    make = getattr(index, "_make", tuple)
    return (make((position, *index[1:])) for position in positions(int(index[0]), [among]))


def keys(index: Hashable, among: Sequence[Hashable]) -> Iterator[Hashable]:
    return _shuffled(among, random.Random(repr(index)))


def in_group(index: Hashable, others: Iterable[Any], group: Group | None) -> Iterator[Any]:
    """Yield each of the others that is in the group of `index`, once."""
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


def _shuffled(among: Sequence[Any] | Positions, generator: random.Random) -> Iterator[Any]:
    """Yield each item at least once. Neighbours first would be no good: bad files come in runs."""
    length = len(among)
    drawn: set[int] = set()
    for _ in range(_MOST_DRAWS):
        if len(drawn) == length:
            return
        drawn.add(place := int(generator.random() * length))
        yield among[place]
    yield from map(among.__getitem__, itertools.chain(range(place, length), range(place)))
