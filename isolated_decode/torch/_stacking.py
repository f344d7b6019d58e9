"""The axis of views."""

import itertools
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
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
    if first.dtype not in (torch.uint8, torch.uint16) or not first.is_cpu:
        return torch.stack(views)
    arrays = [view.numpy() for view in views]
    # Unlike torch, numpy asks for huge pages, which are much faster to fill for the first time.
    return torch.from_numpy(np.asarray(_Run(arrays)) if _lie_in_a_run(arrays) else np.stack(arrays))


def _lie_in_a_run(arrays: list[NDArray[Any]]) -> bool:
    return all(array.flags.c_contiguous for array in arrays) and all(
        one.ctypes.data + one.nbytes == following.ctypes.data for one, following in itertools.pairwise(arrays)
    )


class _Run:
    """Arrays that lie one after another, as one array. It keeps all alive, since each may own its part."""

    def __init__(self, arrays: list[NDArray[Any]]) -> None:
        self._arrays = arrays
        self.__array_interface__ = {**arrays[0].__array_interface__, "shape": (len(arrays), *arrays[0].shape)}
