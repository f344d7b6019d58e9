"""Lines in which requests wait for their turn.

They take no lock, because a finaliser or a signal handler may enter them on a thread that is already inside.
"""

import queue
import threading

from ..common.interruptions import suppress


class Ticket:
    """It counts only inside `with ticket.validity`, so no interruption can leave a turn taken for ever."""

    def __init__(self) -> None:
        self.validity = threading.Lock()  # A flag that `with` sets and clears in C. Nobody waits for it.
        self._calls: queue.SimpleQueue[None] = queue.SimpleQueue()

    @property
    def is_valid(self) -> bool:
        return self.validity.locked()

    def wake(self) -> None:
        self._calls.put(None)

    def sleep(self, seconds: float) -> None:
        with suppress(queue.Empty):
            self._calls.get(timeout=seconds)


class Line:
    """Tickets in the order they came. Each operation on the dict is atomic."""

    def __init__(self) -> None:
        self._tickets: dict[Ticket, None] = {}

    def __len__(self) -> int:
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


class _ThisThread(threading.local):
    ticket = Ticket()


_this_thread = _ThisThread()


def is_nested() -> bool:
    """Say whether a finaliser or a signal handler has interrupted a request on this thread.

    That request cannot go on meanwhile, so nothing may wait for it or for its worker.
    """
    return _this_thread.ticket.is_valid


def note_request(ticket: Ticket) -> None:
    if not is_nested():
        _this_thread.ticket = ticket
