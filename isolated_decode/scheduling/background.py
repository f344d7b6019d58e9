"""Runs `submit` and `map` requests on threads."""

import collections
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from ..common.interruptions import suppress
from ..errors import SetupError, VideoError, bare
from ..supervisor import turns
from .threads import new_future, start_thread

_T = TypeVar("_T")
IsCancelled = Callable[[], bool]


class Background:
    """Unlike ThreadPoolExecutor's, these futures can be cancelled while they run, and never delay exit.

    A thread ends as soon as the queue is empty, so an idle client has none, and forks safely. There is no
    lock, which a finaliser could need: each operation on a list, a set or a deque is atomic.
    """

    def __init__(self, threads: int) -> None:
        self._most_threads = threads
        self._permits = [None] * threads  # A thread holds one while it works.
        self._queue: collections.deque[tuple[Future[Any], Callable[[IsCancelled], Any]]] = collections.deque()
        self._unfinished: set[Future[Any]] = set()

    def submit(self, job: Callable[[IsCancelled], _T]) -> Future[_T]:
        future: Future[_T] = new_future()
        if turns.is_nested():  # The threads may be waiting for the worker that this very thread holds.
            self._run(future, job)
            return future
        try:
            self._unfinished.add(future)
            self._queue.append((future, job))
            self._add_thread()
        except BaseException:
            future.cancel()
            self._unfinished.discard(future)
            with suppress(ValueError):
                self._queue.remove((future, job))
            raise
        return future

    @property
    def unfinished(self) -> int:
        return len(self._unfinished)

    def cancel_all(self) -> None:
        for future in self._unfinished.copy():
            future.cancel()

    def _add_thread(self) -> None:
        try:
            if self._permits:
                start_thread(self._work, "isolated-decode")
        except SetupError:
            if self._queue and len(self._permits) == self._most_threads:  # No thread will get to the job.
                raise

    def _work(self) -> None:
        # A job that came just before the permit went back has started no thread, hence the second look.
        while self._queue:
            try:
                permit = self._permits.pop()
            except IndexError:
                return
            try:
                while self._run_next():
                    pass
            finally:
                self._permits.append(permit)

    def _run_next(self) -> bool:
        try:
            future, job = self._queue.popleft()
        except IndexError:
            return False
        self._run(future, job)
        return True

    def _run(self, future: Future[_T], job: Callable[[IsCancelled], _T]) -> None:
        result: Any = None
        failure: BaseException | None = None
        try:
            if not future.cancelled():
                result = job(future.cancelled)
        except VideoError as error:
            failure = bare(error)
        except BaseException as error:  # noqa: BLE001  It goes to whoever waits for the future.
            failure = error
        self._unfinished.discard(future)
        # Only now does it count as running: `cancel()` refuses a future that is.
        if future.set_running_or_notify_cancel():
            future.set_result(result) if failure is None else future.set_exception(failure)
        del future, failure  # The error's traceback holds this frame.
