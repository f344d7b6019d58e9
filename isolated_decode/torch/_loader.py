"""Batches straight from a client's workers, and what Lightning and Accelerate expect of a loader."""

import functools
import importlib
import itertools
import os
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sized
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch
from torch.utils.data import BatchSampler, DataLoader, Dataset

from .. import internal
from ..common import arguments
from ._fetching import Fetching, Nesting, Sample, collated
from ._order import (
    DefaultSampler,
    Listener,
    Place,
    Progress,
    RankSplit,
    Shard,
    Step,
    UsersSamplers,
    draws,
    seed_of,
)
from ._replacements import Sampled, positions_of
from ._stats import LoaderStats, Stopwatch

# A sampler that does not say what it draws from is run this far ahead after a failure, to find replacements.
_BATCHES_TO_REPLACE_FROM = 10_000


class ClipLoader(DataLoader[Sample]):
    """A DataLoader for `ClipDataset`s that needs no DataLoader workers, and can resume in mid-epoch.

    The dataset's client copies each clip from its workers into the batch's tensor, and nothing goes through
    /dev/shm. The dataset's `transform` runs on the thread that iterates. Clips, crops and flips depend only
    on the seed, the epoch, the index and the attempt.

    Args:
        dataset: Any nesting of `SkipErrors`, `Subset` and `ConcatDataset` around `ClipDataset`s with one
            client.
        batch_size, shuffle: As in a DataLoader. The shuffled order depends on `seed` and the epoch.
        seed: With None, the order is that of seed 0, and the random draws follow `torch.manual_seed`.
        drop_last: Drop a short last batch, and the samples that do not divide evenly among the ranks.
        rank, world_size: By default those of `torch.distributed`. All ranks get the same number of batches.
        prefetch: The batches to read ahead. By default two, or as many as keep every worker busy.
        pin_memory: Allocate each batch's tensor in pinned memory.
        scan: A scan file, whose bad videos are neither drawn nor used as replacements.
        sampler, batch_sampler: As in a DataLoader, but they must give integers. Each rank runs its own,
            unless `rank` and `world_size` are passed: the ranks then take its batches in turn.

    Raises:
        TypeError: If the dataset has a `__getitem__` of its own, which only a DataLoader can call.
        ValueError: In the loop, if the clips of a batch differ in shape.
        VideoError: In the loop, when the turn of a bad sample comes and no `SkipErrors` replaces it.
    """

    # Trainers read these. DataLoader.__init__ is not called, since it would make samplers of its own.
    timeout, persistent_workers, in_order, pin_memory_device = 0, False, True, ""
    generator = prefetch_factor = worker_init_fn = multiprocessing_context = None

    def __init__(
        self,
        dataset: Dataset[Sample],
        batch_size: int = 1,
        *,
        shuffle: bool = False,
        seed: int | None = None,
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        prefetch: int | None = None,
        pin_memory: bool = False,
        scan: str | os.PathLike[str] | None = None,
        sampler: Iterable[int] | None = None,
        batch_sampler: Iterable[list[int]] | None = None,
    ) -> None:
        _check_samplers(sampler, batch_sampler, batch_size, shuffle, drop_last)
        self._nesting, self._shard = Nesting(dataset, scan), Shard.given(rank, world_size)
        self._is_pinned = bool(pin_memory) and torch.cuda.is_available()
        if pin_memory and not self._is_pinned:
            warnings.warn("pin_memory=True has no effect, since CUDA is not available", stacklevel=2)
        # To change a sampler, Lightning makes the loader again from the attributes named as its arguments.
        self.dataset, self.drop_last, self.pin_memory = dataset, bool(drop_last), self._is_pinned
        self.rank, self.world_size, self.scan = rank, world_size, scan
        self.seed = None if seed is None else arguments.integer("seed", seed)
        self.prefetch = None if prefetch is None else arguments.count("prefetch", prefetch)
        self.batch_size = arguments.count("batch_size", batch_size) if batch_sampler is None else None
        self.collate_fn = collated
        self._is_accelerated, self._stopwatch = False, Stopwatch()

        given = sampler if batch_sampler is None else batch_sampler
        self._given = None if given is None else UsersSamplers(given)
        self._progress = progress = Progress(self._given.all if self._given else [])
        if batch_sampler is not None:
            self.sampler = Listener(range(len(self._nesting)), progress)
        elif sampler is not None:
            self.sampler = sampler
            batch_sampler = BatchSampler(Listener(sampler, progress), batch_size, self.drop_last)
        else:
            self.sampler = DefaultSampler(
                self._nesting.samples, progress, self._shard, bool(shuffle), self.seed or 0, self.drop_last
            )
            batch_sampler = BatchSampler(self.sampler, batch_size, self.drop_last)
        self.batch_sampler = batch_sampler

    @property
    def num_workers(self) -> int:  # type: ignore[override]
        """The number of the client's workers. Accelerate would start as many DataLoader workers."""
        return 0 if self._is_accelerated else internal.capacity_of(self._nesting.client).workers

    def set_epoch(self, epoch: int) -> None:
        """Set the epoch of the next loop, for the sampler too. Without this, epochs count up from 0."""
        self._progress.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Return the epoch and how many of its batches have been given out. One rank's state serves all."""
        return self._progress.state_dict(self._own_shard().rank)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Make the next loop go on from there. `set_epoch` keeps that place if it names the same epoch."""
        self._progress.load_state_dict(state_dict, self._own_shard().rank)

    def stats(self) -> LoaderStats:
        """Return how long its loops have waited so far, and for what. Print it for advice."""
        return self._stopwatch.stats(internal.capacity_of(self._nesting.client).workers)

    def __len__(self) -> int:
        return len(self._rank_split())

    def __iter__(self) -> Generator[Sample, None, None]:  # type: ignore[override]
        """The epoch is settled only at the first batch, because Lightning names it after calling `iter`."""
        place = self._progress.begin()
        seed = seed_of(place.torch_seed if self.seed is None else self.seed, place.epoch)
        steps, sampled = self._steps(place)
        pinned_for = torch.cuda.current_device() if self._is_pinned else None
        fetching = Fetching(self._nesting, seed, pinned_for, sampled, self._stopwatch)
        batches = _counted(
            self._stopwatch.timed(fetching.batches(_resumed(steps, place), self.prefetch)), place
        )
        if self._is_accelerated:
            yield from _accelerated(batches, self._is_pinned)
        else:
            yield from (batch for _, batch in batches)
        self._progress.finish(place)

    def _steps(self, place: Place) -> tuple[Iterator[Step], Callable[[], Sampled]]:
        """Return an epoch's steps, and a function that says which samples they are drawn from."""
        split, drawn_by = self._rank_split(), Shard()
        batches = split.batch_sampler
        if self._given:
            is_shared = split.shard.ranks > 1  # All ranks must then draw alike, however torch is seeded.
            seed = seed_of(self.seed or 0, None if is_shared else place.torch_seed)
            batches = self._given.batches(batches, seed, place.epoch)
            if not (is_shared or self._given.is_distributed):
                drawn_by = self._own_shard()
        length, drawn = len(self._nesting), draws(batches, len(self._nesting), drawn_by)
        first, kept = itertools.tee(itertools.islice(drawn, _BATCHES_TO_REPLACE_FROM if self._given else 0))

        @functools.cache
        def sampled() -> Sampled:
            known = positions_of(self._given.all[0], length) if self._given else range(length)
            if known is not None:
                return Sampled(known)
            return Sampled(np.array([draw.sample for batch in kept for draw in batch], np.int64))

        return split.steps(itertools.chain(first, drawn)), sampled

    def _rank_split(self) -> RankSplit:
        sampler, shard = self.sampler, Shard()
        if self._given:
            if not self._given.is_distributed and (self._shard or self._is_accelerated):
                shard = self._own_shard()
            if self.batch_size is None:
                return RankSplit(self._given.all[0], shard)
        elif self._is_accelerated:  # It cuts padding only off the end, but our sampler pads inside batches.
            sampler, shard = cast(DefaultSampler, sampler).undivided(), self._own_shard()
        assert self.batch_size is not None
        return RankSplit(BatchSampler(sampler, self.batch_size, self.drop_last), shard)

    def _own_shard(self) -> Shard:
        return self._shard or (_accelerates_shard() if self._is_accelerated else Shard.of_this_process())

    def _loop_from(self, batch: int) -> Generator[Sample, None, None]:
        self._progress.skip_to(batch)
        return self.__iter__()

    if not TYPE_CHECKING:  # Or every name would pass for an attribute.

        def __getattr__(self, name):
            """`Accelerator.prepare` asks this of a DataLoader, and otherwise swaps it for a plain one."""
            if name != "_is_accelerate_prepared":
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            relay = _Relay(self, self._loop_from)
            self.batch_sampler, self.collate_fn, self.pin_memory = relay, relay.collate, False
            self._is_accelerated = True
            return True


