"""Reads frames by index, and gives them a decoder's transforms, dtype, device and dimension order."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .... import VideoReader
from ....internal import MediaFile, read_ahead
from ..._errors import also_raising
from ._steps import steps_for

Indices = NDArray[np.int64]

_LARGEST_16_BIT = 65535
# Full-size frames held at once on their way through the transforms.
_BYTES_PER_READ = 64 << 20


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
        self._steps, self._size = steps_for(transforms, decoded_size)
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
