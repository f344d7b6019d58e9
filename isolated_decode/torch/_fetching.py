"""Reading the samples of a `ClipLoader`'s steps: ahead of the loop, and straight into their batches.

A DataLoader would call the dataset's `__getitem__`, which reads one clip and waits. The loader instead looks
through the `Subset`s, `ConcatDataset`s and `SkipErrors` for the `ClipDataset` that holds each sample, and
starts its reads early. When the sample's turn comes, it goes through those layers again, so that each
`SkipErrors` can replace it.
"""

import bisect
import collections
import contextlib
import functools
import itertools
import math
import os
import threading
from array import array
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import ConcatDataset, Subset, default_collate

from .. import Client, Clip, VideoError, internal
from ..common.interruptions import suppress
from ..common.machine import profiled
from . import _buckets as buckets
from . import _replacements as replacements
from ._dataset import ClipDataset
from ._order import Step, drawing, seed_of
from ._reading import Camera, Clips, Reads, cameras_of
from ._replacements import Route, Sampled
from ._sharing import position
from ._skipping import SkipErrors
from ._stats import Stopwatch

Sample = dict[str, Any]
Shape = tuple[int, ...]
# Reads a dataset's sample. The flag says that a worker was just lost on that very sample.
Read = Callable[[ClipDataset, int, bool], Sample]

_CPU = torch.device("cpu")
_FEWEST_BATCHES_AHEAD = 2
_CLIPS_AHEAD_PER_WORKER = 2


class Nesting:
    """The `ClipDataset`s inside `Subset`, `ConcatDataset` and `SkipErrors`, however those are nested."""

    def __init__(self, dataset: Any, scan: str | os.PathLike[str] | None) -> None:
        self._outermost = dataset
        self._reading, *others = (clips._reading for clips in _clip_datasets(dataset))
        if any(other.client is not self.client for other in others):
            raise ValueError("a ClipLoader reads with one client, so give all its datasets the same client=")
        self._not_bad: dict[Any, NDArray[np.bool_]] = {}  # For each SkipErrors, if there is a scan.
        self.samples = range(len(dataset)) if scan is None else _indices(self._not_known_bad(dataset, scan))

    def __len__(self) -> int:
        return len(self._outermost)

    @property
    def client(self) -> Client:
        return self._reading.client

    def locate(self, index: int) -> tuple[ClipDataset, int, list[SkipErrors[Sample]]]:
        """Return the dataset that holds a sample, its index there, and the `SkipErrors` around it."""
        dataset, around = self._outermost, []
        while not isinstance(dataset, ClipDataset):
            if isinstance(dataset, SkipErrors):
                around.append(dataset)
            dataset, index = _step_in(dataset, index)
        return dataset, index, around

    def sample(self, index: int, read: Read, sampled: Callable[[], Sampled]) -> Sample:
        """Return what indexing the dataset would, but leave the reads to `read`."""
        return self._fetch(read, sampled, [self._outermost], index, False)

    def _fetch(
        self, read: Read, sampled: Callable[[], Sampled], layers: list[Any], index: int, is_again: bool
    ) -> Sample:
        if isinstance(dataset := layers[-1], ClipDataset):
            return read(dataset, index, is_again)
        if not isinstance(dataset, SkipErrors):
            inner, index = _step_in(dataset, index)
            return self._fetch(read, sampled, [*layers, inner], index, is_again)
        fetch = functools.partial(self._fetch, read, sampled, [*layers, dataset.dataset])
        sample: Sample = dataset._first_good(index, self._others(index, layers, sampled), fetch)
        return sample

    def _others(self, index: int, layers: list[Any], sampled: Callable[[], Sampled]) -> Iterator[int]:
        parts = Route(layers, sampled()).parts(index, lambda: range(0))
        if (is_kept := self._not_bad.get(layers[-1])) is not None:
            parts = (part[is_kept[part]] for part in map(replacements.as_array, parts))
        yield from replacements.positions(index, buckets.alike(layers[-1], index, parts))

    def _not_known_bad(self, dataset: Any, scan: str | os.PathLike[str]) -> NDArray[np.bool_]:
        if isinstance(dataset, ClipDataset):
            is_kept = np.zeros(len(dataset), bool)
            is_kept[np.asarray(dataset._not_known_bad(scan), np.int64)] = True
            return is_kept
        is_kept = np.concatenate([self._not_known_bad(part, scan) for part in _parts(dataset)])
        if isinstance(dataset, SkipErrors):
            self._not_bad[dataset] = is_kept
        return is_kept[np.asarray(dataset.indices, np.int64)] if isinstance(dataset, Subset) else is_kept


