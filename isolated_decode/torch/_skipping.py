"""Replacing bad samples, so that batches stay full and ranks stay in step."""

import contextlib
import inspect
import itertools
import logging
import operator
import os
import traceback
from collections.abc import Callable, Hashable, Iterator, Sequence, Sized
from typing import Any, TypeVar, cast

from torch.utils.data import Dataset, IterableDataset

from .. import TooManyFailuresError, VideoError, WorkerError
from ..common import arguments
from ..common.text import printable
from ..corpus.quarantine import Quarantine, Sightings
from . import _replacements as replacements
from ._packing import position
from ._sharing import SharedSet, thread_lock
from ._skip_log import SkipLog
from ._tally import Tally

_T = TypeVar("_T")
_log = logging.getLogger(__package__)
_Tally = Tally  # Pickles from version 0.1 look for it here.
_MOST_SIGHTINGS = 1024  # An iterable dataset may take this many sources ahead of its samples.


class SkipErrors(Dataset[_T]):
    """Wraps any dataset, and gives another of its samples where one raises a `VideoError`.

    The replacement depends only on the index and the attempt, and has the same `group(index)`. After a
    `WorkerError` the same index gets one more try first. An iterable dataset's next sample takes the place of
    a bad one. No other exception is caught.

    It raises `TooManyFailuresError` when `max_tries` samples in a row fail, or when the samples that this
    process has tried leave no real doubt that more than `max_failure_rate` of the dataset is bad.
    `quarantine` is a file in which workers, ranks and later runs share the videos that are bad for good.
    Each bad file gets one warning, and `log` is a file that gets a line of JSON for every skip.
    """

    # Pickles from version 0.1 lack these.
    _group: replacements.Group | None = None
    _skip_log: SkipLog | None = None
    _keys: Sequence[Hashable] | None = None
    _successes: replacements.Successes | None = None

    def __init__(
        self,
        dataset: Dataset[_T],
        *,
        max_tries: int = 10,
        max_failure_rate: float = 0.05,
        quarantine: str | os.PathLike[str] | None = None,
        group: Callable[[Any], Hashable] | None = None,
        log: str | os.PathLike[str] | None = None,
    ) -> None:
        if isinstance(dataset, IterableDataset):
            if type(self) is SkipErrors:  # A DataLoader goes by the class to tell the two kinds apart.
                self.__class__ = _IterableSkipErrors
            if not isinstance(self, IterableDataset):
                raise TypeError(f"{type(self).__name__} is a subclass, so its dataset must be map-style")
            if group is not None:
                raise ValueError("group needs indices, and an iterable dataset has none")
        elif not hasattr(dataset, "__getitem__"):
            raise TypeError(f"dataset must be map-style or an IterableDataset, not {type(dataset).__name__}")
        if group is not None and not callable(group):
            raise TypeError(f"group must be a function of the index, not {type(group).__name__}")
        if (
            log is not None
            and quarantine is not None
            and os.path.realpath(log) == os.path.realpath(quarantine)
        ):
            raise ValueError("log and quarantine must be two files")
        self.dataset = dataset
        self._max_tries = arguments.count("max_tries", max_tries)
        self._max_rate = arguments.number("max_failure_rate", max_failure_rate)
        if not 0 <= self._max_rate <= 1:
            raise ValueError(f"max_failure_rate must be a fraction from 0 to 1, not {max_failure_rate}")
        self._group = group
        self._quarantine = None if quarantine is None else Quarantine(quarantine)
        self._skip_log = None if log is None else SkipLog(log)
        self._logged = SharedSet()
        self._tally = Tally(0)
        _pass_on(dataset, self, "set_epoch", "state_dict", "load_state_dict")

    def __len__(self) -> int:
        return len(self.dataset)  # type: ignore[arg-type]

    def __getitem__(self, index: Any) -> _T:
        fetch, length = self.dataset.__getitem__, self._length()
        if length is None or not hasattr(index, "__index__"):
            return self._sample_by_key(index, fetch, length)
        return self._sample(position(index, length), range(length), fetch, fetch, {})

    def _length(self) -> int | None:
        return len(self.dataset) if isinstance(self.dataset, Sized) else None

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
        return self._first_good(index, replacements.positions(index, among), fetch, fetch_again, sightings)

    def _sample_by_key(self, index: Any, fetch: Callable[[Any], _T], length: int | None) -> _T:
        if hasattr(index, "__index__"):
            index = operator.index(index)
        if not isinstance(index, Hashable):
            raise TypeError(f"an index must be hashable, as an int or a tuple is, not {type(index).__name__}")
        if callable(keys := getattr(self.dataset, "keys", None)):
            if self._keys is None:
                self._keys = list(keys())
            return self._first_good(index, replacements.keys(index, self._keys), fetch, fetch, {})
        if length and isinstance(index, tuple) and index and hasattr(index[0], "__index__"):
            return self._first_good(index, replacements.tuples(index, range(length)), fetch, fetch, {})
        self._successes = self._successes or replacements.Successes(self._group)
        successes = self._successes.like(index)

        def fetch_and_remember(candidate: Hashable) -> _T:
            sample = fetch(candidate)
            successes.append(candidate)
            return sample

        others = replacements.keys(index, successes)
        return self._first_good(index, others, fetch_and_remember, fetch_and_remember, {})

    def _first_good(
        self,
        index: Hashable,
        others: Iterator[Any],
        fetch: Callable[[Any], _T],
        fetch_again: Callable[[Any], _T],
        sightings: Sightings,
    ) -> _T:
        errors: list[VideoError] = []
        tries = 0
        for candidate in itertools.islice(
            replacements.candidates(index, others, self._group), self._max_tries
        ):
            _forget(errors)
            tries += 1
            try:
                with self._screening(sightings):
                    sample = _fetch_twice_if_need_be(candidate, fetch, fetch_again, errors)
            except VideoError as error:
                errors.append(error)
                self._report(candidate, errors, sightings)
                self._count(self._own_tally(), candidate, error)
            else:
                _forget(errors)
                self._count(self._own_tally(), candidate, None)
                return sample
        limit = f"max_tries={self._max_tries}"
        if tries < self._max_tries:
            limit = "no other is known" + (" in its group" if self._group else "")
        failed = "it failed" if tries == 1 else f"{tries} samples in a row failed"
        raise TooManyFailuresError(
            f"sample {index!r} has no replacement: {failed} ({limit}). The last: {errors[-1]}"
        ) from errors[-1]

    def _report(self, index: Hashable, errors: list[VideoError], sightings: Sightings) -> None:
        error = errors[-1]
        sample = "a sample" if index is None else f"sample {index!r}"
        is_named = error.source is not None and not error.source.startswith("<")
        unnamed = str(error) if index is None else sample
        if self._logged.add_if_new(f"file {error.source}" if is_named else unnamed):
            _log.warning("skipped %s: %s: %s", printable(sample), type(error).__name__, printable(str(error)))
        if self._skip_log:
            self._skip_log.write(index, error)
        if self._quarantine:
            self._quarantine.consider(errors, sightings)

    def _own_tally(self) -> Tally:
        length = self._length() or 0
        with thread_lock():
            if not self._tally.is_for(length):
                self._tally = Tally(length)
            return self._tally

    def _count(self, tally: Tally, index: Hashable, error: VideoError | None) -> None:
        with thread_lock():
            tally.record(index, error)
            if tally.proves_rate_above(self._max_rate):
                bad, tried = tally.bad, tally.tried
                raise TooManyFailuresError(
                    f"{bad} of the {tried} samples tried are bad ({bad / tried:.1%}), "
                    f"which is over max_failure_rate={self._max_rate:g}. The last: {tally.last_failure}"
                ) from error


