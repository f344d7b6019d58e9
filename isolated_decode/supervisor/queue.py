"""Lines in which requests wait for their turn.

They take no lock, because a finaliser or a signal handler may enter them on a thread that is already inside.
"""

import itertools
import math
import operator
import queue
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from ..common.interruptions import suppress
from ..errors import OverloadedError

IsCancelled = Callable[[], bool]


def never() -> bool:
    return False


class WaitLimit(NamedTuple):
    """When a request gives up on getting a worker."""

    others: float = math.inf  # If so many other requests hold a worker or wait for one.
    until: float = math.inf  # By `time.monotonic`.

    def check_length(self, others: int) -> None:
        if others >= self.others:
            raise OverloadedError("all workers are busy, and the queue is full (the limit `max_queue`)")

    def seconds_left(self) -> float:
        if (seconds := self.until - time.monotonic()) <= 0:
            raise OverloadedError("no worker became free in time (the limit `wait`)")
        return seconds


ENDLESS = WaitLimit()


class Ticket:
    """A request's place in line. It counts only inside `with ticket`."""

    # `with` thus sets and clears a flag in C, so that no interruption can leave a turn taken for ever.
    __enter__: Any = property(operator.attrgetter("_validity.__enter__"))
    __exit__: Any = property(operator.attrgetter("_validity.__exit__"))

    def __init__(self, is_cancelled: IsCancelled = never) -> None:
        self.is_cancelled = is_cancelled
        self._validity = threading.Lock()
        self._calls: queue.SimpleQueue[None] = queue.SimpleQueue()

    @property
    def is_valid(self) -> bool:
        return self._validity.locked()

    def wake(self) -> None:
        self._calls.put(None)

    def sleep(self, seconds: float) -> None:
        with suppress(queue.Empty):
            self._calls.get(timeout=seconds)


class Line:
    """Tickets in the order they came. Each operation on the dict is atomic."""

    def __init__(self) -> None:
        self._tickets: dict[Ticket, None] = {}

    def length(self) -> int:
        return len(self._tickets)

    def join(self, ticket: Ticket) -> None:
        self._tickets[ticket] = None

    def leave(self, ticket: Ticket) -> None:
        self._tickets.pop(ticket, None)

    def first(self) -> Ticket | None:
        # `chain` begins to iterate only inside `next`, so no other thread can change the dict in between.
        while (ticket := next(itertools.chain(self._tickets), None)) and not ticket.is_valid:
            self.leave(ticket)
        return ticket

    def wake_all(self) -> None:
        for ticket in self._tickets.copy():
            ticket.wake()

    def take_if_free(self, ticket: Ticket) -> bool:
        self.join(ticket)
        if self.first() is ticket:
            return True
        self.leave(ticket)
        return False


_this_thread = threading.local()


def is_nested() -> bool:
    """Say whether a finaliser or a signal handler has interrupted a request on this thread.

    That request cannot go on meanwhile, so nothing may wait for it or for its worker.
    """
    return hasattr(_this_thread, "validity") and bool(_this_thread.validity.locked())


def note_request(ticket: Ticket) -> None:
    _this_thread.validity = ticket._validity  # Not the ticket, whose future would keep a result alive.
