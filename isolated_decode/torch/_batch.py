"""One batch's tensors, which reads on several threads fill in place."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import default_collate

from ..common.interruptions import suppress
from ._reading import Camera


class Batch:
    def __init__(self, size: int, pinned_for: int | None) -> None:
        self._size, self._pinned_for = size, pinned_for
        self._cameras: dict[Camera, Videos] = {}

    def videos_of(self, camera: Camera) -> "Videos":
        if camera not in self._cameras:
            self._cameras[camera] = Videos(self._size, self._pinned_for)
        return self._cameras[camera]

    def collate(self, samples: Sequence[dict[str, Any]]) -> dict[str, Any]:
        clips, indices = [sample["video"] for sample in samples], [sample["index"] for sample in samples]
        rest = collated([{key: sample[key] for key in sample if key != "video"} for sample in samples])
        if None in self._cameras:
            return {"video": self.videos_of(None).stacked(clips, indices), **rest}
        if any(clip.keys() != self._cameras.keys() for clip in clips):
            raise ValueError(
                f"samples {indices} cannot share a batch, since their cameras have different names"
            )
        cameras = self._cameras.items()
        return {
            "video": {name: own.stacked([clip[name] for clip in clips], indices) for name, own in cameras},
            **rest,
        }


class Videos:
    """The clips of one camera in a batch."""

    def __init__(self, size: int, pinned_for: int | None) -> None:
        """`pinned_for` is a CUDA device. Other threads would otherwise make a context on device 0 to pin."""
        self._size = size
        self._pinned_for = pinned_for
        self._videos: torch.Tensor | None = None
        self._lock = threading.Lock()

    def allocate(
        self, place: int, views: int | None, view: int, shape: tuple[int, ...], dtype: Any
    ) -> NDArray[Any]:
        """Return the memory for one clip. `views` is the length of the axis of views, if there is one.

        The first to ask sets the batch's shape.
        """
        whole = shape if views is None else (views, *shape)
        with self._lock:
            if self._videos is None and self._pinned_for is not None:
                self._videos = self._pinned(whole, getattr(torch, np.dtype(dtype).name))
            elif self._videos is None:
                # Unlike torch, numpy asks for huge pages, which are much faster to fill for the first time.
                self._videos = torch.from_numpy(np.empty((self._size, *whole), dtype))
            slot: NDArray[Any] | None = self._videos.numpy()[place, ...] if self._videos.is_cpu else None
        if slot is None or (slot.shape, slot.dtype) != (whole, dtype):
            return np.empty(shape, dtype)  # No error yet: either clip may still fail, and be replaced.
        return slot if views is None else slot[view, ...]

    def allocate_on(
        self,
        device: torch.device,
        place: int,
        views: int | None,
        view: int,
        shape: tuple[int, ...],
        dtype: Any,
    ) -> torch.Tensor:
        """Like `allocate`, for a clip on a GPU."""
        whole, kind = shape if views is None else (views, *shape), getattr(torch, np.dtype(dtype).name)
        with self._lock:
            if self._videos is None:
                self._videos = torch.empty(self._size, *whole, dtype=kind, device=device)
            slot = self._videos[place]
        if (slot.shape, slot.dtype, slot.device) != (whole, kind, device):
            return torch.empty(shape, dtype=kind, device=device)
        return slot if views is None else slot[view]

    def stacked(self, clips: list[Any], indices: list[int]) -> Any:
        if not isinstance(clips[0], torch.Tensor):  # A transform made something else.
            return default_collate(clips)
        for index, clip in zip(indices, clips, strict=True):
            if clip.shape != clips[0].shape:
                raise ValueError(
                    f"samples {indices[0]} and {index} cannot share a batch, with shapes "
                    f"{tuple(clips[0].shape)} and {tuple(clip.shape)}; pass size= with crop=(height, width), "
                    "and select the same number of frames from each. With Buckets, pass their sampler"
                )
        first, videos, self._videos = clips[0], self._videos, None
        if videos is None or (videos.shape[1:], videos.dtype) != (first.shape, first.dtype):
            if first.device.type != "cpu" or self._pinned_for is None:
                return torch.stack(clips)
            videos = self._pinned(first.shape, first.dtype)
        use_on_this_stream(videos)  # Even if none of its first clips is left.
        for place, clip in enumerate(clips):
            if clip.data_ptr() != videos[place].data_ptr():
                videos[place] = clip
        return videos

    def _pinned(self, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
        with torch.cuda.device(self._pinned_for):
            return torch.empty(self._size, *shape, dtype=dtype, device="cpu", pin_memory=True)


def use_on_this_stream(frames: torch.Tensor) -> None:
    """They were made on another stream, which must not reuse their memory while this one reads it."""
    if frames.is_cuda:
        frames.record_stream(torch.cuda.current_stream(frames.device))


def collated(samples: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Like `default_collate`, but values that it cannot batch, such as None, stay a plain list."""
    keys = dict.fromkeys(key for sample in samples for key in sample)
    return {key: _together([sample.get(key) for sample in samples]) for key in keys}


def _together(values: list[Any]) -> Any:
    with suppress(ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError):
        return default_collate(values)
    return values
