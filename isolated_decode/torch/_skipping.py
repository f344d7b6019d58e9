"""Replacing bad samples, so that batches stay full and ranks stay in step."""

import collections
import copy
import inspect
import itertools
import multiprocessing.context
import operator
import os
import threading
import traceback
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence, Sized
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from torch.utils.data import Dataset, IterableDataset, get_worker_info

from .. import VideoError
from . import _buckets as buckets
from . import _replacements as replacements
from . import _streams as streams
from ._dataset import ClipDataset
from ._failures import FailureRate, Failures, StreamFailures, forget, tries_of
from ._replacements import Positions, Route, Sampled, layers_of
from ._sharing import position

_T = TypeVar("_T")
_Batch = TypeVar("_Batch")
_MOST_ROWS_REMEMBERED = 1 << 14  # More than any batch has.


class _Given(NamedTuple):
    """A row that may yet fail in a collate function."""

    row_id: int
    key: Hashable  # Its index.
    route: Route


class _Row(NamedTuple):
    value: Any
    origin: _Given | None
    is_copy: bool = False

    def holding(self, value: Any) -> "_Row":
        """Return the row with another value, which lacks the columns that were taken from this one."""
        if self.is_copy and isinstance(value, dict) and isinstance(self.value, dict):
            value = {key: value[key] for key in value if key in self.value}
        return self._replace(value=value)


