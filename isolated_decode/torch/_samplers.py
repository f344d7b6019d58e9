"""The samplers that a `ClipLoader` shows to trainers, which tell the epoch to them and not to the loader."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

import torch.distributed
from torch.utils.data import DistributedSampler, Sampler

from ._progress import Progress


class Shard(NamedTuple):
    ranks: int = 1
    rank: int = 0

    @classmethod
    def of_this_process(cls) -> "Shard":
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            return cls(torch.distributed.get_world_size(), torch.distributed.get_rank())
        return cls()


class DefaultSampler(DistributedSampler[int]):
    """Its base class stops trainers from dividing the samples again.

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
        self._sampler, self._progress = sampler, progress

    def set_epoch(self, epoch: int) -> None:
        self._progress.set_epoch(epoch)

    def __len__(self) -> int:
        return len(self._sampler)

    def __iter__(self) -> Iterator[int]:
        yield from self._sampler
