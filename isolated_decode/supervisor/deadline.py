"""A request's two limits on time, and whether the machine or the video used that time up.

The worker counts each step of its work in the arena, so a counter that stands still is a stall. Now and then
the parent also looks at the worker in /proc. Time in which it neither ran nor slept by its own choice is time
for which the machine held it up, and enough of that excuses the video.
"""

import time
from collections.abc import Callable

from .process import Activity

# Waits are cut into steps of this length, to notice a cancellation and to sample the worker's progress.
STEP_SECONDS = 0.05
# A step that took longer means that this process was suspended, which is not the worker's fault.
_LONGEST_HONEST_STEP = 0.5
_SHORTEST_STEP = 0.002  # A quick request is over before any of this is worth its cost.
_LOOKS_PER_LIMIT = 20
# The share of the time for which a worker must be held up to be excused. Progress takes very little CPU.
_EXCUSES_A_STALL, _EXCUSES_A_TIMEOUT = 0.9, 0.5


class Expired(Exception):
    """`was_held_up` is None if the worker could not be watched."""

    def __init__(self, message: str, *, was_held_up: bool | None, is_stall: bool = False) -> None:
        super().__init__(message)
        self.was_held_up, self.is_stall = was_held_up, is_stall


class _Period:
    seconds: float = 0
    watched: float = 0
    held_up: float = 0  # The worker had work to do, but was stopped, or waited for a CPU, a disk or memory.

    def was_held_up(self, share: float) -> bool | None:
        return self.held_up >= share * self.watched if self.watched else None


class Deadline:
    """Bounds a request's total time, and the time for which its worker's counter may stand still."""

    def __init__(
        self, total: float, stall: float, progress: Callable[[], int], activity: Callable[[], Activity | None]
    ) -> None:
        self._total, self._stall = total, stall
        self._progress, self._activity = progress, activity
        self._last_progress = progress()
        self._last_check = self._waiting_since = time.monotonic()
        self._request, self._standstill = _Period(), _Period()
        self._between_looks = max(min(total, stall) / _LOOKS_PER_LIMIT, STEP_SECONDS / 2)
        self._last_look = 0.0
        self._cpu_seconds: float | None = None

    @property
    def seconds(self) -> float:
        return self._request.seconds

    def count(self, seconds: float) -> None:
        """Count time that the request has spent without this worker."""
        self._request.seconds += seconds
        self._last_look += seconds

    def start_waiting(self) -> None:
        """Until now the worker may have waited for this process, which is no stall."""
        self._waiting_since = time.monotonic()

    def check(self) -> None:
        if (now := time.monotonic()) < self._last_check + _SHORTEST_STEP:
            return
        progress = self._progress()
        step = min(now - self._last_check, _LONGEST_HONEST_STEP)
        self._request.seconds += step
        self._standstill.seconds += min(step, now - self._waiting_since)
        if self._request.seconds > self._last_look + self._between_looks:
            self._look_at_worker()
        if progress != self._last_progress:
            self._standstill = _Period()
        self._last_check, self._last_progress = now, progress
        if (period := self._standstill).seconds > self._stall:
            message = f"made no progress for {self._stall:g} s (the limit `stall`)"
            raise Expired(message, was_held_up=period.was_held_up(_EXCUSES_A_STALL), is_stall=True)
        if (period := self._request).seconds > self._total:
            message = f"did not finish within {self._total:g} s (the limit `timeout`)"
            raise Expired(message, was_held_up=period.was_held_up(_EXCUSES_A_TIMEOUT))

    def _look_at_worker(self) -> None:
        if (activity := self._activity()) is None:
            return
        cpu_seconds, is_asleep = activity
        if self._cpu_seconds is not None:
            watched = self._request.seconds - self._last_look
            held_up = 0 if is_asleep else max(watched - (cpu_seconds - self._cpu_seconds), 0)
            for period in (self._request, self._standstill):
                period.watched += watched
                period.held_up += held_up
        self._last_look, self._cpu_seconds = self._request.seconds, cpu_seconds