class SkipErrors(Dataset[_T]):
    """Wraps any dataset, and gives another of its samples where one raises a `VideoError`.

    After a `WorkerError` the same sample gets one more try first. No other exception is caught. A replacement
    stays inside any `Subset` around this dataset, and among the samples that the loader's sampler draws from.
    In an iterable dataset, the next sample takes the place of a bad one. A sample that is a dict with an
    "index" or a "replaced" key has `"replaced": True` if it stands in for another, and else False.

    Args:
        dataset: A map-style dataset, an `IterableDataset`, or a stream of Hugging Face's `datasets`.
        max_tries: The job stops when this many samples in a row fail.
        max_failure_rate: The job stops when the samples that this process has tried leave no real doubt that
            more than this share of the dataset is bad.
        quarantine: A file in which workers, ranks and later runs share the videos that are bad for good.
        group: A function of the index. A replacement has the same `group(index)` as the sample that failed.
        log: A file that gets a line of JSON for every skip. Each bad video also gets one logged warning.

    Raises:
        TooManyFailuresError: On reading, when a limit is passed or there is no other sample to try.
        ValueError: If `quarantine` or `log` is a file of another kind.
    """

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
        self.dataset = dataset
        self._failures = Failures(max_tries, max_failure_rate, quarantine, log)
        self._group = group
        self._keys: Sequence[Hashable] | None = None
        self._successes = replacements.Successes(group)
        self._spawned_for: Sampled | None = None
        self._has_collate, self._has_buckets = False, buckets.table_of(dataset) is not None
        self._thread = threading.local()  # What this thread's next batch is made of.
        _pass_on(dataset, self, "set_epoch", "state_dict", "load_state_dict")
        # Subset and ConcatDataset pass no state on. That of any one ClipDataset serves all.
        clips = next((layer for layer in layers_of(dataset) if isinstance(layer, ClipDataset)), None)
        if not isinstance(dataset, IterableDataset):
            _pass_on(clips, self, "state_dict", "load_state_dict")

    def collate(self, function: Callable[[list[_T]], _Batch]) -> Callable[[list[_T]], _Batch]:
        """Return a `collate_fn` that calls `function`, and replaces any row whose video fails inside it.

        After a `VideoError`, `function` is called with each row alone to find the bad ones, and then with the
        mended batch. It gets copies of rows that are dicts, so it may change those.
        """
        if not callable(function):
            raise TypeError(f"collate takes a function of a list of rows, not {type(function).__name__}")
        self._has_collate = True
        return _Collate(self, function)

    def __len__(self) -> int:
        return len(self.dataset)  # type: ignore[arg-type]

    def __getitem__(self, index: Any) -> _T:
        if hasattr(index, "__index__"):
            index = operator.index(index) if (length := self._length()) is None else position(index, length)
        elif not isinstance(index, Hashable):
            raise TypeError(f"an index must be hashable, as an int or a tuple is, not {type(index).__name__}")
        given = index

        def fetch(candidate: Any, _: bool) -> _T:
            nonlocal given
            given = candidate
            return self._fetch(candidate)

        sample = self._first_good(index, self._others(index), fetch)
        if self._has_collate:
            self._given().append(_Given(id(sample), given, Route.of_callers(self, self._spawned_for)))
        return sample

    def __getstate__(self) -> dict[str, Any]:
        is_spawning = multiprocessing.context.get_spawning_popen() is not None
        return {**vars(self), "_thread": None, "_spawned_for": Sampled.of_callers() if is_spawning else None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _thread=threading.local())

    def _length(self) -> int | None:
        return len(self.dataset) if isinstance(self.dataset, Sized) else None

    def _rate(self) -> FailureRate:
        return self._failures.rate(self._length() or 0)

    def _given(self) -> collections.deque[_Given]:
        given: collections.deque[_Given] = collections.deque(maxlen=_MOST_ROWS_REMEMBERED)
        return cast(collections.deque[_Given], vars(self._thread).setdefault("given", given))

    def _fetch(self, index: Any) -> _T:
        sample = self.dataset[index]
        if not isinstance(index, int) or self._length() is None:
            self._successes.like(index).append(index)
        return sample

    def _first_good(
        self,
        index: Hashable,
        others: Iterable[Any],
        fetch: Callable[[Any, bool], _T],
        known: Sequence[VideoError] = (),
    ) -> _T:
        """`ClipLoader` comes in here, with its own samples to draw from and its own way to fetch."""

        def fetch_to_fit(candidate: Any, is_again: bool) -> _T:
            if candidate is index:
                return fetch(candidate, is_again)
            with buckets.replacing(self.dataset, index, candidate):
                return fetch(candidate, is_again)

        def fetch_padded(candidate: Any, is_again: bool) -> _T:
            with buckets.replacing(self.dataset, index, candidate, is_padded=True):
                return fetch(candidate, is_again)

        others = replacements.in_group(index, others, self._group)
        padded = fetch_padded if self._has_buckets else None
        return _marked(*self._failures.first_good(index, others, fetch_to_fit, self._rate(), known, padded))

    def _others(self, index: Any, route: Route | None = None) -> Iterator[Any]:
        """Yield what may replace a sample. As a generator, it does nothing until one fails."""
        route, length = route or Route.of_callers(self, self._spawned_for), self._length()
        if length is not None and isinstance(index, int):
            parts = route.parts(index, self._drawn_earlier)
            yield from replacements.positions(index, buckets.alike(self.dataset, index, parts))
            return
        keys = getattr(self.dataset, "keys", None)
        is_tuple = isinstance(index, tuple) and index and hasattr(index[0], "__index__")
        has_position = bool(length and is_tuple and not callable(keys))
        if route.sampled is not None and index in route.batch:
            batch = (other for other in route.batch if not has_position or other[1:] == index[1:])
            yield from replacements.keys(index, list(batch))
            drawn = route.sampled.rehearsed()
            if has_position:
                among = route.sampled.positions
                among = np.unique([int(other[0]) for other in drawn]) if among is None else among
                yield from replacements.tuples(index, among)
            else:
                yield from replacements.keys(index, drawn or self._successes.like(index))
        elif has_position:
            yield from replacements.tuples(index, range(length or 0))
        elif callable(keys):
            self._keys = self._keys or list(keys())
            yield from replacements.keys(index, self._keys)
        else:
            yield from replacements.keys(index, self._successes.like(index))

    def _drawn_earlier(self) -> Positions:
        """A DataLoader worker serves one loader, but the main process may serve both sides of a split."""
        return range(0) if get_worker_info() is None else self._rate().good_positions()


class _IterableSkipErrors(SkipErrors[_T], IterableDataset[_T]):
    def __iter__(self) -> Iterator[_T]:
        streams.install(self.dataset)
        loop = _GoodSamples(self, iter(cast(IterableDataset[_T], self.dataset)))
        self._thread.loop = weakref.ref(loop)
        return loop

    def _loop(self) -> "_GoodSamples[_T] | None":
        """Return the loop that this thread began last."""
        return cast(_GoodSamples[_T], self._thread.loop()) if hasattr(self._thread, "loop") else None


class _GoodSamples(Iterator[_T]):
    """One loop over an iterable dataset, whose iterator raises or yields an error for each bad sample."""

    def __init__(self, skipping: SkipErrors[_T], samples: Iterator[_T]) -> None:
        self._skipping, self._samples = skipping, samples
        self.count = StreamFailures(skipping._failures)
        _pass_on(samples, self, "state_dict", "load_state_dict")

    def __next__(self) -> _T:
        while isinstance(sample := self._sample_or_error(), VideoError):
            self.count.bad([sample])
        self.count.good()
        if self._skipping._has_collate:
            self._skipping._given().append(_Given(id(sample), None, Route([self._skipping])))
        return sample

    def _sample_or_error(self) -> _T | VideoError:
        with streams.skipping(self._skipping._failures):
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


