"""The `ClipDataset`s inside `Subset`, `ConcatDataset` and `SkipErrors`, however those are nested."""

import bisect
import functools
import os
from array import array
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import ConcatDataset, Subset

from .. import Client
from ..corpus.quarantine import Sightings
from ._dataset import ClipDataset
from ._packing import position
from ._skipping import SkipErrors

Sample = dict[str, Any]
# Reads a dataset's sample. The flag says that a worker was just lost on that very sample.
Read = Callable[[ClipDataset, int, bool], Sample]


class Nesting:
    def __init__(self, dataset: Any, scan: str | os.PathLike[str] | None) -> None:
        self._outermost = dataset
        self._reading, *others = (clips._reading for clips in _clip_datasets(dataset))
        if any(other.client is not self.client for other in others):
            raise ValueError("a ClipLoader reads with one client, so give all its datasets the same client=")
        self._replacements: dict[Any, Sequence[int]] = {}  # For each SkipErrors, if there is a scan.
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

    def sample(self, index: int, read: Read, sightings: Sightings) -> Sample:
        """Return what indexing the dataset would, but leave the reads to `read`."""
        return self._fetch(read, sightings, self._outermost, index, is_again=False)

    def _fetch(self, read: Read, sightings: Sightings, dataset: Any, index: int, *, is_again: bool) -> Sample:
        if isinstance(dataset, ClipDataset):
            return read(dataset, index, is_again)
        if not isinstance(dataset, SkipErrors):
            return self._fetch(read, sightings, *_step_in(dataset, index), is_again=is_again)
        fetch = functools.partial(self._fetch, read, sightings, dataset.dataset, is_again=False)
        among = self._replacements.get(dataset, range(len(dataset)))
        sample: Sample = dataset._sample(
            index, among, fetch, functools.partial(fetch, is_again=True), sightings
        )
        return sample

    def _not_known_bad(self, dataset: Any, scan: str | os.PathLike[str]) -> NDArray[np.bool_]:
        if isinstance(dataset, ClipDataset):
            is_kept = np.zeros(len(dataset), bool)
            is_kept[np.asarray(dataset._not_known_bad(scan), np.int64)] = True
            return is_kept
        is_kept = np.concatenate([self._not_known_bad(part, scan) for part in _parts(dataset)])
        if isinstance(dataset, SkipErrors):
            self._replacements[dataset] = _indices(is_kept)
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
