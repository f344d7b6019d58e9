"""Replacing bad samples, so that batches stay full and ranks stay in step."""

import contextlib
import itertools
import logging
import os
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from torch.utils.data import Dataset, IterableDataset

from .. import TooManyFailuresError, VideoError, WorkerError
from ..common import arguments
from ..common.text import printable
from ._packing import position
from ._quarantine import Quarantine, Sightings
from ._sharing import SharedSet, thread_lock

_T = TypeVar("_T")
_log = logging.getLogger(__package__)
_FEWEST_FOR_A_RATE = 100
_UNTRIED, _GOOD, _BAD = range(3)


class SkipErrors(Dataset[_T]):
    """Wraps any map-style dataset, and gives another of its samples where one raises a `VideoError`.

    The replacement depends only on the index and the attempt. After a `WorkerError` the same index gets one
    more try first. Each bad file is logged once, and no other exception is caught.

    It raises `TooManyFailuresError` when `max_tries` samples in a row fail, or when more than
    `max_failure_rate` of the distinct indices that this process has tried are bad, once that is 100 or more.
    `quarantine` is a file in which workers, ranks and later runs share the videos that are bad for good.
    """

    def __init__(
        self,
        dataset: Dataset[_T],
        *,
        max_tries: int = 10,
        max_failure_rate: float = 0.05,
        quarantine: str | os.PathLike[str] | None = None,
    ) -> None:
        is_map_style = hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")
        if not is_map_style or isinstance(dataset, IterableDataset):
            raise TypeError(
                f"SkipErrors needs a map-style dataset with a length, not {type(dataset).__name__}"
            )
        self.dataset = dataset
        self._max_tries = arguments.count("max_tries", max_tries)
        self._max_rate = arguments.number("max_failure_rate", max_failure_rate)
        if not 0 <= self._max_rate <= 1:
            raise ValueError(f"max_failure_rate must be a fraction from 0 to 1, not {max_failure_rate}")
        self._quarantine = None if quarantine is None else Quarantine(quarantine)
        self._logged = SharedSet()
        self._tally = _Tally(0)

    def __len__(self) -> int:
        return len(self.dataset)  # type: ignore[arg-type]

    def __getitem__(self, index: int) -> _T:
        fetch = self.dataset.__getitem__
        return self._sample(position(index, len(self)), range(len(self)), fetch, fetch, {})

    def _screening(self, sightings: Sightings) -> contextlib.AbstractContextManager[None]:
        return self._quarantine.screening(sightings) if self._quarantine else contextlib.nullcontext()

    def _sample(
        self,
        index: int,
        among: Sequence[int],
        fetch: Callable[[int], _T],
        fetch_again: Callable[[int], _T],
        sightings: Sightings,
    ) -> _T:
        """`ClipLoader` comes in here, with its own samples to draw from and its own ways to fetch."""
        errors: list[VideoError] = []
        for candidate in itertools.islice(_candidates(index, among), self._max_tries):
            _forget(errors)
            try:
                with self._screening(sightings):
                    sample = _fetch_twice_if_need_be(candidate, fetch, fetch_again, errors)
            except VideoError as error:
                errors.append(error)
                self._report(candidate, errors, sightings)
                self._count(candidate, error)
            else:
                _forget(errors)
                self._count(candidate, None)
                return sample
        raise TooManyFailuresError(
            f"sample {index} has no replacement: {min(self._max_tries, len(among))} samples in a row failed "
            f"(max_tries={self._max_tries}). The last: {errors[-1]}"
        ) from errors[-1]

    def _report(self, index: int, errors: list[VideoError], sightings: Sightings) -> None:
        error = errors[-1]
        is_named = error.source is not None and not error.source.startswith("<")
        if self._logged.add_if_new(f"file {error.source}" if is_named else f"sample {index}"):
            _log.warning("skipped sample %d: %s: %s", index, type(error).__name__, printable(str(error)))
        if self._quarantine:
            self._quarantine.consider(errors, sightings)

    def _count(self, index: int, error: VideoError | None) -> None:
        length = len(self)
        with thread_lock():
            if not self._tally.is_for(length):
                self._tally = _Tally(length)
            tried, bad = self._tally.record(index, error)
        if tried >= _FEWEST_FOR_A_RATE and bad / tried > self._max_rate:
            raise TooManyFailuresError(
                f"{bad} of the {tried} samples tried are bad ({bad / tried:.1%}), which is over "
                f"max_failure_rate={self._max_rate:g}. The last: {self._tally.last_failure}"
            ) from error


class _Tally:
    """How each index fared when one process last tried it, so that passing faults do not add up."""

    def __init__(self, length: int) -> None:
        self._pid = os.getpid()
        self._outcomes = np.zeros(length, np.uint8)
        self._tried = self._bad = 0
        self.last_failure = ""

    def is_for(self, length: int) -> bool:
        return (self._pid, len(self._outcomes)) == (os.getpid(), length)

    def record(self, index: int, error: VideoError | None) -> tuple[int, int]:
        before = int(self._outcomes[index])
        self._outcomes[index] = _GOOD if error is None else _BAD
        self._tried += before == _UNTRIED
        self._bad += (error is not None) - (before == _BAD)
        if error is not None:
            self.last_failure = str(error)
        return self._tried, self._bad

    def __reduce__(self) -> tuple[Any, ...]:
        return _Tally, (0,)


def _fetch_twice_if_need_be(
    index: int, fetch: Callable[[int], _T], fetch_again: Callable[[int], _T], earlier: list[VideoError]
) -> _T:
    try:
        return fetch(index)
    except WorkerError as error:
        earlier.append(error)
    return fetch_again(index)


def _forget(errors: list[VideoError]) -> None:
    """A traceback can hold a half-filled clip, or a whole batch, until the cycle collector happens to run."""
    while errors:
        error: BaseException | None = errors.pop()
        while error is not None:
            error.__traceback__, error = None, error.__context__


def _candidates(index: int, among: Sequence[int]) -> Iterator[int]:
    """Yield the index, then every other one. Neighbours would be no good: bad files come in runs."""
    yield index
    generator, seen = random.Random(index), {index}
    while len(seen) < len(among):
        if (candidate := among[int(generator.random() * len(among))]) not in seen:
            seen.add(candidate)
            yield candidate
