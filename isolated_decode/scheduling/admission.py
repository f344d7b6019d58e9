"""Where a client's requests wait, and the bounds on that: `Limits.max_queue`, `max_queue_bytes` and `wait`.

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

from ..common.text import byte_count
from ..errors import OverloadedError
from ..limits import Limits, in_bytes
from ..sources import MemorySource, RangedSource, Source
from ..supervisor import ENDLESS, IsCancelled, Pool, WaitLimit
from ..supervisor.deadline import STEP_SECONDS
from .threads import Job, ThreadPool, failed

_T = TypeVar("_T")
# The threads for each server that is being read. Later ones get few, since a download takes descriptors.
_FETCHING_THREADS, _SERVERS = 32, 8
_FEWER_THREADS, _MORE_SERVERS = 4, 56

# Set on a thread whose requests have been let in already.
_granted: ContextVar[WaitLimit | None] = ContextVar("granted", default=None)


@contextlib.contextmanager
def admitted(wait_limit: WaitLimit = ENDLESS) -> Iterator[None]:
    """`map`, loaders and scans bound their own requests, so theirs are never refused."""
    token = _granted.set(wait_limit)
    try:
        yield
    finally:
        _granted.reset(token)


class Admission:
    def __init__(self, workers: int, limits: Limits) -> None:
        self._max_queue, self._wait = limits.max_queue, limits.wait
        self._is_bounded = min(self._max_queue, self._wait) < math.inf
        self.local = ThreadPool(workers)
        # Each server has threads of its own, so that a slow one holds up neither local reads nor another's.
        self._fetching = [ThreadPool(max(_FETCHING_THREADS, 2 * workers)) for _ in range(_SERVERS)]
        self._fetching += [ThreadPool(_FEWER_THREADS) for _ in range(_MORE_SERVERS)]
        self._servers: dict[ThreadPool, str] = {}
        self._watch = ThreadPool(1)
        self._max_bytes = in_bytes("max_queue_bytes", limits.max_queue_bytes)
        self._buffers: dict[Future[Any], int] = {}
        self._bytes_at_most = 0  # Requests that end do not lower it, so it needs no lock.

    def threads_for(self, source: Source | None) -> ThreadPool:
        if not isinstance(source, RangedSource):
            return self.local
        server = source.server
        own = [each for each, name in self._servers.copy().items() if name == server and each.unfinished]
        threads = min(own or self._fetching, key=lambda threads: threads.unfinished / threads.size)
        if not threads.unfinished:
            self._servers[threads] = server
        return threads

    @property
    def backlog(self) -> int:
        return sum(threads.backlog for threads in (self.local, *self._fetching))

    def wait_limit(self, pool: Pool) -> WaitLimit:
        """Return the limit for a request that this thread is about to put in the pool's line."""
        if not self._is_bounded:
            return ENDLESS
        places = pool.size + self._max_queue - self.local.backlog
        return _granted.get() or WaitLimit(places, time.monotonic() + self._wait)

    def submit(self, job: Job[_T], pool: Pool, source: Source | None) -> Future[_T]:
        """Run a request in the background. If it is refused, the future has the error."""
        size = source.size if isinstance(source, MemorySource) else 0
        if size and not self._has_room_for(size):
            limit = f"{byte_count(self._max_bytes)} (the limit `max_queue_bytes`)"
            return failed(OverloadedError(f"the requests that wait for a worker would hold over {limit}"))
        future = self._enqueue(job, pool, self.threads_for(source))
        if size:
            self._buffers[future] = size
            self._bytes_at_most += size
            future.add_done_callback(self._buffers.pop)
        return future

    def _has_room_for(self, size: int) -> bool:
        """One request may always wait, however large it is."""
        if self._bytes_at_most + size <= self._max_bytes or not self.local.backlog:
            return True
        buffers = self._buffers.copy()
        self._bytes_at_most = sum(held for future, held in buffers.items() if self.local.is_queued(future))
        return not self._bytes_at_most or self._bytes_at_most + size <= self._max_bytes

    def _enqueue(self, job: Job[_T], pool: Pool, threads: ThreadPool) -> Future[_T]:
        fetches = threads is not self.local
        if not self._is_bounded:
            return threads.submit(job)
        wait_limit = WaitLimit(threads.size + self._max_queue, time.monotonic() + self._wait)
        try:
            wait_limit.check_length(threads.unfinished)
            if not fetches:  # One that fetches comes to the pool later, and is judged there.
                self.wait_limit(pool).check_length(pool.busy + pool.queued)
        except OverloadedError as error:
            return failed(error.with_traceback(None))  # Our frames hold the request's input.
        future = threads.submit(job if fetches else functools.partial(_run_admitted, job, wait_limit.until))
        if threads.backlog and self._wait < math.inf:
            self._watch.submit(functools.partial(_expire, threads, future, wait_limit))
        return future

    def cancel_all(self) -> None:
        for threads in (self.local, *self._fetching):
            threads.cancel_all()


def _run_admitted(job: Job[_T], until: float, is_cancelled: IsCancelled) -> _T:
    with admitted(WaitLimit(until=until)):
        return job(is_cancelled)


def _expire(threads: ThreadPool, future: Future[Any], wait_limit: WaitLimit, _: IsCancelled) -> None:
    """Jobs expire in the order they came, so one thread can watch them all."""
    while threads.is_queued(future) and (seconds := wait_limit.until - time.monotonic()) > 0:
        time.sleep(min(seconds, STEP_SECONDS))
    threads.withdraw(future, lambda _: wait_limit.seconds_left())
