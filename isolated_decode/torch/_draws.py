"""Seeds for a loader's random draws, so that no draw depends on those before it."""

import contextlib
import hashlib
import random
from collections.abc import Iterator

import numpy as np
import torch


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
