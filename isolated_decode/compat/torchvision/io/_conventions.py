"""What torchvision's readers have in common."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .... import VideoInfo

# Its C++ backend raised the first, and its PyAV backend the others.
ERRORS = ("RuntimeError", "InvalidDataError", "ValueError")


def as_stored(frames: NDArray[Any], info: VideoInfo) -> torch.Tensor:
    """Undo the turn and flip of (..., height, width, 3): torchvision applies neither."""
    if info.rotation or info.mirrored:
        frames = np.rot90(frames, info.rotation // 90, axes=(-3, -2))
        frames = (frames[..., ::-1, :] if info.mirrored else frames).copy()
    return torch.from_numpy(frames)
