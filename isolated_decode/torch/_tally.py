"""Deciding from the samples tried so far that a dataset has too many bad ones."""

import collections
import math
import os
from collections.abc import Hashable
from typing import Any

import numpy as np

_FEWEST_FOR_A_RATE = 100
# A large job starts some 100,000 DataLoader workers in its life, and any one of them can stop it.
_FALSE_ALARM = 1e-9
_UNTRIED, _GOOD, _BAD = range(3)


class Tally:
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

    def proves_rate_above(self, limit: float) -> bool:
        if self.tried < _FEWEST_FOR_A_RATE or self.bad / self.tried <= limit:
            return False
        is_certain = self._bad_positions > 0 and self._bad_positions / len(self._by_position) > limit
        return is_certain or limit == 0 or _is_beyond_chance(self.bad, self.tried, limit)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tally, (0,)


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
