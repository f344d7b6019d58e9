"""Where random draws come from. A read has one seed, and each of its draws follows from that seed alone."""

import contextlib
import random
import sys
from collections.abc import Iterator
from contextvars import ContextVar

import numpy as np

_SEED_BITS = 62
# A user's selection may call built-in ones, whose signatures have no room for the read's seed.
_followed: "ContextVar[np.random.Generator | None]" = ContextVar("followed", default=None)


def new_seed() -> int:
    if generator := _followed.get():
        return int(generator.integers(1 << _SEED_BITS))
    if torch := sys.modules.get("torch"):
        return int(torch.randint(1 << _SEED_BITS, (), device="cpu"))
    return random.getrandbits(_SEED_BITS)


def stream(seed: int, purpose: str) -> random.Random:
    """Return draws that do not depend on those for other purposes.

    Use only its `random()`: no other method is promised to give the same in every Python.
    """
    return random.Random(f"{seed} {purpose}")


def derived(seed: int, purpose: str) -> int:
    return int(stream(seed, purpose).random() * (1 << 53))


def generator(seed: int | None) -> "np.random.Generator":
    """Return the generator of the selection that is running, or else a new one."""
    return _followed.get() or _seeded(new_seed() if seed is None else seed)


@contextlib.contextmanager
def following(seed: int | None) -> Iterator[None]:
    """Make the draws inside the block follow this seed, if there is one."""
    token = _followed.set(_followed.get() if seed is None else _seeded(seed))
    try:
        yield
    finally:
        _followed.reset(token)


def _seeded(seed: int) -> "np.random.Generator":
    return np.random.default_rng(derived(seed, "selection"))
