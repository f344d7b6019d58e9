"""What `SkipErrors` does about a failure: try again, report it, and decide whether the job must stop."""

import collections
import contextlib
import datetime
import itertools
import json
import logging
import math
import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeVar, cast

import numpy as np
import torch.distributed
from numpy.typing import NDArray

from .. import FrameOutOfRangeError, TooManyFailuresError, VideoError, WorkerError
from ..common import arguments
from ..common.interruptions import raise_if_interruption, suppress
from ..common.text import printable
from ..corpus.jsonl import JsonLines, thread_lock
from ..corpus.quarantine import Quarantine
from ..errors import cause_of
from ._sharing import SharedSet

_T = TypeVar("_T")
FilePath = str | os.PathLike[str]
_log = logging.getLogger(__package__)

_FEWEST_FOR_A_RATE = 100
# A large job starts some 100,000 DataLoader workers in its life, and any one of them can stop it.
_FALSE_ALARM = 1e-9
_UNTRIED, _GOOD, _BAD = range(3)
_LINE_START = b'{"time": '


class FailureRate:
    """How each index fared when one process last tried it, so that passing faults do not add up."""

    def __init__(self, length: int) -> None:
        """`length` is the dataset's, or 0 if it has none."""
        self._pid = os.getpid()
        self._by_position = np.zeros(length, np.uint8)
        self._by_key: dict[Hashable, int] = collections.defaultdict(lambda: _UNTRIED)
        self._bad_positions = 0
        self.tried = self.bad = 0
        self.last_failure = ""

    def is_for(self, length: int) -> bool:
        return (self._pid, len(self._by_position)) == (os.getpid(), length)

    def record(self, index: Hashable, error: Exception | None) -> None:
        """`index` is None for a sample of an iterable dataset, which is tried only once."""
        is_position = isinstance(index, int) and 0 <= index < len(self._by_position)
        outcomes: Any = self._by_position if is_position else self._by_key
        before = _UNTRIED
        if index is not None:
            before, outcomes[index] = int(outcomes[index]), _GOOD if error is None else _BAD
        change = (error is not None) - (before == _BAD)
        self.tried += before == _UNTRIED
        self.bad += change
        self._bad_positions += change * is_position
        if error is not None:
            self.last_failure = str(error)

    def is_surely_above(self, limit: float) -> bool:
        if self.tried < _FEWEST_FOR_A_RATE or self.bad / self.tried <= limit:
            return False
        is_certain = self._bad_positions > 0 and self._bad_positions / len(self._by_position) > limit
        return is_certain or limit == 0 or _is_beyond_chance(self.bad, self.tried, limit)

    def good_positions(self) -> NDArray[np.int64]:
        return np.flatnonzero(self._by_position == _GOOD)

    def __reduce__(self) -> tuple[Any, ...]:
        return FailureRate, (0,)


def _is_beyond_chance(bad: int, tried: int, rate: float) -> bool:
    """Test `rate` in a way that may be repeated after every sample, which a binomial test may not.

    If every rate is as likely as any other, each count of bad samples has the chance 1 / (tried + 1). Divided
    by the count's chance under `rate`, that is a martingale with mean 1. By Ville's inequality, its chance of
    ever reaching 1 / _FALSE_ALARM is at most _FALSE_ALARM.
    """
    good = tried - bad
    log_ways = math.lgamma(tried + 1) - math.lgamma(bad + 1) - math.lgamma(good + 1)
    log_chance = log_ways + bad * math.log(rate) + good * math.log1p(-rate)
    return log_chance + math.log(tried + 1) <= math.log(_FALSE_ALARM)


