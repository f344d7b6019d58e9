"""Runs `submit` and `map` requests on threads."""

import collections
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from .errors import VideoError, bare

_T = TypeVar("_T")
IsCancelled = Callable[[], bool]


class Background:
    """Unlike ThreadPoolExecutor's, these futures can be cancelled while they run, and never delay exit.

    A thread ends as soon as the queue is empty, so an idle client has none, and forks safely.
    """

    def __init__(self, threads: int) -> None:
        self._spare_threads = threads
        self._queue: collections.deque[tuple[Future[Any], Callable[[IsCancelled], Any]]] = collections.deque()
        self._unfinished: set[Future[Any]] = set()
        self._lock = threading.RLock()

    def submit(self, job: Callable[[IsCancelled], _T]) -> Future[_T]:
        future: Future[_T] = Future()
        with self._lock:
            self._unfinished.add(future)
            self._queue.append((future, job))
            if self._spare_threads:
                threading.Thread(target=self._work, name="isolated-decode", daemon=True).start()
                self._spare_threads -= 1
        return future

    @property
    def unfinished(self) -> int:
        return len(self._unfinished)

    def cancel_all(self) -> None:
        with self._lock:
            futures = list(self._unfinished)
        for future in futures:
            future.cancel()

    def _work(self) -> None:
        while self._run_next():
            pass

    def _run_next(self) -> bool:
        with self._lock:
            if not self._queue:
                self._spare_threads += 1
                return False
            future, job = self._queue.popleft()
        result = None
        failure: BaseException | None = None
        try:
            if not future.cancelled():
                result = job(future.cancelled)
        except VideoError as error:
            failure = bare(error)
        except BaseException as error:  # noqa: BLE001  It goes to whoever waits for the future.
            failure = error
        with self._lock:
            self._unfinished.discard(future)
        # Only now does it count as running: `cancel()` refuses a future that is.
        if future.set_running_or_notify_cancel():
            future.set_result(result) if failure is None else future.set_exception(failure)
        del future, failure  # The error's traceback holds this frame.
        return True
