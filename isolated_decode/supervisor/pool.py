"""Lends workers to requests in the order they came, and replaces each one that is lost."""

import warnings
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import TypeVar

from isolated_decode_worker.wire.messages import Ready, Setup

from ..common.interruptions import raise_if_interruption, suppress
from ..errors import (
    DeviceUnavailableError,
    SandboxUnavailableError,
    SetupError,
    WorkerError,
    WorkerStartError,
    WorkerTimeoutError,
)
from ..results import Stats
from . import lifecycle, turns
from .deadline import STEP_SECONDS
from .lease import FoundDead, Lease, wait_until_ready
from .turns import Line, Ticket
from .worker import Worker

_T = TypeVar("_T")
_ESSENTIAL_LAYERS = ("seccomp", "memory")
_MOST_DEAD_IN_A_ROW = 5


@dataclass
class Affinity:
    """Which worker served a reader last, and so may still have its video open."""

    worker: Worker | None = None


@dataclass(eq=False)
class _Slot:
    """A place for one worker. A request keeps its slot while the worker in it is replaced."""

    worker: Worker | None = None
    holder: Line = field(default_factory=Line)


class Pool:
    def __init__(self, size: int, setup: Setup, stall: float, sandbox: str) -> None:
        self.size = size
        self.setup = setup
        self.ready: Ready | None = None  # What the latest worker said of itself.
        self._stall = stall
        self._sandbox = sandbox
        self._slots = [_Slot() for _ in range(size)]
        self._waiting = Line()
        self._counts = dict.fromkeys(("requests", "crashes", "timeouts", "restarts"), 0)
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

        def attempts(slot: _Slot) -> _T:
            found_dead, retries_left = 0, retries
            while True:
                try:
                    worker = affinity.worker = self._ready_worker(slot, check_wanted)
                    return task(Lease(worker, self.setup, timeout, self._stall, check_wanted))
                except FoundDead as death:
                    found_dead += 1
                    if found_dead == _MOST_DEAD_IN_A_ROW:
                        self._empty(slot)
                        raise WorkerStartError(f"workers die as they start; the last one {death}") from None
                except WorkerError as error:
                    raise_if_interruption(error)
                    self._count("timeouts" if isinstance(error, WorkerTimeoutError) else "crashes")
                    if not retries_left:
                        raise
                    found_dead, retries_left = 0, retries_left - 1

        self._count("requests")
        ticket, is_nested = Ticket(), turns.is_nested()
        turns.note_request(ticket)
        try:
            with ticket.validity:
                if is_nested:
                    slot = self._take_free_slot(ticket, affinity) or _Slot()
                else:
                    slot = self._wait_for_slot(ticket, affinity, check_wanted)
                try:
                    return attempts(slot)
                finally:
                    self._leave(slot)
        finally:
            self._tidy()

    def close_reader(self, reader: int, affinity: Affinity) -> None:
        """Have a reader's decoder freed, now or when its worker is idle. It never waits for anything."""
        if (worker := affinity.worker) and not self._is_closed and not lifecycle.is_exiting:
            worker.closed_readers.append(reader)
            self._tidy()

    @property
    def demand(self) -> int:
        """The requests that hold a worker or wait for one."""
        return len(self._waiting) + sum(slot.holder.first() is not None for slot in self._slots)

    def stats(self) -> Stats:
        processes = [worker.process for slot in self._slots if (worker := slot.worker)]
        return Stats(
            **self._counts,
            worker_pids=tuple(process.pid for process in processes if process.is_running()),
            sandbox=tuple(self.ready.layers) if self.ready else (),
        )

    def close(self) -> None:
        self._is_closed = True
        for slot in self._slots:
            if worker := slot.worker:
                worker.kill()  # Only a slot's holder closes it: descriptors must not vanish under a thread.
        self._tidy()

    def _wait_for_slot(self, ticket: Ticket, affinity: Affinity, check_wanted: Callable[[], None]) -> _Slot:
        self._waiting.join(ticket)
        while True:
            check_wanted()
            if self._waiting.first() is ticket and (slot := self._take_free_slot(ticket, affinity)):
                self._waiting.leave(ticket)
                self._wake_next()
                return slot
            ticket.sleep(STEP_SECONDS)

    def _take_free_slot(self, ticket: Ticket, affinity: Affinity) -> _Slot | None:
        def merit(slot: _Slot) -> tuple[bool, ...]:
            return (worker is affinity.worker, worker.is_ready) if (worker := slot.worker) else ()

        for slot in sorted(self._slots, key=merit, reverse=True):
            if slot.holder.take_if_free(ticket):
                return slot
        return None

    def _leave(self, slot: _Slot) -> None:
        if slot not in self._slots:  # It was made for one nested request.
            self._empty(slot)
        elif slot.worker and slot.worker.is_busy:
            with suppress(WorkerStartError):  # The next request will report it.
                self._replace(slot)

    def _tidy(self) -> None:
        """Do what had to wait for a slot to be free. For a slot that is held, its holder does it later."""
        for slot in self._slots:
            while (worker := slot.worker) and (self._is_closed or worker.has_notices_to_send):
                ticket = Ticket()
                with ticket.validity:
                    if not slot.holder.take_if_free(ticket):
                        break
                    if self._is_closed:
                        self._empty(slot)
                    else:
                        worker.send_notices()
        self._wake_next()

    def _wake_next(self) -> None:
        if ticket := self._waiting.first():
            ticket.wake()

    def _ready_worker(self, slot: _Slot, check_wanted: Callable[[], None]) -> Worker:
        if slot.worker:
            slot.worker.send_notices()
            if slot.worker.is_busy:
                self._replace(slot)
        check_wanted()
        worker = slot.worker or self._fill(slot)
        if not worker.is_ready:
            try:
                self._admit(wait_until_ready(worker, self.setup, check_wanted))
            except (SetupError, RuntimeWarning):  # A successor would fare no better. Warnings may be errors.
                self._empty(slot)
                raise
            worker.is_ready, worker.is_busy = True, False
        return worker

    def _admit(self, ready: Ready) -> None:
        """A worker has seen no input yet, so what it says of its sandbox is true."""
        if ready.device_problem:
            raise DeviceUnavailableError(ready.device_problem)
        lacking = "; ".join(reason for reason in ready.missing if reason.startswith(_ESSENTIAL_LAYERS))
        if lacking and self._sandbox == "required":
            raise SandboxUnavailableError(f"this system lacks part of the sandbox ({lacking})")
        with lifecycle.no_fork:
            is_first, self.ready = self.ready is None, ready
        if lacking and self._sandbox == "auto" and is_first:
            message = f"video is decoded without part of the sandbox ({lacking}); crashes are still contained"
            warnings.warn(message, RuntimeWarning, stacklevel=1)

    def _replace(self, slot: _Slot) -> None:
        """Start the successor at once, so that it is warm when the next request comes."""
        self._empty(slot)
        if not self._is_closed and not lifecycle.is_exiting:
            self._count("restarts")
            self._fill(slot)

    def _fill(self, slot: _Slot) -> Worker:
        worker = slot.worker = Worker()  # The slot owns it first, so that an interrupted start is cleaned up.
        try:
            worker.start(self.setup)
        except WorkerStartError:
            self._empty(slot)
            raise
        return worker

    def _empty(self, slot: _Slot) -> None:
        if worker := slot.worker:
            worker.close()
            slot.worker = None

    def _count(self, event: str) -> None:
        self._counts[event] += 1  # Neither another thread nor a signal handler can cut into this line.