class Failures:
    """The limits and the files of one `SkipErrors`."""

    def __init__(
        self, max_tries: int, max_rate: float, quarantine: FilePath | None, log: FilePath | None
    ) -> None:
        if log and quarantine and os.path.realpath(log) == os.path.realpath(quarantine):
            raise ValueError("log and quarantine must be two files")
        self.max_tries = arguments.count("max_tries", max_tries)
        self._max_rate = arguments.fraction("max_failure_rate", max_rate)
        self._quarantine = None if quarantine is None else Quarantine(quarantine)
        self._skip_log = None if log is None else SkipLog(log)
        self._warned = SharedSet()
        self._rate = FailureRate(0)

    def screening(self) -> contextlib.AbstractContextManager[None]:
        """Inside this, a read of a quarantined video fails at once."""
        return self._quarantine.screening() if self._quarantine else contextlib.nullcontext()

    def rate(self, length: int) -> FailureRate:
        """Return this process's own count, for a dataset of that length."""
        with thread_lock():
            if not self._rate.is_for(length):
                self._rate = FailureRate(length)
            return self._rate

    def first_good(
        self,
        index: Hashable,
        others: Iterator[Any],
        fetch: Callable[[Any, bool], _T],
        rate: FailureRate,
        known: Sequence[VideoError],
        fetch_padded: Callable[[Any, bool], _T] | None,
    ) -> tuple[_T, bool]:
        """Return the first sample that works, of `index` and then `others`, and whether it is another's.

        `fetch` is also told whether that sample has just lost a worker. `known` is how `index` has failed
        already. `fetch_padded` is for buckets, where a video that is shorter than its list says is not bad.
        """
        errors: list[VideoError] = []
        tries, too_short = 0, []
        for candidate in itertools.islice(itertools.chain([index], others), self.max_tries):
            forget(errors)
            tries += 1
            if tries == 1 and known:
                errors += known
            else:
                try:
                    with self.screening():
                        sample = _fetched(candidate, fetch, errors)
                except VideoError as error:
                    errors.append(error)
                else:
                    forget(errors)
                    self.count(rate, candidate, None)
                    return sample, tries > 1
            self.report(candidate, errors)
            is_short = fetch_padded is not None and isinstance(errors[-1], FrameOutOfRangeError)
            too_short += [candidate] * is_short
            self.count(rate, candidate, None if is_short else errors[-1])
        for candidate in too_short:
            with suppress(VideoError):
                return cast(Any, fetch_padded)(candidate, False), True
        limit = f"max_tries={self.max_tries}"
        if tries < self.max_tries:
            limit = "no other is known in its group, or in the part of the dataset that the loop draws from"
        failed = "it failed" if tries == 1 else f"{tries} samples in a row failed"
        raise TooManyFailuresError(
            f"sample {index!r} has no replacement: {failed} ({limit}). The last: {errors[-1]}"
        ) from errors[-1]

    def report(self, index: Hashable, errors: list[VideoError]) -> None:
        """Take note of the errors of one sample's tries. `index` is None if the sample has none."""
        error = errors[-1]
        sample = "a sample" if index is None else f"sample {index!r}"
        is_named = error.source is not None and not error.source.startswith("<")
        unnamed = str(error) if index is None else sample
        if self._warned.add_if_new(f"file {error.source}" if is_named else unnamed):
            _log.warning("skipped %s: %s: %s", printable(sample), type(error).__name__, printable(str(error)))
        if self._skip_log:
            self._skip_log.write(index, error)
        if self._quarantine:
            self._quarantine.consider(errors)

    def count(self, rate: FailureRate, index: Hashable, error: VideoError | None) -> None:
        with thread_lock():
            rate.record(index, error)
            if rate.is_surely_above(self._max_rate):
                raise TooManyFailuresError(
                    f"{rate.bad} of the {rate.tried} samples tried are bad ({rate.bad / rate.tried:.1%}), "
                    f"which is over max_failure_rate={self._max_rate:g}. The last: {rate.last_failure}"
                ) from error

    def in_a_row(self, error: VideoError) -> TooManyFailuresError:
        tries = self.max_tries
        return TooManyFailuresError(f"{tries} samples in a row failed (max_tries={tries}). The last: {error}")


class StreamFailures:
    """The count of one pass over a stream. The next pass has its own, as it meets the same samples again."""

    def __init__(self, failures: Failures) -> None:
        self._failures, self._rate, self._in_a_row = failures, FailureRate(0), 0

    def good(self) -> None:
        self._in_a_row = 0
        self._failures.count(self._rate, None, None)

    def bad(self, errors: list[VideoError], *, was_good: bool = False) -> None:
        self._rate.tried -= was_good
        self._in_a_row += not was_good
        self._failures.report(None, errors)
        self._failures.count(self._rate, None, error := errors[-1])
        forget(errors)
        if self._in_a_row >= self._failures.max_tries:
            raise self._failures.in_a_row(error) from error


def tries_of(first: VideoError, again: VideoError) -> list[VideoError]:
    """Return the errors of a row that failed alone, after its batch had failed with `first`."""
    forget([first, again])
    return [first, again] if again.source == first.source else [again]


def _fetched(index: Hashable, fetch: Callable[[Any, bool], _T], earlier: list[VideoError]) -> _T:
    """A worker may have been lost through no fault of this sample's, so it gets a second try."""
    try:
        return fetch(index, False)
    except WorkerError as error:
        earlier.append(error)
    return fetch(index, True)


def forget(errors: list[VideoError]) -> None:
    """A traceback can hold a half-filled clip, or a whole batch, until the cycle collector happens to run."""
    while errors:
        error: BaseException | None = errors.pop()
        while error is not None:
            error.__traceback__, error = None, error.__context__


class SkipLog:
    """The file that lists every skip, from any number of processes."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._file = JsonLines(os.path.join(os.getcwd(), arguments.local_path("the log", path)))
        self._has_failed = False
        if not self._file.starts_like(_LINE_START):
            raise ValueError(f"{self._file.path!r} has other content, and is not a log of skips")

    def write(self, index: Hashable, error: VideoError) -> None:
        record = {
            "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds"),
            "rank": _rank(),
            "pid": os.getpid(),
            "index": index,
            "source": error.source,
            "error": type(error).__name__,
            "message": cause_of(error).removeprefix(f"{error.source}: "),  # A dataset's own may name it.
        }
        try:
            self._file.append(json.dumps(record, default=_plain).encode())
        except OSError as failure:  # A full disk is no reason to stop the run.
            raise_if_interruption(failure)
            if not self._has_failed:
                _log.warning("a skip could not be logged in %r: %s", self._file.path, failure)
            self._has_failed = True


def _plain(value: object) -> object:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _rank() -> int:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank()
    rank = os.environ.get("RANK", "")  # A spawned DataLoader worker has no process group.
    return int(rank) if rank.isdecimal() else 0
