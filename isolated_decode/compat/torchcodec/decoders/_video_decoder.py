import functools
import math
import numbers
import operator
import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
import torch

from .... import FrameOutOfRangeError
from ....internal import check_whole
from ..._errors import also_raising, bad_argument, failure
from ..._streams import FrameTimes
from .._frames import Frame, FrameBatch
from . import _arguments
from ._arguments import CpuFallbackStatus
from ._metadata import video_metadata
from ._pictures import Indices, Pictures

# Formats of more than 8 bits have a byte order, and so do those that pack a whole pixel into 16.
_DEEP_FORMAT = re.compile(r"(?!(rgb|bgr)(444|555|565)).*[lb]e$")


class VideoDecoder:
    """torchcodec's VideoDecoder. Times are the container's own.

    Seeking is always exact, so `seek_mode` and `custom_frame_mappings` are only checked, and the client sets
    the threads in place of `num_ffmpeg_threads`.
    """

    def __init__(
        self,
        source: Any,
        *,
        stream_index: int | None = None,
        dimension_order: Literal["NCHW", "NHWC"] = "NCHW",
        num_ffmpeg_threads: int = 1,
        device: str | torch.device | None = None,
        seek_mode: Literal["exact", "approximate"] = "exact",
        transforms: Sequence[Any] | None = None,
        output_dtype: torch.dtype | Literal["auto"] = torch.uint8,
        custom_frame_mappings: Any = None,
    ) -> None:
        _arguments.check_choice("seek mode", seek_mode, ("exact", "approximate"))
        _arguments.check_choice("dimension order", dimension_order, ("NCHW", "NHWC"))
        _arguments.check_choice("output_dtype", output_dtype, (torch.uint8, torch.float32, "auto"))
        if num_ffmpeg_threads is None:
            raise ValueError("num_ffmpeg_threads should be an int, not None")
        mapped_count = None
        if custom_frame_mappings is not None:
            if seek_mode == "approximate":
                raise ValueError("custom_frame_mappings is incompatible with seek_mode='approximate'")
            mapped_count = _arguments.mapped_frame_count(custom_frame_mappings)
        self._device = torch.empty(0).device if device is None else torch.device(device)

        with also_raising("RuntimeError"):
            self._container = container = _arguments.checked_container(source)
            stream = _arguments.chosen_stream(container, "video", stream_index)
            if output_dtype == "auto":
                with container.open(stream=stream.index) as video:
                    is_deep = _DEEP_FORMAT.match(video.info.pixel_format)
                output_dtype = torch.float32 if is_deep else torch.uint8
            self._reader = container.open(
                device="cpu" if self._device.type == "cpu" else str(self._device),
                stream=stream.index,
                pixel_format="rgb24" if output_dtype == torch.uint8 else "rgb48",
                bicubic_chroma=True,
            )
            # An AVI holds no times. FFmpeg's are late by the decoder's delay, and torchcodec's are not.
            is_avi = self._reader.info.container == "avi"
            self._times = FrameTimes(self._reader, stream, stream.start_time if is_avi else None)

        self._num_frames = len(self._reader)
        if mapped_count not in (None, self._num_frames):
            raise ValueError(
                f"Invalid custom frame mappings: they list {mapped_count} frames of {self._num_frames}"
            )
        self.stream_index = stream.index
        self.metadata = video_metadata(stream, self._reader.info, self._times)
        self._begin, self._end = float(self._times.starts[0]), float(self._times.ends[-1])
        self._pictures = Pictures(
            container, self._reader, transforms or (), output_dtype, self._device, dimension_order
        )

    def __len__(self) -> int:
        return self._num_frames

    @functools.cached_property
    def cpu_fallback(self) -> CpuFallbackStatus:
        if self._device.type == "cpu":
            return CpuFallbackStatus(True, "CPU")
        with also_raising("RuntimeError"):
            return CpuFallbackStatus(True, "CUDA", self._reader.read(0).fallback_reason)

    def __getitem__(self, key: numbers.Integral | int | slice) -> torch.Tensor:
        if isinstance(key, slice):
            return self.get_frames_in_range(key.start, key.stop, 1 if key.step is None else key.step).data
        if not isinstance(key, numbers.Integral):
            raise TypeError(f"Unsupported key type: {type(key)}; a key is an int or a slice")
        return self._pictures.one(self._checked_index(key))

    def __iter__(self) -> Iterator[torch.Tensor]:
        yield from map(self._pictures.one, range(self._num_frames))
        self._check_whole()

    def get_frame_at(self, index: int) -> Frame:
        index = self._checked_index(index)
        return Frame(self._pictures.one(index), self._times.starts[index], self._times.durations[index])

    def get_frames_at(self, indices: torch.Tensor | Sequence[int]) -> FrameBatch:
        chosen = (
            indices.long().numpy(force=True) if isinstance(indices, torch.Tensor) else np.asarray(indices)
        )
        if chosen.size and chosen.dtype.kind not in "iu":
            found = "Float" if chosen.dtype.kind == "f" else chosen.dtype
            raise bad_argument(
                f"frame indices must be ints: expected scalar type Long but found {found}", "RuntimeError"
            )
        return self._batch(np.fromiter(map(self._checked_index, chosen.flat), np.int64))

    def get_frames_in_range(self, start: int, stop: int, step: int = 1) -> FrameBatch:
        """Return the frames of a slice."""
        start, stop, step = slice(start, stop, step).indices(self._num_frames)
        if step < 0:
            raise bad_argument(f"Step must be greater than 0; is {step}", "RuntimeError")
        return self._batch(np.arange(start, stop, step))

    def get_frame_played_at(self, seconds: float) -> Frame:
        """Return the frame on screen at that time."""
        self._check_time("pts in seconds", float(seconds))
        return self.get_frame_at(int(self._on_screen(float(seconds))))

    def get_frames_played_at(self, seconds: torch.Tensor | Sequence[float]) -> FrameBatch:
        try:
            times = torch.as_tensor(seconds, dtype=torch.float64, device="cpu").tolist()
        except (TypeError, ValueError) as error:
            raise ValueError("Couldn't convert timestamps input to a tensor") from error
        for time in times:
            self._check_time("pts in seconds", time, "RuntimeError")
        return self._batch(self._on_screen(times))

    def get_frames_played_in_range(
        self, start_seconds: float, stop_seconds: float, fps: float | None = None
    ) -> FrameBatch:
        """Return the frames on screen during [start, stop). `fps` drops or repeats frames to that rate."""
        start, stop = float(start_seconds), float(stop_seconds)
        _arguments.check_order(start, stop)
        self._check_time("start seconds", start, "ValueError")
        if stop > self._end:
            message = f"Invalid stop seconds: {stop}; it must be less than or equal to {self._end}"
            raise failure(FrameOutOfRangeError, self._container.label, message, "ValueError")
        if fps is None:
            after = np.searchsorted(self._times.starts, stop) if start < stop else 0
            return self._batch(np.arange(self._on_screen(start), after))
        if not 0 < fps < math.inf:
            raise bad_argument(f"fps must be positive, got {fps}", "RuntimeError")
        count = math.floor((stop - start) * fps + 0.5)
        self._pictures.check_output(count)
        times = start + np.arange(count) * (1 / fps)
        pictures = self._pictures.many(self._on_screen(times))
        return FrameBatch(pictures, torch.from_numpy(times), torch.from_numpy(np.full(count, 1 / fps)))

    def get_all_frames(self, fps: float | None = None) -> FrameBatch:
        self._check_whole()
        if fps is None:
            return self.get_frames_in_range(0, self._num_frames)
        return self.get_frames_played_in_range(self._begin, self._end, fps)

    def _get_key_frame_indices(self) -> torch.Tensor:
        """Private in torchcodec too, but long its only way to list them."""
        return torch.from_numpy(self._reader.keyframes.copy())

    def _checked_index(self, index: Any) -> int:
        whole, count = operator.index(index), self._num_frames
        if -count <= whole < count:
            return whole % count
        negative = f"negative indices must have an absolute value less than the number of frames ({count})"
        rule = negative if whole < 0 else f"must be less than {count}"
        raise failure(FrameOutOfRangeError, self._container.label, f"Invalid frame index={whole}; {rule}")

    def _check_time(self, what: str, seconds: float, *theirs: str) -> None:
        if not self._begin <= seconds < self._end:
            rule = (
                f"greater than or equal to {self._begin}"
                if seconds < self._begin
                else f"less than {self._end}"
            )
            message = f"Invalid {what}: {seconds}; it must be {rule}"
            raise failure(FrameOutOfRangeError, self._container.label, message, *theirs)

    def _check_whole(self) -> None:
        with also_raising("RuntimeError"):
            check_whole(self._reader)

    def _on_screen(self, seconds: Any) -> Any:
        return np.searchsorted(self._times.ends, seconds, "right")

    def _batch(self, indices: Indices) -> FrameBatch:
        starts, durations = self._times.starts[indices], self._times.durations[indices]
        return FrameBatch(self._pictures.many(indices), torch.from_numpy(starts), torch.from_numpy(durations))
