"""One batch's tensor, which reads on several threads fill in place."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import default_collate


class Batch:
    def __init__(self, size: int, pinned_for: int | None) -> None:
        """`pinned_for` is a CUDA device. Other threads would otherwise make a context on device 0 to pin."""
        self._size = size
        self._pinned_for = pinned_for
        self._videos: torch.Tensor | None = None
        self._lock = threading.Lock()

    def allocate(self, place: int, view: int, shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
        """Return the memory for one clip. The first to ask sets the batch's shape."""
        with self._lock:
            if self._videos is None and self._pinned_for is not None:
                self._videos = self._pinned(shape, getattr(torch, np.dtype(dtype).name))
            elif self._videos is None:
                # Unlike torch, numpy asks for huge pages, which are much faster to fill for the first time.
                self._videos = torch.from_numpy(np.empty((self._size, *shape), dtype))
            videos = self._videos
        # Another shape is no error yet: either clip may still fail, and be replaced.
        return videos.numpy()[place, ...] if videos.shape[1:] == shape else np.empty(shape, dtype)

    def collate(self, samples: Sequence[dict[str, Any]]) -> dict[str, Any]:
        clips = [sample["video"] for sample in samples]
        rest = default_collate([{key: sample[key] for key in sample if key != "video"} for sample in samples])
        if not isinstance(clips[0], torch.Tensor):  # A transform made something else, such as several views.
            return {"video": default_collate(clips), **rest}
        for sample, clip in zip(samples, clips, strict=True):
            if clip.shape != clips[0].shape:
                raise ValueError(
                    f"samples {samples[0]['index']} and {sample['index']} cannot share a batch, with shapes "
                    f"{tuple(clips[0].shape)} and {tuple(clip.shape)}; pass size= with crop=(height, width), "
                    "and select the same number of frames from each"
                )
        return {"video": self._stacked(clips), **rest}

    def _stacked(self, clips: list[torch.Tensor]) -> torch.Tensor:
        first, videos, self._videos = clips[0], self._videos, None
        if videos is None or videos.shape[1:] != first.shape:
            if first.device.type != "cpu" or self._pinned_for is None:
                return torch.stack(clips)
            videos = self._pinned(first.shape, first.dtype)
        for place, clip in enumerate(clips):
            if clip.data_ptr() != videos[place].data_ptr():
                videos[place] = clip
        return videos

    def _pinned(self, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
        with torch.cuda.device(self._pinned_for):
            return torch.empty(self._size, *shape, dtype=dtype, device="cpu", pin_memory=True)