class _IterableSkipErrors(SkipErrors[_T], IterableDataset[_T]):
    def __iter__(self) -> Iterator[_T]:
        return _GoodSamples(self, iter(cast(IterableDataset[_T], self.dataset)))


class _GoodSamples(Iterator[_T]):
    """One loop over an iterable dataset, whose iterator raises or yields an error for each bad sample."""

    def __init__(self, skipping: SkipErrors[_T], samples: Iterator[_T]) -> None:
        self._skipping, self._samples = skipping, samples
        self._tally = Tally(0)  # The loop's own: the next one would count the same samples again.
        self._sightings: Sightings = {}
        _pass_on(samples, self, "state_dict", "load_state_dict")

    def __next__(self) -> _T:
        skipping, tries = self._skipping, self._skipping._max_tries
        for _ in range(tries):
            sample = self._sample_or_error()
            if not isinstance(sample, VideoError):
                skipping._count(self._tally, None, None)
                return sample
            skipping._report(None, [sample], self._sightings)
            skipping._count(self._tally, None, sample)
            _forget([error := sample])
        raise TooManyFailuresError(
            f"{tries} samples in a row failed (max_tries={tries}). The last: {error}"
        ) from error

    def _sample_or_error(self) -> _T | VideoError:
        while len(self._sightings) > _MOST_SIGHTINGS:
            del self._sightings[next(iter(self._sightings))]
        with self._skipping._screening(self._sightings):
            try:
                return next(self._samples)
            except VideoError as error:
                if not _ended_a_generator(error):
                    return error
                error.add_note(
                    "SkipErrors cannot go on, because a generator ends when it raises. Let the dataset's "
                    "__iter__ catch the VideoError and yield it, or return map(read_sample, rows)."
                )
                raise


def _ended_a_generator(error: VideoError) -> bool:
    """Say whether `next` called a generator. To go on would silently lose the rest of its samples."""
    called = itertools.islice(traceback.walk_tb(error.__traceback__), 1, 2)
    return any(frame.f_code.co_flags & inspect.CO_GENERATOR for frame, _ in called)


def _pass_on(wrapped: object, wrapper: object, *methods: str) -> None:
    """Trainers look for these methods, so the wrapper must have only those that the wrapped object has."""
    for name in methods:
        if hasattr(wrapped, name) and not hasattr(wrapper, name):
            setattr(wrapper, name, getattr(wrapped, name))


def _fetch_twice_if_need_be(
    index: Hashable, fetch: Callable[[Any], _T], fetch_again: Callable[[Any], _T], earlier: list[VideoError]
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
