"""`Client.map`: results in order, a few decoded ahead, within a budget of bytes."""

import collections
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future

from .background import Background, IsCancelled
from .errors import VideoError, bare
from .results import Clip

Reserve = Callable[[int], None]
# It calls `reserve` with the result's size before decoding, and can be run again if that raises.
Job = Callable[[IsCancelled, Reserve], Clip]


class Budget:
    """The bytes that results may take up before anyone has asked for them."""

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._held: dict[object, int] = {}
        self._lock = threading.RLock()  # The garbage collector may close an iterator at any point.

    def try_hold(self, holder: object, size: int) -> bool:
        with self._lock:
            self._held.pop(holder, None)
            if fits := sum(list(self._held.values())) + size <= self._limit:
                self._held[holder] = size
            return fits

    def release(self, holder: object) -> None:
        with self._lock:
            self._held.pop(holder, None)


class _Postponed(Exception):
    """There is no room. Waiting would tie up a worker that the consumer may need, so the job steps back."""


class _Item:
    def __init__(self, job: Job, background: Background, budget: Budget) -> None:
        self._job, self._background, self._budget = job, background, budget
        self._key = object()
        self._pid = os.getpid()
        self._is_dropped = False
        self._is_awaited = False
        self._future = background.submit(self._run)

    def _run(self, is_cancelled: IsCancelled) -> Clip | None:
        try:
            return None if self._is_dropped else self._job(is_cancelled, self._reserve)
        except _Postponed:
            return None

    def _reserve(self, size: int) -> None:
        if self._is_dropped or not (self._is_awaited or self._budget.try_hold(self._key, size)):
            raise _Postponed

    def result(self) -> Clip | VideoError:
        if self._pid != os.getpid():
            raise ValueError("this iterator was started before a fork, and its reads belong to the parent")
        self._is_awaited = True
        try:
            return self._future.result() or self._job(lambda: False, lambda size: None)
        except VideoError as error:
            return bare(error)
        except CancelledError:
            raise ValueError("the client is closed") from None
        finally:
            self.drop()

    def drop(self) -> None:
        """A decode under way is left to finish: cancelling would cost the worker."""
        self._is_dropped = True
        budget, key = self._budget, self._key

        def release(_: Future[Clip | None]) -> None:
            budget.release(key)

        if self._pid == os.getpid():  # In a forked child the future's lock may be held for good.
            self._future.add_done_callback(release)


def in_order(
    jobs: Iterator[Job], background: Background, budget: Budget, ahead: int
) -> Iterator[Clip | VideoError]:
    items: collections.deque[_Item] = collections.deque()
    failure = None
    try:
        while True:
            try:
                while failure is None and len(items) < ahead and (job := next(jobs, None)):
                    items.append(_Item(job, background, budget))
            except Exception as error:  # noqa: BLE001  It is raised in its turn, after the results before it.
                failure = error
            if not items:
                break
            yield items.popleft().result()
    finally:
        for item in items:
            item.drop()
    if failure:
        raise failure
