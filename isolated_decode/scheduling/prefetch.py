"""`Client.map`: results in order, a few decoded ahead, within a budget of bytes."""

import collections
import os
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError

from ..common.interruptions import raise_if_interruption
from ..errors import VideoError, bare
from ..results import Clip
from .background import Background, IsCancelled

Reserve = Callable[[int], None]
# It calls `reserve` with the result's size before decoding, and can be run again if that raises.
Job = Callable[[IsCancelled, Reserve], Clip]


class Budget:
    """The bytes that results may take up before anyone has asked for them."""

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._held: dict[object, int] = {}

    def try_hold(self, holder: object, size: int) -> bool:
        # There is no lock, because the garbage collector may close an iterator at any point.
        self._held[holder] = size
        if not (fits := sum(self._held.copy().values()) <= self._limit):
            self.release(holder)
        return fits

    def release(self, holder: object) -> None:
        self._held.pop(holder, None)


class _Postponed(Exception):
    """There is no room. Waiting would tie up a worker that the consumer may need, so the job steps back."""


class _Item:
    def __init__(self, job: Job, background: Background, budget: Budget) -> None:
        self._job, self._budget = job, budget
        self._key = object()
        self._pid = os.getpid()
        self._is_running = self._is_dropped = self._is_awaited = False
        try:
            self._future = background.submit(self._run)
        except BaseException:
            self.drop()
            raise

    def _run(self, is_cancelled: IsCancelled) -> Clip | None:
        self._is_running = True
        try:
            return None if self._is_dropped else self._job(is_cancelled, self._reserve)
        except _Postponed:
            return None
        finally:
            self._is_running = False
            if self._is_dropped:
                self.drop()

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
            raise_if_interruption(error)
            return bare(error)
        except CancelledError as error:
            raise_if_interruption(error)
            raise ValueError("the client is closed") from None
        finally:
            self.drop()

    def drop(self) -> None:
        """A decode under way is left to finish: cancelling would cost the worker."""
        self._is_dropped = True
        if not self._is_running:
            self._budget.release(self._key)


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
                raise_if_interruption(error)
                failure = error
            if not items:
                break
            yield items.popleft().result()
    finally:
        for item in items:
            item.drop()
    if failure:
        raise failure