def _resumed(steps: Iterator[Step], place: Place) -> Iterator[Step]:
    checksum = 0
    for step in itertools.islice(steps, place.batches):
        checksum = step.checksum
    if place.checksum not in (None, checksum):
        warnings.warn(
            f"epoch {place.epoch} goes on after {place.batches} batches, but those held other samples when "
            "the state was saved, so some will be repeated and others missed. The dataset or the loader's "
            "arguments have changed, or the sampler's order depends on more than the epoch",
            stacklevel=2,
        )
    return steps


def _counted(batches: Iterator[tuple[Step, Sample]], place: Place) -> Iterator[tuple[Step, Sample]]:
    for step, batch in batches:
        place.batches, place.checksum = place.batches + 1, step.checksum
        yield step, batch


def _check_samplers(
    sampler: Any, batch_sampler: Any, batch_size: int, shuffle: bool, drop_last: bool
) -> None:
    if batch_sampler is not None and (sampler is not None or batch_size != 1 or shuffle or drop_last):
        raise ValueError("batch_sampler takes the place of batch_size, shuffle, sampler and drop_last")
    if sampler is not None and shuffle:
        raise ValueError("sampler takes the place of shuffle")
    for name, given in (("sampler", sampler), ("batch_sampler", batch_sampler)):
        if given is not None and not isinstance(given, Iterable):
            raise TypeError(f"{name} must be iterable, not {type(given).__name__}")


