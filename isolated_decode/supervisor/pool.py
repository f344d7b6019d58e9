"""Lends workers to requests in the order they came, and replaces each one that is lost."""

import collections
import contextlib
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import TypeVar

from isolated_decode_worker.wire.messages import Ready, Request, Setup

from ..errors import (
    DeviceUnavailableError,
    SandboxUnavailableError,
    WorkerError,
    WorkerStartError,
    WorkerTimeoutError,
)
from ..results import Stats
from . import lifecycle
from .deadline import STEP_SECONDS
from .lease import FoundDead, Lease, wait_until_ready
from .worker import Worker

_T = TypeVar("_T")
_ESSENTIAL_LAYERS = ("seccomp", "memory")
_MOST_DEAD_IN_A_ROW = 5


@dataclass
class Affinity:
    """Which worker served a reader last, and so may still have its video open."""

    pid: int | None = None


@dataclass
class _Slot:
    """A place for one worker. A request keeps its slot while the worker in it is replaced."""

    worker: Worker | None = None
    holder: object = None


class Pool:
    def __init__(self, size: int, setup: Setup, stall: float, sandbox: str) -> None:
        self.size = size
        self.setup = setup
        self.ready: Ready | None = None  # What the latest worker said of itself.
        self._stall = stall
        self._sandbox = sandbox
        self._slots = [_Slot() for _ in range(size)]
        self._waiting: collections.deque[object] = collections.deque()
        self._changed = threading.Condition()
        self._counts: collections.Counter[str] = collections.Counter()
        self._is_closed = False

    def run(
        self,
        task: Callable[[Lease], _T],
        *,
        timeout: float,
        retries: int,
        affinity: Affinity,
        is_cancelled: Callable[[], bool],
    ) -> _T:
        def check_wanted() -> None:
            if self._is_closed or lifecycle.is_exiting:
                raise ValueError("the client is closed")
            if is_cancelled():
                raise CancelledError

        self._count("requests")
        found_dead = 0
        with self._holding() as ticket:
            slot = self._wait_for_slot(ticket, affinity, check_wanted)
            while True:
                try:
                    worker = self._ready_worker(slot, check_wanted)
                    affinity.pid = worker.pid
                    return task(Lease(worker, self.setup, timeout, self._stall, check_wanted))
                except FoundDead as death:
                    found_dead += 1
                    if found_dead == _MOST_DEAD_IN_A_ROW:
                        self._empty(slot)
                        raise WorkerStartError(f"workers die as they start; the last one {death}") from None
                except WorkerError as error:
                    self._count("timeouts" if isinstance(error, WorkerTimeoutError) else "crashes")
                    if not retries:
                        raise
                    retries, found_dead = retries - 1, 0

    def tell_if_idle(self, request: Request, affinity: Affinity) -> None:
        """Send something that is not worth waiting for a worker, nor an error."""
        with self._holding() as ticket, contextlib.suppress(FoundDead, WorkerError):
            with self._changed:
                slot = next(
                    (slot for slot in self._slots if not slot.holder and _suits(slot, affinity)), None
                )
                if slot is None or slot.worker is None or not slot.worker.is_ready or slot.worker.is_busy:
                    return
                slot.holder = ticket
            Lease(slot.worker, self.setup, self._stall, self._stall, lambda: None).ask(request)

    @property
    def demand(self) -> int:
        """The requests that hold a worker or wait for one."""
        return len(self._waiting) + sum(slot.holder is not None for slot in self._slots)

    def stats(self) -> Stats:
        workers = [slot.worker for slot in self._slots]
        return Stats(
            **{name: self._counts[name] for name in ("requests", "crashes", "timeouts", "restarts")},
            worker_pids=tuple(worker.pid for worker in workers if worker and worker.is_running()),
            sandbox=tuple(self.ready.layers) if self.ready else (),
        )

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            slots = [(slot, slot.worker, slot.holder) for slot in self._slots]
        for slot, worker, holder in slots:
            if not holder:
                self._empty(slot)
            elif worker:
                worker.kill()  # Its holder closes it: descriptors must not vanish under a thread.

    @contextlib.contextmanager
    def _holding(self) -> Iterator[object]:
        """Yield a ticket, and free whatever it holds afterwards, wherever Ctrl-C may have struck."""
        # A thread makes one request at a time, so its next one can finish a clean-up that Ctrl-C cut short.
        ticket = threading.current_thread()
        self._release(ticket)
        try:
            yield ticket
        finally:
            self._release(ticket)

    def _release(self, ticket: object) -> None:
        held = next((slot for slot in self._slots if slot.holder is ticket), None)
        try:
            if held and held.worker and held.worker.is_busy:
                with contextlib.suppress(WorkerStartError):  # The next request will report it.
                    self._replace(held)
        finally:
            with self._changed:
                if ticket in self._waiting:
                    self._waiting.remove(ticket)
                if held and self._is_closed:
                    self._empty(held)
                if held:
                    held.holder = None
                self._changed.notify_all()

    def _wait_for_slot(self, ticket: object, affinity: Affinity, check_wanted: Callable[[], None]) -> _Slot:
        def merit(slot: _Slot) -> tuple[bool, ...]:
            return _suits(slot, affinity), bool(slot.worker and slot.worker.is_ready), bool(slot.worker)

        with self._changed:
            self._waiting.append(ticket)
            while True:
                check_wanted()
                free = [slot for slot in self._slots if not slot.holder]
                if free and self._waiting[0] is ticket:
                    slot = max(free, key=merit)
                    slot.holder = self._waiting.popleft()
                    self._changed.notify_all()
                    return slot
                self._changed.wait(STEP_SECONDS)

    def _ready_worker(self, slot: _Slot, check_wanted: Callable[[], None]) -> Worker:
        if slot.worker and slot.worker.is_busy:
            self._replace(slot)
        check_wanted()
        worker = slot.worker = slot.worker or Worker(self.setup)
        if not worker.is_ready:
            self._admit(slot, wait_until_ready(worker, self.setup, check_wanted))
            worker.is_ready = True
        return worker

    def _admit(self, slot: _Slot, ready: Ready) -> None:
        """A worker has seen no input yet, so what it says of its sandbox is true."""
        if ready.device_problem:
            self._empty(slot)
            raise DeviceUnavailableError(ready.device_problem)
        lacking = "; ".join(reason for reason in ready.missing if reason.startswith(_ESSENTIAL_LAYERS))
        if lacking and self._sandbox == "required":
            self._empty(slot)
            raise SandboxUnavailableError(f"this system lacks part of the sandbox ({lacking})")
        with self._changed:
            is_first, self.ready = self.ready is None, ready
        if lacking and self._sandbox == "auto" and is_first:
            try:
                message = (
                    f"video is decoded without part of the sandbox ({lacking}); crashes are still contained"
                )
                warnings.warn(message, RuntimeWarning, stacklevel=1)
            except RuntimeWarning:  # Warnings are errors, and this worker's greeting is used up.
                self._empty(slot)
                raise

    def _replace(self, slot: _Slot) -> None:
        """Start the successor at once, so that it is warm when the next request comes."""
        self._empty(slot)
        if not self._is_closed and not lifecycle.is_exiting:
            self._count("restarts")
            slot.worker = Worker(self.setup)

    def _empty(self, slot: _Slot) -> None:
        if worker := slot.worker:
            worker.close()
            slot.worker = None

    def _count(self, event: str) -> None:
        with self._changed:
            self._counts[event] += 1


def _suits(slot: _Slot, affinity: Affinity) -> bool:
    return slot.worker is not None and slot.worker.pid == affinity.pid
