"""Reads frames by index, and gives them a decoder's transforms, dtype, device and dimension order.

torchcodec resizes in RGB, which gives other pixels than the worker's resizing in YUV. So a decoder's
transforms run here, on a few frames at a time.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .... import VideoReader
from ....internal import MediaFile, read_ahead
from ..._errors import also_raising, bad_argument
from .. import transforms as ours

Indices = NDArray[np.int64]

_LARGEST_16_BIT = 65535
# Full-size frames held at once on their way through the transforms.
_BYTES_PER_READ = 64 << 20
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


class Pictures:
    """The reader gives rgb24 for uint8, and rgb48 for float32."""

    def __init__(
        self,
        container: MediaFile,
        reader: VideoReader,
        transforms: Sequence[Any],
        dtype: torch.dtype,
        device: torch.device,
        order: str,
    ) -> None:
        self._container, self._reader = container, reader
        self._dtype, self._device, self._order = dtype, device, order
        decoded_size = reader.info.height, reader.info.width
        self._steps, self._size = _steps_for(transforms, decoded_size)
        self._are_as_decoded = not self._steps and dtype == torch.uint8
        self._decoded_bytes = 3 * math.prod(decoded_size) * (1 if dtype == torch.uint8 else 2)
        self._ahead = read_ahead(reader)

    def one(self, index: int) -> torch.Tensor:
        if not self._are_as_decoded:
            self.check_output(1)
        with also_raising("RuntimeError"):
            frame, _ = self._ahead.frame(index)
        return self._delivered(
            torch.from_numpy(frame) if self._are_as_decoded else self._converted(frame[np.newaxis])[0]
        )

    def many(self, indices: Indices) -> torch.Tensor:
        if self._are_as_decoded:
            return self._delivered(torch.from_numpy(self._read(indices)))
        self.check_output(len(indices))
        pictures = torch.empty((len(indices), *self._size, 3), dtype=self._dtype, device="cpu")
        length = max(int(min(_BYTES_PER_READ, self._container.max_output) // self._decoded_bytes), 1)
        rising = np.argsort(indices)
        for first in range(0, len(indices), length):
            places = rising[first : first + length]
            pictures[torch.from_numpy(places)] = self._converted(self._read(indices[places]))
        return self._delivered(pictures)

    def check_output(self, count: int) -> None:
        size = count * 3 * math.prod(self._size) * self._dtype.itemsize
        with also_raising("RuntimeError"):
            self._container.check_output(f"{count:,} frames", size)

    def _read(self, indices: Indices) -> Any:
        with also_raising("RuntimeError"):
            return self._reader.read(indices).data

    def _converted(self, frames: NDArray[Any]) -> torch.Tensor:
        """Apply the dtype and the transforms to NHWC frames."""
        if self._dtype == torch.float32:
            frames = frames / np.float32(_LARGEST_16_BIT)
        converted = torch.from_numpy(frames).permute(0, 3, 1, 2)
        for step in self._steps:
            converted = step(converted)
        return converted.permute(0, 2, 3, 1)

    def _delivered(self, frames: torch.Tensor) -> torch.Tensor:
        """NCHW is a view of NHWC memory, as torchcodec's is."""
        frames = frames.contiguous().to(self._device)
        return frames.movedim(-1, -3) if self._order == "NCHW" else frames


def _steps_for(transforms: Sequence[Any], size: Size) -> tuple[list[Step], Size]:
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
