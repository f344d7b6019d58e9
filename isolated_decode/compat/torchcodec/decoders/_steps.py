"""Turns a decoder's `transforms` into functions on NCHW tensors.

torchcodec resizes in RGB, which gives other pixels than the worker's resizing in YUV. So it is done here.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..._errors import bad_argument
from .. import transforms as ours

Size = tuple[int, int]
Step = Callable[[torch.Tensor], torch.Tensor]

_NAMES = ("Resize", "CenterCrop", "RandomCrop")
# What must hold for one of torchvision's transforms to mean the same as torchcodec's.
_TORCHVISION_RULES: dict[str, dict[str, Callable[[Any], bool]]] = {
    "Resize": {
        "must use bilinear interpolation": lambda t: (
            getattr(t.interpolation, "value", t.interpolation) == "bilinear"
        ),
        "must have antialias enabled": lambda t: t.antialias is not False,
        "must have a size specified": lambda t: t.size is not None,
    },
    "RandomCrop": {
        "must not specify padding": lambda t: t.padding is None,
        "must not specify pad_if_needed": lambda t: not t.pad_if_needed,
        "fill must be 0": lambda t: t.fill == 0,
        "padding_mode must be constant": lambda t: t.padding_mode == "constant",
    },
}


def steps_for(transforms: Sequence[Any], size: Size) -> tuple[list[Step], Size]:
    """Return the steps for frames of this size, and the size that they end in."""
    steps = []
    for transform in map(_as_ours, transforms):
        before, size = size, (int(transform.size[0]), int(transform.size[1]))
        steps.append(_step(transform, before, size))
    return steps, size


def _as_ours(transform: Any) -> ours.DecoderTransform:
    """The real torchcodec's and torchvision's are known by name, so that neither has to be imported."""
    for kind in type(transform).__mro__:
        if kind.__name__ in _NAMES:
            if kind.__module__.startswith("torchvision.transforms.v2"):
                for rule, holds in _TORCHVISION_RULES.get(kind.__name__, {}).items():
                    if not holds(transform):
                        raise ValueError(f"torchvision's {kind.__name__} {rule}")
            elif not kind.__module__.startswith((ours.__name__, "torchcodec.")):
                continue
            same: ours.DecoderTransform = getattr(ours, kind.__name__)(transform.size)
            return same
    raise ValueError(
        f"Unsupported transform: {transform}; use {', '.join(_NAMES)}, from torchcodec or torchvision's v2"
    )


def _step(transform: ours.DecoderTransform, before: Size, size: Size) -> Step:
    height, width = size
    if min(size) <= 0:
        raise bad_argument(f"each side of {transform} must be a positive integer", "RuntimeError")
    if isinstance(transform, ours.Resize):
        return functools.partial(_resize, size)
    spare = before[0] - height, before[1] - width
    is_random = isinstance(transform, ours.RandomCrop)
    if min(spare) < 0:
        raise bad_argument(f"Input dimensions {before} are smaller than the crop size {size}", "RuntimeError")
    top, left = (int(torch.randint(room + 1, ())) if is_random else round(room / 2) for room in spare)
    return functools.partial(_crop, slice(top, top + height), slice(left, left + width))


def _resize(size: Size, frames: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.interpolate(frames, size, mode="bilinear", antialias=True)


def _crop(rows: slice, columns: slice, frames: torch.Tensor) -> torch.Tensor:
    return frames[:, :, rows, columns]
