"""Lines in which requests wait for their turn.

They take no lock, because a finaliser or a signal handler may enter them on a thread that is already inside.
"""

import operator
import queue
import threading
from collections.abc import Callable
from typing import Any

from ..common.interruptions import suppress

IsCancelled = Callable[[], bool]


def never() -> bool:
    return False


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
        for ticket in self._tickets.copy():
            if ticket.is_valid:
                return ticket
            self.leave(ticket)
        return None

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
