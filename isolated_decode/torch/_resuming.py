"""What a checkpoint needs so that a run goes on as if it had not stopped.

A `ClipLoader` saves only its place: the epoch, and the number of batches that it has given out. That is
enough because none of its draws depends on an earlier one. Each has a seed of its own, from `seed_of`, and
the order of an epoch is found again by running the sampler. Stored checkpoints rely on those seeds, so they
must not change.

A dataset in another loader is not told the epoch. It draws from the global generators, and saves those.
"""

import contextlib
import dataclasses
import hashlib
import json
import random
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import torch

from ..common import arguments

_FORMAT = 1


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
