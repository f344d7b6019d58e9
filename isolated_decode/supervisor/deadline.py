import time
from collections.abc import Callable

# Waits are cut into steps of this length, to notice a cancellation and to sample the worker's progress.
STEP_SECONDS = 0.05
# A step that took longer means that this process was suspended, which is not the worker's fault.
_LONGEST_HONEST_STEP = 0.5


class Expired(Exception):
    pass


class Deadline:
    """Bounds a request's total time, and the time for which its worker's counter may stand still."""

    def __init__(self, total: float, stall: float, progress: Callable[[], int]) -> None:
        self._total, self._stall = total, stall
        self._progress = progress
        self._last_progress = progress()
        self._last_check = time.monotonic()
        self._elapsed = self._stalled = 0.0

    def check(self) -> None:
        now, progress = time.monotonic(), self._progress()
        step = min(now - self._last_check, _LONGEST_HONEST_STEP)
        self._elapsed += step
        self._stalled = self._stalled + step if progress == self._last_progress else 0
        self._last_check, self._last_progress = now, progress
        if self._stalled > self._stall:
            raise Expired(f"made no progress for {self._stall:g} s (the limit `stall`)")
        if self._elapsed > self._total:
            raise Expired(f"did not finish within {self._total:g} s (the limit `timeout`)")