def _indices(is_kept: NDArray[np.bool_]) -> Sequence[int]:
    return array("q", np.flatnonzero(is_kept).astype(np.int64).tobytes())


def _parts(dataset: Any) -> list[Any]:
    return dataset.datasets if isinstance(dataset, ConcatDataset) else [dataset.dataset]


def _step_in(dataset: Any, index: int) -> tuple[Any, int]:
    if isinstance(dataset, ConcatDataset):
        part = bisect.bisect_right(dataset.cumulative_sizes, index)
        return dataset.datasets[part], index - (dataset.cumulative_sizes[part - 1] if part else 0)
    if isinstance(dataset, Subset):
        index = position(dataset.indices[index], len(dataset.dataset))  # type: ignore[arg-type]
    return dataset.dataset, index


def _clip_datasets(dataset: Any) -> list[ClipDataset]:
    is_plain = isinstance(dataset, SkipErrors) or any(
        isinstance(dataset, kind) and type(dataset).__getitem__ is kind.__getitem__
        for kind in (ClipDataset, Subset, ConcatDataset)
    )
    if not is_plain:
        raise TypeError(
            f"ClipLoader does a ClipDataset's reads itself, and cannot call the __getitem__ of "
            f"{type(dataset).__name__}; use a DataLoader"
        )
    if isinstance(dataset, ClipDataset):
        return [dataset]
    return [clips for part in _parts(dataset) for clips in _clip_datasets(part)]


class Batch:
    """One batch's tensors, which reads on several threads fill in place."""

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
        self, gpu: torch.device | None, place: int, views: int | None, view: int, shape: Shape, dtype: Any
    ) -> Any:
        """Return the memory for one clip: a tensor on a GPU, or else an array.

        `views` is the length of the axis of views, if there is one. The first to ask sets the batch's shape.
        """
        whole, kind = shape if views is None else (views, *shape), getattr(torch, np.dtype(dtype).name)
        with self._lock:
            if self._videos is None:
                self._videos = self._empty(gpu, whole, kind, dtype)
            videos = self._videos
        if (videos.shape[1:], videos.dtype, videos.device) != (whole, kind, gpu or _CPU):
            # No error yet: either clip may still fail, and be replaced.
            return torch.empty(shape, dtype=kind, device=gpu) if gpu else np.empty(shape, dtype)
        slot = videos[place] if gpu else videos.numpy()[place, ...]
        return slot if views is None else slot[view, ...]

    def _empty(self, gpu: torch.device | None, shape: Shape, kind: torch.dtype, dtype: Any) -> torch.Tensor:
        if gpu:
            return torch.empty(self._size, *shape, dtype=kind, device=gpu)
        if self._pinned_for is not None:
            return self._pinned(shape, kind)
        # Unlike torch, numpy asks for huge pages, which are much faster to fill for the first time.
        return torch.from_numpy(np.empty((self._size, *shape), dtype))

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

    def _pinned(self, shape: Shape, dtype: torch.dtype) -> torch.Tensor:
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


class _Request(NamedTuple):
    step: Step
    batch: Batch
    place: int
    reads: Reads


