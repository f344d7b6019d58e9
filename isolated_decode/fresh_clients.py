"""A worker for each upload, so that a file which takes one over never sees another's video."""

import collections
import contextlib
import threading
from typing import Self

from .client import Client
from .common import arguments, machine
from .errors import DecodeError
from .internal import lone_client

_MOST_THREADS = 4


class FreshClients:
    """Hands out clients like `template` whose one worker has read nothing. `spares` are started ahead.

    It bounds nothing, so limit the uploads that you serve at once. Safe across threads.
    """

    def __init__(self, template: Client | None = None, *, spares: int = 2) -> None:
        if not isinstance(template, Client | None):
            raise TypeError(f"template must be a Client, not {type(template).__name__}")
        self._template = template or Client()
        self._is_closed = False
        self._spares = collections.deque(self._new() for _ in range(arguments.count("spares", spares)))

    def start(self) -> Self:
        """Start the spares now and wait until they are ready, so that the first uploads do not have to."""
        for client in list(self._spares):
            client.start()
        return self

    def take(self) -> Client:
        """Return a client for one upload, at once. Use it in a `with` block, which ends its worker."""
        if self._is_closed:
            raise ValueError("the clients are closed")
        self._spares.append(successor := self._new())
        threading.Thread(target=_start, args=(successor,), name="isolated-decode", daemon=True).start()
        return self._spares.popleft()

    def close(self) -> None:
        """End the spares. A client that was taken stays open."""
        self._is_closed = True
        for client in list(self._spares):
            client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _new(self) -> Client:
        return lone_client(self._template, default_threads=min(machine.own_cpus(), _MOST_THREADS))


def _start(client: Client) -> None:
    # Whoever takes the client meets the same error. A ValueError says that it is closed already.
    with contextlib.suppress(DecodeError, ValueError, RuntimeWarning):
        client.start()
