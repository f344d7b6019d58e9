"""Which samples a rank gets in each step of an epoch. Nothing is read here, so a resume can replay it."""

import dataclasses
import itertools
import math
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import DistributedSampler

from ._draws import drawing, seed_of
from ._packing import position
from ._samplers import Shard

_EPOCH_STRIDE = 1_000_003  # Ranks are often seeded with neighbouring numbers.


class Draw(NamedTuple):
    sample: int
    repeat: int  # It tells apart the times that one epoch draws the same sample.


class Step(NamedTuple):
    draws: list[Draw]
    checksum: int  # Of the indices in this step and those before it.
    is_last: bool
    unpadded: int  # The number of real samples in all ranks' batches, or 0 if none of those is padded.


class UsersSamplers:
    """A user's sampler or batch sampler, made to draw the same whenever an epoch is begun."""

    def __init__(self, given: Any) -> None:
        inner = getattr(given, "sampler", None)
        self.all = [given] if inner is None else [given, inner]
        self.is_distributed = any(isinstance(sampler, DistributedSampler) for sampler in self.all)
        self._generators = [
            (generator, generator.initial_seed())
            for sampler in self.all
            if isinstance(generator := getattr(sampler, "generator", None), torch.Generator)
            and not hasattr(sampler, "set_epoch")
        ]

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
class Dealing:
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
            rounds = (dealt for dealt in rounds if len(dealt) == ranks)
        checksum = 0
        for dealt, following in itertools.pairwise(itertools.chain(rounds, [[]])):
            padded = dealt if following else self._padded(dealt)
            checksum = zlib.crc32(repr([draw.sample for draw in padded[rank]]).encode(), checksum)
            yield Step(padded[rank], checksum, not following, 0 if padded == dealt else sum(map(len, dealt)))

    def _padded(self, dealt: list[list[Draw]]) -> list[list[Draw]]:
        """Repeat only the last batch's samples, and only at the end, where a trainer cuts them off again."""
        *others, last = dealt
        if isinstance(getattr(self.batch_sampler, "batch_size", None), int):  # Else a small one may be full.
            last = list(itertools.islice(itertools.cycle(last), max(map(len, dealt))))
        return others + [last] * (self.shard.ranks - len(others))

    @property
    def _drops_last(self) -> bool:
        return bool(getattr(self.batch_sampler, "drop_last", False))
