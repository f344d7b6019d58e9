"""The weights that resample one axis of a plane. They follow libswscale's filters."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Taps(NamedTuple):
    """Output sample `n` is the sum of the input at `places[n]` times `weights[n]`."""

    places: NDArray[np.int64]
    weights: NDArray[np.float32]


def taps_for(centres: Floats, step: float, within: range, interpolation: str) -> Taps:
    """Output samples lie at `centres`, `step` apart. Input sample `n` covers `n` to `n + 1`."""
    if interpolation == "nearest":
        places, weights = np.floor(centres)[:, None], np.ones((len(centres), 1))
    else:
        radius, kernel = _KERNELS[interpolation]
        stretch = max(step, 1)  # A wider filter keeps a smaller picture free of aliasing.
        first = np.ceil(centres - 0.5 - radius * stretch)
        places = first[:, None] + np.arange(math.ceil(2 * radius * stretch))
        distances = np.abs(places + 0.5 - centres[:, None])
        weights = np.where(distances < radius * stretch, kernel(distances / stretch, stretch), 0)
        weights /= weights.sum(axis=1, keepdims=True)
    return Taps(places.clip(within.start, within.stop - 1).astype(np.int64), weights.astype(np.float32))


def _bicubic(x: Floats, _: float) -> Floats:
    """Keys' cubic with a = -0.6."""
    return np.where(x < 1, (1.4 * x - 2.4) * x * x + 1, -0.6 * (x - 1) * (x - 2) ** 2)


def _area(x: Floats, stretch: float) -> Floats:
    """The share of an input sample that the output sample covers."""
    return np.clip((0.5 - x) * stretch + 0.5, 0, 1)


# Each has its radius.
_KERNELS: dict[str, tuple[int, Callable[[Floats, float], Floats]]] = {
    "bilinear": (1, lambda x, _: 1 - x),
    "bicubic": (2, _bicubic),
    "area": (1, _area),
    "lanczos": (3, lambda x, _: np.sinc(x) * np.sinc(x / 3)),
}
