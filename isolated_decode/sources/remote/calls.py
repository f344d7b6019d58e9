"""Calls to slow storage: their deadline, their cancelling, and their further tries.

Each call runs on a thread of its own, so the caller can give up at any time, even on a library that blocks.
A call that waits for a coroutine then cancels it, which closes its connection. A group that is made inside
a call, as when an archive is listed, ends with that call's group.
"""

import _thread
import collections
import contextlib
import os
import queue
import random
import threading
import time
import weakref
from collections.abc import Callable, Coroutine, Generator, Hashable, Iterable, Iterator, Mapping
from concurrent import futures
from typing import Any, TypeVar

from ...common.interruptions import raise_if_interruption, suppress
from ...errors import DecodeError, SetupError, SourceError, too_slow
from ...supervisor.deadline import STEP_SECONDS
from ..failures import raise_source_error, reason_of

_T = TypeVar("_T")
Call = Callable[["CallGroup"], _T]

_TRIES, _FIRST_PAUSE_SECONDS = 5, 0.2
_PASSING_STATUSES = {408, 429, *range(500, 600)} - {501, 505}
# By name, since aiohttp, botocore and httpx may not be installed.
_BROKEN = {
    "ConnectionError", "TimeoutError", "ClientConnectionError", "ClientPayloadError", "HTTPClientError",
    "IncompleteReadError", "TransportError",
}  # fmt: skip
_UNTRUSTED = {"SSLCertVerificationError", "ServerFingerprintMismatch"}
_jitter = random.SystemRandom()  # It leaves the user's seeded generator alone, and differs between forks.
_this_thread = threading.local()
# Both are by the process's id, since a lock that was held during a fork would stay held in the child.
_locks = weakref.WeakValueDictionary[tuple[int, Hashable], Any]()
_guards: dict[int, threading.Lock] = {}


class CallGroup:
    """Some calls, and the time that they have. `check_wanted` raises when nobody wants their results."""

    def __init__(
        self, seconds: float, timeout: float, check_wanted: Callable[[], None] | None = None
    ) -> None:
        self._until, self._timeout = time.monotonic() + seconds, timeout
        self._check_wanted = check_wanted or getattr(_this_thread, "check", None)
        self._is_over = False
        self._setback = ""  # What else to say if the time runs out.

    def result(self, call: Call[_T]) -> _T:
        (result,) = self.results([call], at_once=1)
        return result

    def results(self, calls: Iterable[Call[_T]], at_once: int) -> Generator[_T, None, None]:
        """Yield them as they come. A call that fails for a passing reason is made again."""
        pending = collections.deque(calls)
        outcomes: queue.SimpleQueue[tuple[Any, Exception | None]] = queue.SimpleQueue()
        count = len(pending)
        try:
            for _ in range(min(count, at_once)):
                self._start(pending, outcomes)
            for _ in range(count):
                yield self._next(outcomes)
        except BaseException:
            self._is_over = True
            raise

    def wait_for(self, coroutine: Coroutine[Any, Any, _T], loop: Any) -> _T:
        """For a call: run a coroutine on fsspec's loop, and cancel it when the group is over."""
        import asyncio  # fsspec has loaded it.

        future = asyncio.run_coroutine_threadsafe(coroutine, loop)
        while not futures.wait([future], STEP_SECONDS).done:
            if self._is_over:
                future.cancel()
                break
        return future.result()

    def check(self) -> None:
        """For a call: raise if the group is over."""
        if self._is_over:
            raise futures.CancelledError

    def _seconds_left(self) -> float:
        """Raise if there are none, or if nobody wants the results."""
        if self._check_wanted:
            self._check_wanted()
        if (seconds := self._until - time.monotonic()) <= 0:
            raise SourceError(f"{too_slow(self._timeout)}{self._setback}")
        return seconds

    def _start(self, *arguments: Any) -> None:
        try:
            _thread.start_new_thread(self._work, arguments)  # Ctrl-C can leave `Thread.start` stuck.
        except RuntimeError as error:
            raise_if_interruption(error)
            raise SetupError(f"a source could not be opened: {error}") from error

    def _next(self, outcomes: "queue.SimpleQueue[tuple[_T, Exception | None]]") -> _T:
        while True:
            seconds = self._seconds_left()
            with suppress(queue.Empty):
                result, failure = outcomes.get(timeout=min(seconds, STEP_SECONDS))
                break
        if isinstance(failure, DecodeError):
            raise failure
        if failure:
            raise_source_error(failure)
        return result

    def _work(
        self,
        pending: collections.deque[Call[_T]],
        outcomes: "queue.SimpleQueue[tuple[Any, Exception | None]]",
    ) -> None:
        _this_thread.check, _this_thread.group = self.check, self
        while not self._is_over:
            try:
                call = pending.popleft()
            except IndexError:
                return
            try:
                outcomes.put((self._persist(call), None))
            except Exception as failure:  # noqa: BLE001  The caller's thread raises it.
                outcomes.put((None, failure))

    def _persist(self, call: Call[_T]) -> _T:
        failures = 0
        while True:
            try:
                return call(self)
            except DecodeError:  # It is final, or another group has tried often enough.
                raise
            except Exception as failure:
                pause = _pause_after(failure, failures := failures + 1)
                if pause is None or (resumption := time.monotonic() + pause) >= self._until:
                    raise
                self._setback = f"; an earlier try failed with {reason_of(failure)}"
            while (seconds := resumption - time.monotonic()) > 0:
                time.sleep(min(seconds, STEP_SECONDS))
                self.check()