def _accelerates_shard() -> Shard:
    state = importlib.import_module("accelerate.state").PartialState()
    return Shard(state.num_processes, state.process_index)


class _AcceleratedLoop:
    """`gather_for_metrics` and `accumulate` read these from the loop that is under way."""

    end_of_dataloader = False
    remainder = 0


def _accelerated(batches: Iterator[tuple[Step, Sample]], is_pinned: bool) -> Iterator[Sample]:
    """Do what Accelerate expects of a loader that it has prepared."""
    state, utils = map(importlib.import_module, ("accelerate.state", "accelerate.utils"))
    loop = _AcceleratedLoop()
    state.GradientState()._add_dataloader(loop)
    try:
        for step, batch in batches:
            loop.end_of_dataloader, loop.remainder = step.is_last, step.unpadded
            yield utils.send_to_device(batch, state.PartialState().device, non_blocking=is_pinned)
    finally:
        state.GradientState()._remove_dataloader(loop)


class _Relay:
    """A batch sampler and a collate function that make a DataLoader pass on a `ClipLoader`'s batches.

    `skip_first_batches` builds a plain DataLoader from those two, which would read one clip at a time and
    make other draws. Given empty lists of indices, it reads nothing, and the first list that it collates
    shows how many it skipped.
    """

    def __init__(self, loader: Sized, loop_from: Callable[[int], Generator[Sample, None, None]]) -> None:
        self._loader, self._loop_from = loader, loop_from
        self._number = 0
        self._loop: Generator[Sample, None, None] | None = None

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[list[int]]:
        try:
            for self._number in range(len(self)):  # noqa: B020
                yield []
            next(self._loop or self._loop_from(len(self)), None)  # That ends the epoch.
        finally:
            self._loop = None

    def collate(self, _: object) -> Sample:
        self._loop = self._loop or self._loop_from(self._number)
        return next(self._loop)
