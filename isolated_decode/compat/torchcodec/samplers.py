"""torchcodec's clip samplers. Each returns a FrameBatch of (clips, frames, ...).

Clips start in [sampling_range_start, sampling_range_end), by default wherever a whole clip fits. One that
runs past the end of the video is filled by `policy`. With the same torch seed, the draws are torchcodec's.
"""

from collections.abc import Callable
from typing import Any, Literal

import torch

from ._frames import FrameBatch
from .decoders import VideoDecoder
from .decoders._arguments import check_choice

__all__ = [
    "clips_at_random_indices", "clips_at_random_timestamps", "clips_at_regular_indices",
    "clips_at_regular_timestamps",
]  # fmt: skip

Policy = Literal["repeat_last", "wrap", "error"]


def clips_at_random_indices(
    decoder: VideoDecoder,
    *,
    num_clips: int = 1,
    num_frames_per_clip: int = 1,
    num_indices_between_frames: int = 1,
    sampling_range_start: int = 0,
    sampling_range_end: int | None = None,
    policy: Policy = "repeat_last",
) -> FrameBatch:
    _check_positive("num_clips", num_clips)
    clips = _ByIndex(decoder, num_frames_per_clip, num_indices_between_frames, policy)
    return clips.at(torch.randint(*clips.range(sampling_range_start, sampling_range_end), (num_clips,)))


def clips_at_regular_indices(
    decoder: VideoDecoder,
    *,
    num_clips: int = 1,
    num_frames_per_clip: int = 1,
    num_indices_between_frames: int = 1,
    sampling_range_start: int = 0,
    sampling_range_end: int | None = None,
    policy: Policy = "repeat_last",
) -> FrameBatch:
    _check_positive("num_clips", num_clips)
    clips = _ByIndex(decoder, num_frames_per_clip, num_indices_between_frames, policy)
    start, end = clips.range(sampling_range_start, sampling_range_end)
    return clips.at(torch.linspace(start, end - 1, num_clips, dtype=torch.int))


def clips_at_random_timestamps(
    decoder: VideoDecoder,
    *,
    num_clips: int = 1,
    num_frames_per_clip: int = 1,
    seconds_between_frames: float | None = None,
    sampling_range_start: float | None = None,
    sampling_range_end: float | None = None,
    policy: Policy = "repeat_last",
) -> FrameBatch:
    _check_positive("num_clips", num_clips)
    clips = _ByTime(decoder, num_frames_per_clip, seconds_between_frames, policy)
    start, end = clips.range(sampling_range_start, sampling_range_end)
    return clips.at(start + (end - start) * torch.rand(num_clips, dtype=torch.float64))


def clips_at_regular_timestamps(
    decoder: VideoDecoder,
    *,
    seconds_between_clip_starts: float,
    num_frames_per_clip: int = 1,
    seconds_between_frames: float | None = None,
    sampling_range_start: float | None = None,
    sampling_range_end: float | None = None,
    policy: Policy = "repeat_last",
) -> FrameBatch:
    _check_positive("seconds_between_clip_starts", seconds_between_clip_starts)
    clips = _ByTime(decoder, num_frames_per_clip, seconds_between_frames, policy)
    start, end = clips.range(sampling_range_start, sampling_range_end)
    starts = torch.arange(start, end, seconds_between_clip_starts, dtype=torch.float64)
    return clips.at(starts[starts < end])  # Rounding can put the last one on the end.


class _Clips:
    """Clips of `length` places, `step` apart, on an axis of indices or seconds that stops at `limit`."""

    def __init__(
        self, read: Callable[[Any], FrameBatch], length: int, step: float, limit: float, policy: Policy
    ) -> None:
        _check_positive("num_frames_per_clip", length, "strictly positive")
        check_choice("policy", policy, ("repeat_last", "wrap", "error"))
        self._read, self._length, self._step, self._limit, self._policy = read, length, step, limit, policy
        self._reach = (length - 1) * step

    def at(self, starts: torch.Tensor) -> FrameBatch:
        frames = self._read([place for start in starts.tolist() for place in self._places(start)])
        parts = frames.data, frames.pts_seconds, frames.duration_seconds
        return FrameBatch(*(part.view(len(starts), self._length, *part.shape[1:]) for part in parts))

    def _places(self, start: float) -> list[float]:
        wanted = (start + number * self._step for number in range(self._length))
        inside = [place for place in wanted if place < self._limit]
        if self._policy == "error" and len(inside) < self._length:
            raise ValueError("a clip runs beyond the number of frames in the video, and policy is 'error'")
        if self._policy == "wrap":
            return [inside[number % len(inside)] for number in range(self._length)]
        return inside + inside[-1:] * (self._length - len(inside))


class _ByIndex(_Clips):
    def __init__(self, decoder: VideoDecoder, length: int, step: int, policy: Policy) -> None:
        _check_positive("num_indices_between_frames", step, "strictly positive")
        super().__init__(decoder.get_frames_at, length, step, len(decoder), policy)

    def range(self, start: int, end: int | None) -> tuple[int, int]:
        count = int(self._limit)
        start = max(start + count, 0) if start < 0 else start
        _check_start_before(start, "the number of frames", count)
        if end is None:
            end = max(count - int(self._reach), 1)
            if start >= end:
                raise ValueError(
                    f"We determined that sampling_range_end should be {end} for whole clips to fit, "
                    f"and sampling_range_start ({start}) is not before that"
                )
        end = end + count if end < 0 else min(end, count)
        _check_start_before(start, "sampling_range_end", end)
        return start, end


class _ByTime(_Clips):
    def __init__(self, decoder: VideoDecoder, length: int, step: float | None, policy: Policy) -> None:
        metadata = decoder.metadata
        if metadata.average_fps is None or metadata.end_stream_seconds is None:
            unknown = "average fps" if metadata.average_fps is None else "stream end"
            raise ValueError(f"Could not infer {unknown} from video metadata; sample by index instead")
        step = 1 / metadata.average_fps if step is None else step
        _check_positive("seconds_between_frames", step)
        super().__init__(decoder.get_frames_played_at, length, step, metadata.end_stream_seconds, policy)
        self._begin = metadata.begin_stream_seconds or 0.0

    def range(self, start: float | None, end: float | None) -> tuple[float, float]:
        for name, bound in (("sampling_range_start", start), ("sampling_range_end", end)):
            if bound is not None and bound < self._begin:
                raise ValueError(f"{name} ({bound}) must be at least {self._begin}")
        start = self._begin if start is None else start
        _check_start_before(start, "the end of the stream", self._limit)
        end = self._limit - self._reach if end is None else end
        _check_start_before(start, "sampling_range_end", end)
        return start, min(end, self._limit)


def _check_positive(name: str, value: float, wording: str = "> 0") -> None:
    if not value > 0:
        raise ValueError(f"{name} ({value}) must be {wording}")


def _check_start_before(start: float, what: str, bound: float) -> None:
    if not start < bound:
        raise ValueError(f"sampling_range_start ({start}) must be smaller than {what} ({bound})")
