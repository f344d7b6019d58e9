"""The frames that a library has chosen, read a few at a time so that few are ever held at full size."""

import math
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from ..compat._errors import also_raising
from ..compat._redirect import RESIZE_VARIABLE
from ..compat.torchcodec.decoders import VideoDecoder
from ..options import Interpolation

_BYTES_PER_READ = 16 << 20
_FEWEST_PER_READ = 4  # So that a worker's threads can share a read.


def resizes_in_worker() -> bool:
    return os.environ.get(RESIZE_VARIABLE) == "1"


class Sampled(NamedTuple):
    """Frames that are not decoded yet."""

    decoder: VideoDecoder
    indices: Any

    @property
    def shape(self) -> tuple[int, int, int, int]:
        info = self.decoder._reader.info
        return len(self.indices), 3, info.height, info.width

    def gathered(
        self,
        size: tuple[int, int],
        *,
        in_worker: Interpolation | None = None,
        resize: Callable[[torch.Tensor], torch.Tensor] | None = None,
        **kind: Any,
    ) -> torch.Tensor:
        """Return NCHW frames of this size, in a tensor of this `kind`.

        Either the worker scales them with the filter `in_worker`, or `resize` does so to torchcodec's pixels.
        """
        decoder, shape = self.decoder, (len(self.indices), 3, *size)
        container, kind = decoder._container, {"dtype": torch.uint8, "device": decoder._device, **kind}
        with also_raising("RuntimeError"):
            container.check_output(f"{shape[0]:,} frames", math.prod(shape) * kind["dtype"].itemsize)
            if size == self.shape[2:]:
                in_worker = None
            if in_worker:
                options = {"size": size, "interpolation": in_worker, "device": str(decoder._device)}
                scaled = container.open(stream=decoder.stream_index, output="torch", **options)
            result, frame_bytes = (
                torch.empty(shape, **kind),
                math.prod((shape if in_worker else self.shape)[1:]),
            )
            length = max(_BYTES_PER_READ // frame_bytes, _FEWEST_PER_READ)
            length = max(int(min(length, container.max_output // frame_bytes)), 1)
            for start in range(0, shape[0], length):
                indices, part = self.indices[start : start + length], result[start : start + length]
                if in_worker:
                    part[:] = scaled.read(torch.as_tensor(indices).tolist()).data.permute(0, 3, 1, 2)
                    continue
                frames = decoder.get_frames_at(indices).data
                # One by one, since torchvision makes float copies of all that it is given.
                for place, frame in zip(part.split(1), frames.split(1), strict=True):
                    place[:] = resize(frame) if resize else frame
        return result
