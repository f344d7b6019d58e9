"""Where a client's requests wait, and the bounds on that: `Limits.max_queue` and `Limits.wait`.

A caller's own thread waits in a pool's line. A background request first waits for a thread of ours.
"""

import contextlib
import functools
import math
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any, TypeVar

from ..errors import OverloadedError
from ..limits import Limits
from ..supervisor import ENDLESS, IsCancelled, Patience, Pool
from ..supervisor.deadline import STEP_SECONDS
from .threads import Job, ThreadPool, failed

_T = TypeVar("_T")
_FETCHING_THREADS = 32

# Set on a thread whose requests have been let in already.
_granted: ContextVar[Patience | None] = ContextVar("granted", default=None)


@contextlib.contextmanager
def admitted(patience: Patience = ENDLESS) -> Iterator[None]:
    """`map`, loaders and scans bound their own requests, so theirs are never refused."""
    token = _granted.set(patience)
    try:
        yield
    finally:
        _granted.reset(token)


class Admission:
    def __init__(self, workers: int, limits: Limits) -> None:
        self._max_queue, self._wait = limits.max_queue, limits.wait
        self._is_bounded = min(self._max_queue, self._wait) < math.inf
        self.local = ThreadPool(workers)
        # Requests that fetch have threads of their own, so that slow servers cannot hold up local reads.
        self._fetching = ThreadPool(max(_FETCHING_THREADS, 2 * workers))
        self._watch = ThreadPool(1)

    def threads_for(self, *, fetches: bool) -> ThreadPool:
        return self._fetching if fetches else self.local

    @property
    def backlog(self) -> int:
        return self.local.backlog + self._fetching.backlog

    def patience(self, pool: Pool) -> Patience:
        """Return that of a request that this thread is about to put in the pool's line."""
        if not self._is_bounded:
            return ENDLESS
        places = pool.size + self._max_queue - self.local.backlog
        return _granted.get() or Patience(places, time.monotonic() + self._wait)

    def submit(self, job: Job[_T], pool: Pool, *, fetches: bool) -> Future[_T]:
        """Run a request in the background. If it is refused, the future has the error."""
        threads = self.threads_for(fetches=fetches)
        if not self._is_bounded:
            return threads.submit(job)
        patience = Patience(threads.size + self._max_queue, time.monotonic() + self._wait)
        try:
            patience.check_length(threads.unfinished)
            if not fetches:  # One that fetches comes to the pool later, and is judged there.
                self.patience(pool).check_length(pool.busy + pool.queued)
        except OverloadedError as error:
            return failed(error.with_traceback(None))  # Our frames hold the request's input.
        future = threads.submit(job if fetches else functools.partial(_run_admitted, job, patience.until))
        if threads.backlog and self._wait < math.inf:
            self._watch.submit(functools.partial(_expire, threads, future, patience))
        return future

    def cancel_all(self) -> None:
        for threads in (self.local, self._fetching):
            threads.cancel_all()


def _run_admitted(job: Job[_T], until: float, is_cancelled: IsCancelled) -> _T:
    with admitted(Patience(until=until)):
        return job(is_cancelled)


def _expire(threads: ThreadPool, future: Future[Any], patience: Patience, _: IsCancelled) -> None:
    """Jobs expire in the order they came, so one thread can watch them all."""
    while threads.is_queued(future) and (seconds := patience.until - time.monotonic()) > 0:
        time.sleep(min(seconds, STEP_SECONDS))
    threads.withdraw(future, lambda _: patience.seconds_left())
