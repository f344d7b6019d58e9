"""Which samples a rank gets in each step of a `ClipLoader`'s epoch, and how a run resumes among them.

Nothing is read here, so a resumed run can go through the earlier steps again at little cost. A batch
sampler's indices become `Draw`s, and `RankSplit` gives each rank its share of the batches as `Step`s.
Trainers tell the epoch to a loader's sampler and not to the loader, so the samplers that they see pass it on.

A `ClipLoader` saves only its place: the epoch, and the number of batches that it has given out. That is
enough because none of its draws depends on an earlier one. Each has a seed of its own, from `seed_of`, and
the order of an epoch is found again by running the sampler. Stored checkpoints rely on those seeds, so they
must not change.

A dataset in another loader is not told the epoch. It draws from the global generators, and saves those.
"""

import contextlib
import dataclasses
import hashlib
import itertools
import json
import math
import random
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch.utils.data import DistributedSampler, Sampler

from ..common import arguments
from ._sharing import position

_FORMAT = 1
_EPOCH_STRIDE = 1_000_003  # Ranks are often seeded with neighbouring numbers.


def seed_of(*parts: int | str | None) -> int:
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=7).digest())


@contextlib.contextmanager
def drawing(seed: int) -> Iterator[None]:
    """Seed the global generators for a user's sampler or transform, and put them back afterwards."""
    python, numpy, cpu = random.getstate(), np.random.get_state(legacy=False), torch.get_rng_state()
    try:
        # With one seed for all, the three would give the same numbers.
        random.seed(seed_of(seed, "python"))
        np.random.seed(seed_of(seed, "numpy") % (1 << 32))
        torch.default_generator.manual_seed(seed_of(seed, "torch"))
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        torch.set_rng_state(cpu)


def saved_generators() -> str:
    """Return the state of the global generators as text, which any checkpoint can hold."""
    states = (
        random.getstate(),
        np.random.get_state(legacy=False),
        torch.get_rng_state().numpy().tobytes().hex(),
    )
    return json.dumps(states, default=np.ndarray.tolist)


def restore_generators(saved: str) -> None:
    (version, words, spare), numpy, cpu = json.loads(saved)
    random.setstate((version, tuple(words), spare))
    np.random.set_state(numpy)
    torch.set_rng_state(torch.frombuffer(bytearray.fromhex(cpu), dtype=torch.uint8))


@dataclasses.dataclass
class Place:
    epoch: int
    batches: int = 0
    checksum: int | None = 0  # Of those batches' indices. None if they are not known.
    torch_seed: int | None = None  # Settled when the epoch's loop begins.
    has_begun: bool = False


class Progress:
    """It also keeps the epoch of the user's samplers, which the user may set directly, equal to its own."""

    def __init__(self, samplers: Sequence[Any]) -> None:
        self._samplers = [sampler for sampler in samplers if hasattr(sampler, "set_epoch")]
        self._saved_seeds: dict[int, int] = {}  # The checkpoint's seed, by the one that it stands in for.
        self.place = Place(0)

    def set_epoch(self, epoch: int) -> None:
        """A place that was loaded stays, since a trainer names the epoch again when it resumes."""
        epoch = arguments.count("epoch", epoch, least=0)
        is_kept = epoch == self.place.epoch and not self.place.has_begun
        self._move_to(self.place if is_kept else Place(epoch))

    def skip_to(self, batches: int) -> None:
        self.place = dataclasses.replace(self.place, batches=batches, checksum=None, has_begun=False)

    def begin(self) -> Place:
        """Return the place at which a loop starts. The loop moves it on."""
        place = self.place
        epochs = (getattr(sampler, "epoch", None) for sampler in self._samplers)
        epoch = next((int(n) for n in epochs if isinstance(n, Integral)), place.epoch + place.has_begun)
        if place.has_begun or epoch != place.epoch:
            place = self.place = Place(epoch)
        place.has_begun, place.torch_seed = True, self._torch_seed()
        return place

    def finish(self, place: Place) -> None:
        if place is self.place:
            self._move_to(Place(place.epoch + 1))

    def state_dict(self, rank: int) -> dict[str, Any]:
        place = self.place
        own = {"rank": rank, "torch_seed": self._torch_seed(), "checksum": place.checksum}
        return {"format": _FORMAT, "epoch": place.epoch, "batches": place.batches, **own}

    def load_state_dict(self, state: Mapping[str, Any], rank: int) -> None:
        if not isinstance(state, Mapping):
            raise TypeError(f"state_dict must be a dict, not {type(state).__name__}")
        try:
            if arguments.count("format", state["format"]) > _FORMAT:
                raise ValueError(
                    f"the state has format {state['format']}, which needs a newer isolated_decode"
                )
            epoch, batches = (arguments.count(name, state[name], least=0) for name in ("epoch", "batches"))
            place, seeds = Place(epoch, batches, None), {}
            if state["rank"] == rank:  # Trainers give every rank the state that the first one saved.
                seed = arguments.integer("torch_seed", state["torch_seed"])
                place, seeds = Place(epoch, batches, state["checksum"], seed), {torch.initial_seed(): seed}
        except KeyError as error:
            raise ValueError(f"this is not a ClipLoader's state: it has no {error}") from None
        self._saved_seeds = seeds
        self._move_to(place)

    def _torch_seed(self) -> int:
        """A checkpoint's seed holds until the program seeds torch again."""
        if self.place.torch_seed is not None:
            return self.place.torch_seed
        return self._saved_seeds.get(torch.initial_seed(), torch.initial_seed())

    def _move_to(self, place: Place) -> None:
        self.place = place
        for sampler in self._samplers:
            sampler.set_epoch(place.epoch)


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
