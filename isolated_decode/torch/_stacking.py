"""The axis of views."""

import itertools
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate


def stacked(key: str, views: list[Any]) -> Any:
    """Return what each view has under `key`, along a new first axis."""
    first = views[0]
    if not isinstance(first, torch.Tensor):  # A transform made something else.
        return default_collate(views)
    for number, view in enumerate(views):
        if (view.shape, view.dtype) != (first.shape, first.dtype):
            remedy = "pass WithAudio(length=...)" if key == "audio" else "give them one size and frame count"
            raise ValueError(
                f"views 0 and {number} cannot be stacked: their {key} is {tuple(first.shape)} {first.dtype} "
                f"and {tuple(view.shape)} {view.dtype}; {remedy}"
            )
    if len(views) == 1:
        return first.unsqueeze(0)
    return torch.from_numpy(np.asarray(_Run(views))) if _lie_in_a_run(views) else torch.stack(views)


def _lie_in_a_run(tensors: list[torch.Tensor]) -> bool:
    are_frames = all(
        t.is_cpu and t.is_contiguous() and t.dtype in (torch.uint8, torch.uint16) for t in tensors
    )
    return are_frames and all(a.data_ptr() + a.nbytes == b.data_ptr() for a, b in itertools.pairwise(tensors))


class _Run:
    """Tensors that lie one after another, as one array. It keeps all alive, since each may own its part."""

    def __init__(self, tensors: list[torch.Tensor]) -> None:
        self._tensors = tensors
        interface = tensors[0].numpy().__array_interface__
        self.__array_interface__ = {**interface, "shape": (len(tensors), *interface["shape"])}