class Fetching:
    """One loop over a loader. `seed` is that of its epoch."""

    def __init__(
        self,
        nesting: Nesting,
        seed: int,
        pinned_for: int | None,
        sampled: Callable[[], Sampled],
        stopwatch: Stopwatch,
    ) -> None:
        self._nesting, self._seed, self._pinned_for, self._sampled = nesting, seed, pinned_for, sampled
        self._client, self._stopwatch = nesting.client, stopwatch

    def batches(self, steps: Iterator[Step], prefetch: int | None) -> Iterator[tuple[Step, Sample]]:
        if (first := next(steps, None)) is None:
            return
        clips, index, _ = self._nesting.locate(first.draws[0].sample)
        size = len(first.draws) * len(cameras_of(clips.sources[index]))
        busy = math.ceil(_CLIPS_AHEAD_PER_WORKER * internal.capacity_of(self._client).workers / size)
        ahead = (prefetch or max(busy, _FEWEST_BATCHES_AHEAD)) * size
        waiting: collections.deque[_Request] = collections.deque()

        def prepared() -> Iterator[internal.Prepared]:
            for step in itertools.chain([first], steps):
                batch = Batch(len(step.draws), self._pinned_for)
                for place in range(len(step.draws)):
                    request, reads = self._prepare(step, batch, place)
                    waiting.append(request)
                    yield from reads

        samples = []
        results = internal.read_in_order(self._client, prepared(), ahead)
        while True:
            # The profiler sees only this thread, unless it is told otherwise.
            with profiled("isolated_decode.wait_for_read"):
                if (result := next(results, None)) is None:
                    return
                request = waiting.popleft()
                found = [result, *itertools.islice(results, len(request.reads.sources) - 1)]
            samples.append(self._sample(request, found))
            if len(samples) == len(request.step.draws):
                yield request.step, request.batch.collate(samples)
                samples = []

    def _prepare(self, step: Step, batch: Batch, place: int) -> tuple[_Request, list[internal.Prepared]]:
        clips, index, around = self._nesting.locate(step.draws[place].sample)
        reading, reads = clips._reading, clips._reads(index, seed_of(self._seed, *step.draws[place], 0))
        reads = reads._replace(observer=self._stopwatch.observer())
        axis = len(reads.views) if reading.has_view_axis else None

        def allocate(camera: Camera) -> internal.Allocate | None:
            videos = batch.videos_of(camera)
            if reading.transform is not None:  # Its result can only be copied into the batch.
                return None
            return functools.partial(videos.allocate, reading.gpu, place, axis)

        with contextlib.ExitStack() as screens:
            for skipping in around:
                screens.enter_context(skipping._failures.screening())
            prepared = [reads.prepared(self._client, camera, allocate(camera)) for camera in reads.sources]
        return _Request(step, batch, place, reads), prepared

    def _sample(self, request: _Request, results: list[list[Clip] | VideoError]) -> Sample:
        draw, attempt = request.step.draws[request.place], -1

        def read(clips: ClipDataset, index: int, is_again: bool) -> Sample:
            nonlocal attempt
            attempt += not is_again
            seed = seed_of(self._seed, *draw, attempt)
            if attempt or is_again:
                found = self._read_now(clips._reads(index, seed), is_again)
            else:
                found = request.reads.clips(self._client, results)
            for clip in itertools.chain.from_iterable(found.values()):
                use_on_this_stream(clip.data)
            if clips.transform is None:
                return clips._sample(index, found)
            with self._stopwatch.timing("transform"), drawing(seed):
                return clips._sample(index, found)

        self._stopwatch.count(sample := self._nesting.sample(draw.sample, read, self._sampled))
        return sample

    def _read_now(self, reads: Reads, is_again: bool) -> Clips:
        reads = reads._replace(observer=self._stopwatch.observer())
        with self._stopwatch.timing("replace"):
            if not is_again:
                return reads.read(self._client)
            # The client's new worker has gone on to other files, so its crash would prove nothing.
            with internal.lone_client(self._client) as client:
                return reads.read(client)
