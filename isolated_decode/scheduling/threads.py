"""Starts threads, and makes futures, that Ctrl-C cannot leave stuck.

`threading.Condition` takes its lock in Python code. An interruption there leaves the lock held, and the next
thread that needs it waits for ever. `Thread.start` and `Future` both rest on a condition.
"""

import _thread
import operator
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from ..common.interruptions import raise_if_interruption
from ..errors import SetupError


def start_thread(target: Callable[[], None], name: str) -> None:
    """Start a daemon thread. A bare thread does it, because signal handlers run on the main thread only."""
    outcome: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()

    def start() -> None:
        try:
            threading.Thread(target=target, name=name, daemon=True).start()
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


def new_future() -> Future[Any]:
    future: Future[Any] = Future()
    future._condition = _Condition()
    return future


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