def check_wanted() -> None:
    """Raise if this thread runs a call whose group is over."""
    if check := getattr(_this_thread, "check", None):
        check()


@contextlib.contextmanager
def in_turn(key: Hashable) -> Iterator[None]:
    """For a call: wait, while it is wanted, for the other calls that hold this key."""
    with _guards.setdefault(os.getpid(), threading.Lock()):
        lock = _locks.setdefault((os.getpid(), key), threading.Lock())
    while not lock.acquire(timeout=STEP_SECONDS):
        check_wanted()
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def within(timeout: float) -> Iterator[None]:
    """Give this thread's own work a deadline, which `check_wanted` and its calls to servers then keep."""
    outer = getattr(_this_thread, "check", None)
    try:
        _this_thread.check = CallGroup(timeout, timeout)._seconds_left
        yield
    finally:
        _this_thread.check = outer


@contextlib.contextmanager
def if_late(explanation: str) -> Iterator[None]:
    """For a call: add to the error that its caller gets if the time runs out in this block."""
    group: CallGroup = _this_thread.group
    group._setback = f"; {explanation}"
    try:
        yield
    finally:
        group._setback = ""


def _pause_after(failure: BaseException, count: int) -> float | None:
    """Return the seconds to wait after a call's `count`-th failure, or None if it is final."""
    status, headers = next(filter(None, map(_answer_in, _causes(failure))), (None, {}))
    kinds = {kind.__name__ for error in _causes(failure) for kind in type(error).__mro__}
    may_pass = status in _PASSING_STATUSES if status else kinds & _BROKEN and not kinds & _UNTRUSTED
    if count >= _TRIES or not may_pass:
        return None
    back_off = _FIRST_PAUSE_SECONDS * 2 ** (count - 1) * _jitter.uniform(0.5, 1)
    return float(max(back_off, _seconds_in(headers.get("retry-after", "0"))))


def status_of(failure: BaseException) -> int | None:
    return next((answer[0] for answer in map(_answer_in, _causes(failure)) if answer), None)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _answer_in(error: BaseException) -> tuple[int, Mapping[str, str]] | None:
    """Return the status and the headers that an error of aiohttp, botocore or httpx holds."""
    response: Any = getattr(error, "response", None)
    if isinstance(response, dict) and (answer := response.get("ResponseMetadata", {})).get("HTTPStatusCode"):
        return answer["HTTPStatusCode"], answer.get("HTTPHeaders", {})
    holder, name = (response, "status_code") if hasattr(response, "status_code") else (error, "status")
    status = getattr(holder, name, None)
    return (status, getattr(holder, "headers", None) or {}) if isinstance(status, int) else None


def _seconds_in(retry_after: str) -> float:
    import email.utils  # Slow to import.

    try:
        return float(retry_after)
    except ValueError:
        fields = email.utils.parsedate_tz(retry_after)
        return email.utils.mktime_tz(fields) - time.time() if fields else 0
