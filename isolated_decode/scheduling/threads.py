"""The thread pool for `submit`, `map` and scans. Ctrl-C cannot leave its threads or its futures stuck.

`threading.Condition` takes its lock in Python code. An interruption there leaves the lock held, and the next
thread that needs it waits for ever. `Thread.start` and `Future` both rest on a condition.
"""

import _thread
import collections
import operator
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from ..common.interruptions import raise_if_interruption
from ..errors import SetupError, VideoError, bare
from ..supervisor import IsCancelled
from ..supervisor import queue as worker_queue

_T = TypeVar("_T")
Job = Callable[[IsCancelled], _T]


class ThreadPool:
    """Unlike ThreadPoolExecutor's, these futures can be cancelled while they run, and never delay exit.

    A thread ends as soon as the queue is empty, so an idle client has none, and forks safely. There is no
    lock, which a finaliser could need: each operation on a list, a set or a dict is atomic.
    """

    def __init__(self, threads: int, *, linger: float = 0) -> None:
        """A thread waits `linger` seconds for more, since starting one costs more than a quick job."""
        self.size, self._linger = threads, linger
        self._nudges: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._permits = [None] * threads  # A thread holds one while it works.
        self._queue = collections.OrderedDict[Future[Any], Job[Any]]()
        self._unfinished: set[Future[Any]] = set()

    def submit(self, job: Job[_T]) -> Future[_T]:
        future: Future[_T] = Future()
        future._condition = _Condition()
        if worker_queue.is_nested():  # The threads may be waiting for the worker that this very thread holds.
            self._run(future, job)
            return future
        try:
            future.add_done_callback(self.withdraw)  # A cancelled job gives up its place and its input.
            self._unfinished.add(future)
            self._queue[future] = job
            if self._linger and self._nudges.qsize() < self.size:
                self._nudges.put(None)
            self._add_thread()
        except BaseException:
            future.cancel()
            self._unfinished.discard(future)
            self._queue.pop(future, None)
            raise
        return future

    def withdraw(self, future: Future[_T], substitute: Job[_T] | None = None) -> None:
        """If no thread has taken up the future's job, run the substitute in its place, here and now."""
        if job := self._queue.pop(future, None):
            self._run(future, substitute or job)

    def is_queued(self, future: Future[Any]) -> bool:
        return future in self._queue

    @property
    def unfinished(self) -> int:
        return len(self._unfinished)

    @property
    def backlog(self) -> int:
        """The jobs for which there is no thread."""
        return max(len(self._unfinished) - self.size, 0)

    def cancel_all(self) -> None:
        for future in self._unfinished.copy():
            future.cancel()

    def _add_thread(self) -> None:
        try:
            if self._permits:
                _start_thread(self._work)
        except SetupError:
            if self._queue and len(self._permits) == self.size:  # No thread will get to the job.
                raise

    def _work(self) -> None:
        # A job that came just before the permit went back has started no thread, hence the second look.
        while self._queue:
            try:
                permit = self._permits.pop()
            except IndexError:
                return
            try:
                while self._run_next() or self._is_nudged():
                    pass
            finally:
                self._permits.append(permit)

    def _is_nudged(self) -> bool:
        try:
            self._nudges.get(timeout=self._linger)
        except queue.Empty:
            return False
        return True

    def _run_next(self) -> bool:
        try:
            future, job = self._queue.popitem(last=False)
        except KeyError:
            return False
        self._run(future, job)
        return True

    def _run(self, future: Future[_T], job: Job[_T]) -> None:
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


def failed(error: Exception) -> Future[Any]:
    future: Future[Any] = Future()
    future.set_exception(error)
    return future


def _start_thread(target: Callable[[], None]) -> None:
    """Start a daemon thread. A bare thread does it, because signal handlers run on the main thread only."""
    outcome: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()

    def start() -> None:
        try:
            threading.Thread(target=target, name="isolated-decode", daemon=True).start()
        except Exception as error:  # noqa: BLE001  It is raised below.
            outcome.put(error)
        else:
            outcome.put(None)

    try:
        _thread.start_new_thread(start, ())
        if failure := outcome.get():
            raise failure
    except RuntimeError as error:
        raise_if_interruption(error)
        raise SetupError(f"this process may have too many threads or too little memory: {error}") from error


class _Condition(threading.Condition):
    # `with` thus calls the lock's own methods, which are written in C.
    __enter__: Any = property(operator.attrgetter("_lock.__enter__"))
    __exit__: Any = property(operator.attrgetter("_lock.__exit__"))
    _is_owned: Callable[[], bool]

    def wait(self, timeout: float | None = None) -> bool:
        try:
            return super().wait(timeout)
        finally:
            if not self._is_owned():  # It was interrupted between giving up the lock and taking it back.
                self.acquire()
