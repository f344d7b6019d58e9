"""Which samples a rank gets in each step of a `ClipLoader`'s epoch.

Nothing is read here, so a resumed run can go through the earlier steps again at little cost. A batch
sampler's indices become `Draw`s, and `RankSplit` gives each rank its share of the batches as `Step`s.
Trainers tell the epoch to a loader's sampler and not to the loader, so the samplers that they see pass it on.
"""

import dataclasses
import itertools
import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch.utils.data import DistributedSampler, Sampler

from ..common import arguments
from ._resuming import Progress, drawing, seed_of
from ._sharing import position

_EPOCH_STRIDE = 1_000_003  # Ranks are often seeded with neighbouring numbers.


class Shard(NamedTuple):
    ranks: int = 1
    rank: int = 0

    @classmethod
    def of_this_process(cls) -> "Shard":
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            return cls(torch.distributed.get_world_size(), torch.distributed.get_rank())
        return cls()

    @classmethod
    def given(cls, rank: int | None, world_size: int | None) -> "Shard | None":
        if (rank is None) != (world_size is None):
            raise ValueError("pass both rank and world_size, or neither")
        if world_size is None:
            return None
        ranks = arguments.count("world_size", world_size)
        return cls(ranks, arguments.count("rank", rank, least=0, most=ranks - 1))


class Draw(NamedTuple):
    sample: int
    repeat: int  # It tells apart the times that one epoch draws the same sample.


class Step(NamedTuple):
    draws: list[Draw]
    checksum: int  # Of the indices in this step and those before it.
    is_last: bool
    unpadded: int  # The number of real samples in all ranks' batches, or 0 if none of those is padded.


class DefaultSampler(DistributedSampler[int]):
    """A loader's own order. Its base class stops trainers from dividing the samples again.

    It finds its rank only when it is used, because the process group may be made late.
    """

    def __init__(
        self,
        samples: Sequence[int],
        progress: Progress,
        shard: Shard | None,
        shuffle: bool,
        seed: int,
        drop_last: bool,
    ) -> None:
        self._samples, self._progress, self._shard = samples, progress, shard
        self.shuffle, self.seed, self.drop_last = shuffle, seed, drop_last

    def set_epoch(self, epoch: int) -> None:
        self._progress.set_epoch(epoch)

    def __len__(self) -> int:
        return len(self._places())

    def __iter__(self) -> Iterator[int]:
        return map(self._samples.__getitem__, self._places())

    def undivided(self) -> "DefaultSampler":
        return DefaultSampler(self._samples, self._progress, Shard(), self.shuffle, self.seed, False)

    def _places(self) -> DistributedSampler[int]:
        ranks, rank = self._shard or Shard.of_this_process()
        places: DistributedSampler[int] = DistributedSampler(
            cast(Any, self._samples), ranks, rank, self.shuffle, self.seed, self.drop_last
        )
        places.set_epoch(self._progress.place.epoch)
        return places


class Listener(Sampler[int]):
    """Gives another sampler's indices, and hears the epoch even if that one has no `set_epoch`."""

    def __init__(self, sampler: Any, progress: Progress) -> None:
        self.indices, self._progress = sampler, progress

    def set_epoch(self, epoch: int) -> None:
        self._progress.set_epoch(epoch)

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[int]:
        yield from self.indices


class UsersSamplers:
    """A user's sampler or batch sampler, made to draw the same whenever an epoch is begun."""

    def __init__(self, given: Any) -> None:
        inner = getattr(given, "sampler", None)
        self.all = [given] if inner is None else [given, inner]
        self._generators = [
            (generator, generator.initial_seed())
            for sampler in self.all
            if isinstance(generator := getattr(sampler, "generator", None), torch.Generator)
            and not hasattr(sampler, "set_epoch")
        ]

    @property
    def is_distributed(self) -> bool:
        """Whether it shares the samples out among the ranks itself."""
        return any(
            isinstance(each, DistributedSampler) or getattr(each, "_ranks", 1) > 1 for each in self.all
        )

    def batches(self, batch_sampler: Iterable[Any], seed: int, epoch: int) -> Iterator[Any]:
        for generator, first_seed in self._generators:
            generator.manual_seed((first_seed + epoch * _EPOCH_STRIDE) % (1 << 64))
        with drawing(seed_of(seed, epoch)):
            batches = iter(batch_sampler)
        for number in itertools.count():
            with drawing(seed_of(seed, epoch, number)):
                batch = next(batches, None)
            if batch is None:
                return
            yield batch


def draws(batches: Iterable[Any], length: int, drawn_by: Shard) -> Iterator[list[Draw]]:
    """`drawn_by` keeps the repeats of ranks apart, where each rank has a sampler of its own."""
    counts = np.zeros(length, np.uint32)

    def draw(index: Any) -> Draw:
        if not hasattr(index, "__index__"):
            raise TypeError(f"a ClipLoader's sampler must give ints, not {type(index).__name__}")
        sample = position(index, length)
        counts[sample] += 1
        return Draw(sample, (int(counts[sample]) - 1) * drawn_by.ranks + drawn_by.rank)

    for batch in batches:
        if not isinstance(batch, Iterable):
            raise TypeError(f"batch_sampler must give lists of indices, not {type(batch).__name__}")
        if not (drawn := list(map(draw, batch))):
            raise ValueError("batch_sampler gave an empty batch")
        yield drawn


@dataclasses.dataclass
class RankSplit:
    """The ranks take one sampler's batches in turn, and each gets the same number of them."""

    batch_sampler: Any
    shard: Shard

    def __len__(self) -> int:
        rounded = math.floor if self._drops_last else math.ceil
        return rounded(len(self.batch_sampler) / self.shard.ranks)

    def steps(self, batches: Iterator[list[Draw]]) -> Iterator[Step]:
        ranks, rank = self.shard
        rounds: Iterator[list[list[Draw]]] = iter(lambda: list(itertools.islice(batches, ranks)), [])
        if self._drops_last:
            rounds = (shares for shares in rounds if len(shares) == ranks)
        checksum = 0
        for shares, following in itertools.pairwise(itertools.chain(rounds, [[]])):
            padded = shares if following else self._padded(shares)
            checksum = zlib.crc32(repr([draw.sample for draw in padded[rank]]).encode(), checksum)
            yield Step(
                padded[rank], checksum, not following, 0 if padded == shares else sum(map(len, shares))
            )

    def _padded(self, shares: list[list[Draw]]) -> list[list[Draw]]:
        """Repeat only the last batch's samples, and only at the end, where a trainer cuts them off again."""
        *others, last = shares
        if isinstance(getattr(self.batch_sampler, "batch_size", None), int):  # Else a small one may be full.
            last = list(itertools.islice(itertools.cycle(last), max(map(len, shares))))
        return others + [last] * (self.shard.ranks - len(others))

    @property
    def _drops_last(self) -> bool:
        return bool(getattr(self.batch_sampler, "drop_last", False))
