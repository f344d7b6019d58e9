"""The frames that a library has chosen, read in pieces so that they never all stand at full size."""

import math
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from ..compat._errors import also_raising
from ..compat._redirect import RESIZE_VARIABLE
from ..compat.torchcodec.decoders import VideoDecoder
from ..options import Interpolation

_BYTES_PER_READ = 16 << 20  # The peak is the result and one read.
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
        decoder, count = self.decoder, len(self.indices)
        container, kind = decoder._container, {"dtype": torch.uint8, "device": decoder._device, **kind}
        scaled, result_bytes = None, 3 * math.prod(size) * kind["dtype"].itemsize
        with also_raising("RuntimeError"):
            container.check_output(f"{count:,} frames", count * result_bytes)
            if in_worker and size != self.shape[2:]:
                options: Any = {"size": size, "interpolation": in_worker, "device": str(decoder._device)}
                scaled = container.open(stream=decoder.stream_index, output="torch", **options)

            def fill(part: torch.Tensor, indices: Any) -> None:
                if scaled is not None:
                    part[:] = scaled.read(torch.as_tensor(indices).tolist()).data.permute(0, 3, 1, 2)
                    return
                frames = decoder.get_frames_at(indices).data
                for at in range(len(part)):  # torchvision would make float copies of them all.
                    part[at : at + 1] = resize(frames[at : at + 1]) if resize else frames[at : at + 1]

            result = torch.empty((count, 3, *size), **kind)
            read_bytes = math.prod(self.shape[1:]) if scaled is None else 3 * math.prod(size)
            length = max(_BYTES_PER_READ // read_bytes, _FEWEST_PER_READ)
            length = max(int(min(length, container.max_output // read_bytes)), 1)
            for start in range(0, count, length):
                fill(result[start : start + length], self.indices[start : start + length])
        return result