class _Collate:
    """What `SkipErrors.collate` returns. It is a class so that it can be pickled for a spawned worker."""

    def __init__(self, skipping: SkipErrors[Any], function: Callable[[Any], Any]) -> None:
        self._skipping, self._function = skipping, function

    def __call__(self, batch: Any) -> Any:
        failures = self._skipping._failures
        is_list = isinstance(batch, list)  # With batch_size=None, a DataLoader passes one row.
        rows = self._traced(batch if is_list else [batch])

        def call(some: list[Any]) -> Any:
            copies = [copy.copy(row) if isinstance(row, dict) else row for row in some]
            with failures.screening():
                return self._function(copies if is_list else copies[0])

        for _ in range(failures.max_tries):
            try:
                return call([row.value for row in rows])
            except VideoError as error:
                forget([first := error])
            tried = [(row, _errors(call, row.value, first)) for row in rows]
            good = [row for row, errors in tried if not errors]
            mended = (self._replaced(row, errors, good, call) if errors else row for row, errors in tried)
            if not (rows := [row for row in mended if row is not None]):
                # The stream has ended, and a DataLoader takes this for the end of its epoch.
                raise StopIteration
        raise failures.in_a_row(first) from first

    def _traced(self, values: list[Any]) -> list[_Row]:
        given = list(self._skipping._given())
        self._skipping._given().clear()
        by_id = {origin.row_id: origin for origin in given}
        if len(given) < len(values) or all(id(value) in by_id for value in values):
            return [_Row(value, by_id.get(id(value))) for value in values]
        # Hugging Face's Trainer passes copies, without the columns that the model does not take.
        return [_Row(*pair, is_copy=True) for pair in zip(values, given[-len(values) :], strict=True)]

    def _replaced(
        self, row: _Row, errors: list[VideoError], good: list[_Row], call: Callable[[list[Any]], Any]
    ) -> _Row | None:
        """Return None if a stream has no row to give."""
        skipping, origin = self._skipping, row.origin
        if isinstance(skipping, _IterableSkipErrors) and (loop := skipping._loop()):
            loop.count.bad(errors, was_good=True)
            # Accelerate's wrapper shares a stream out by counting its rows, and would miss one taken here.
            if good and Route.of_callers(skipping, None).sampled is None:
                return None
            return next((row.holding(value) for value in loop), None)
        if origin is None:  # It is another dataset's, so only its batch is known to be of the same split.
            if not good:
                raise errors[-1]
            skipping._failures.report(None, errors)
            return good[0]._replace(value=_marked(good[0].value, True))
        index = origin.key

        def fetch(candidate: Any, _: bool) -> Any:
            nonlocal index
            index, value = candidate, skipping._fetch(candidate)
            call([row.holding(_marked(value, True)).value])
            return value

        other = row.holding(skipping._first_good(index, skipping._others(index, origin.route), fetch, errors))
        return other._replace(origin=origin._replace(key=index))


def _errors(call: Callable[[list[Any]], Any], row: Any, first: VideoError) -> list[VideoError]:
    try:
        call([row])
    except VideoError as error:
        return tries_of(first, error)
    return []


def _marked(sample: _T, is_replacement: bool) -> _T:
    """Other samples get no new key, since they may go to a model as they are."""
    if not isinstance(sample, dict) or not ("index" in sample or "replaced" in sample):
        return sample
    marked = copy.copy(sample)
    marked["replaced"] = is_replacement or sample.get("replaced", False)
    return marked


def _ended_a_generator(error: VideoError) -> bool:
    """Say whether `next` called a generator. To go on would silently lose the rest of its samples."""
    called = itertools.islice(traceback.walk_tb(error.__traceback__), 1, 2)
    return any(frame.f_code.co_flags & inspect.CO_GENERATOR for frame, _ in called)


def _pass_on(wrapped: object, wrapper: object, *methods: str) -> None:
    """Trainers look for these methods, so the wrapper must have only those that the wrapped object has."""
    for name in methods:
        if hasattr(wrapped, name) and not hasattr(wrapper, name):
            setattr(wrapper, name, getattr(wrapped, name))
