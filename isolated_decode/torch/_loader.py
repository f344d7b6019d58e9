"""Batches straight from a client's workers."""

import collections
import contextlib
import functools
import math
import os
import random
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import torch
import torch.distributed
from torch.utils.data import BatchSampler, DistributedSampler

from .. import Client, Clip, VideoError, internal
from ..common import arguments
from ..options import OptionKeywords
from ._batch import Batch
from ._dataset import ClipDataset
from ._quarantine import Sightings
from ._skipping import SkipErrors

_FEWEST_BATCHES_AHEAD = 2
_CLIPS_AHEAD_PER_WORKER = 2


class _Request(NamedTuple):
    sample: int
    options: OptionKeywords
    batch: Batch
    place: int
    is_last: bool
    sightings: Sightings


class ClipLoader:
    """Stands in for a DataLoader over a `ClipDataset`, or over `SkipErrors` of one.

    The dataset's client copies each clip from its workers into the batch's tensor. There are no DataLoader
    workers, and nothing goes through /dev/shm. The dataset's `transform` runs on the thread that iterates.

    Samples are shuffled by `seed` and the epoch, and shared out as `DistributedSampler` does it, so that all
    ranks have the same number of batches. `rank` and `world_size` default to torch.distributed's. Up to
    `prefetch` batches are read ahead: by default two, or as many as keep every worker busy. The videos
    that a `scan` file knows to be bad are not drawn.
    """

    def __init__(
        self,
        dataset: ClipDataset | SkipErrors[dict[str, Any]],
        batch_size: int = 1,
        *,
        shuffle: bool = False,
        seed: int = 0,
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        prefetch: int | None = None,
        pin_memory: bool = False,
        scan: str | os.PathLike[str] | None = None,
    ) -> None:
        clips = dataset.dataset if isinstance(dataset, SkipErrors) else dataset
        if not isinstance(clips, ClipDataset) or type(clips).__getitem__ is not ClipDataset.__getitem__:
            raise TypeError(
                f"ClipLoader does a ClipDataset's reads itself, and cannot call the __getitem__ of "
                f"{type(clips).__name__}; use a DataLoader"
            )
        if (rank is None) != (world_size is None):
            raise ValueError("pass both rank and world_size, or neither")
        if pin_memory and not torch.cuda.is_available():
            warnings.warn("pin_memory=True has no effect, since CUDA is not available", stacklevel=2)
        self.dataset = dataset
        self.batch_size = arguments.count("batch_size", batch_size)
        self._clips = clips
        self._samples = range(len(clips)) if scan is None else clips._not_known_bad(scan)
        self._skipping = dataset if isinstance(dataset, SkipErrors) else None
        self._shuffle, self._drop_last, self._pin_memory = bool(shuffle), bool(drop_last), bool(pin_memory)
        self._seed = arguments.integer("seed", seed)
        self._prefetch = None if prefetch is None else arguments.count("prefetch", prefetch)
        self._epoch = 0
        self._shard: tuple[int, int] | None = None
        if world_size is not None:
            ranks = arguments.count("world_size", world_size)
            self._shard = ranks, arguments.count("rank", rank, least=0, most=ranks - 1)

    def set_epoch(self, epoch: int) -> None:
        """Set the epoch of the next loop over the loader. Without this, epochs count up from 0."""
        self._epoch = arguments.count("epoch", epoch, least=0)

    def __len__(self) -> int:
        return len(BatchSampler(self._sampler(), self.batch_size, self._drop_last))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        sampler = self._sampler()
        self._epoch += 1
        # One draw from torch for each pass, as in a DataLoader: the clips then do not depend on prefetching.
        drawn = int(torch.randint(1 << 62, (), device="cpu"))
        seeds = random.Random(f"{drawn} {sampler.rank} {sampler.epoch}")
        batches = BatchSampler(map(self._samples.__getitem__, sampler), self.batch_size, self._drop_last)
        return self._batches(self._requests(batches, seeds))

    def _sampler(self) -> DistributedSampler[int]:
        """Made late, because the process group may be."""
        shard = self._shard
        if shard is None and torch.distributed.is_available() and torch.distributed.is_initialized():
            shard = torch.distributed.get_world_size(), torch.distributed.get_rank()
        ranks, rank = shard or (1, 0)
        sampler: DistributedSampler[int] = DistributedSampler(
            cast(Any, self._samples),
            ranks,
            rank,
            shuffle=self._shuffle,
            seed=self._seed,
            drop_last=self._drop_last,
        )
        sampler.set_epoch(self._epoch)
        return sampler

    def _requests(self, batches: BatchSampler, seeds: random.Random) -> Iterator[_Request]:
        pinned_for = torch.cuda.current_device() if self._pin_memory and torch.cuda.is_available() else None
        for indices in batches:
            batch = Batch(len(indices), pinned_for)
            for place, index in enumerate(indices):
                options: OptionKeywords = {**self._clips._reading.options, "seed": seeds.getrandbits(62)}
                yield _Request(index, options, batch, place, place == len(indices) - 1, {})

    def _batches(self, requests: Iterator[_Request]) -> Iterator[dict[str, Any]]:
        client = self._clips._reading.client
        busy = math.ceil(_CLIPS_AHEAD_PER_WORKER * internal.capacity_of(client).workers / self.batch_size)
        ahead = (self._prefetch or max(busy, _FEWEST_BATCHES_AHEAD)) * self.batch_size
        waiting: collections.deque[_Request] = collections.deque()

        def prepared() -> Iterator[internal.Prepared]:
            for request in requests:
                waiting.append(request)
                yield self._prepare(client, request)

        samples = []
        for result in internal.read_in_order(client, prepared(), ahead):
            request = waiting.popleft()
            samples.append(self._sample(client, request, result))
            if request.is_last:
                yield request.batch.collate(samples)
                samples = []

    def _prepare(self, client: Client, request: _Request) -> internal.Prepared:
        options = request.options
        # A transform's result, like a clip on a GPU, can only be copied into its batch.
        is_in_place = self._clips.transform is None and str(options.get("device", "cpu")) == "cpu"
        allocate = functools.partial(request.batch.allocate, request.place) if is_in_place else None
        source, skipping = self._clips.sources[request.sample], self._skipping
        with contextlib.nullcontext() if skipping is None else skipping._screening(request.sightings):
            return internal.prepare_read(client, source, self._clips._reading.views, options, allocate)

    def _sample(self, client: Client, request: _Request, result: list[Clip] | VideoError) -> dict[str, Any]:
        def read(index: int, using: Client) -> dict[str, Any]:
            clips = using.read_views(
                self._clips.sources[index], self._clips._reading.views, **request.options
            )
            return self._clips._sample(index, clips)

        def fetch(index: int) -> dict[str, Any]:
            if index != request.sample:
                return read(index, client)
            if isinstance(result, VideoError):
                raise result
            return self._clips._sample(index, result)

        def fetch_again(index: int) -> dict[str, Any]:
            # The client's own new worker has gone on to other files, so its crash would prove nothing.
            with internal.lone_client(client) as fresh:
                return read(index, fresh)

        if self._skipping is None:
            return fetch(request.sample)
        return self._skipping._sample(request.sample, self._samples, fetch, fetch_again, request.sightings)
