"""Lends workers to requests in the order they came, and replaces each one that is lost."""

import contextlib
import functools
import warnings
from collections.abc import Callable
from concurrent.futures import CancelledError

from isolated_decode_worker.wire.messages import Ready, Setup

from ..common.interruptions import suppress
from ..errors import DeviceUnavailableError, SandboxUnavailableError, SetupError, WorkerStartError
from . import lifecycle, queue
from .deadline import STEP_SECONDS
from .deaths import wait_until_ready
from .lease import Lease, Terms
from .queue import ENDLESS, Line, Patience, Ticket, never
from .worker import Worker

_ESSENTIAL_LAYERS = ("seccomp", "memory")
_ESSENTIAL_ON_A_GPU = (*_ESSENTIAL_LAYERS, "landlock")  # There, seccomp lets a worker open files.
_LONG_SLEEP_SECONDS = 2


class Slot(Line):
    """A place for one worker. The first ticket in its line holds it, even while the worker is replaced."""

    worker: Worker | None = None


class Pool:
    def __init__(
        self,
        size: int,
        setup: Setup,
        terms: Terms,
        sandbox: str,
        size_for: Callable[[Ready], int] | None = None,
    ) -> None:
        """The pool may grow to `size_for` what its first worker says."""
        self.setup, self.terms, self._sandbox = setup, terms, sandbox
        self.ready: Ready | None = None  # What the latest worker said of itself.
        self._slots = [Slot() for _ in range(size)]
        self._size_for = size_for
        self._waiting = Line()
        self._is_closed = False

    def lease(
        self, ticket: Ticket, timeout: float, preferred: Slot | None = None, patience: Patience = ENDLESS
    ) -> Lease:
        """Wait for a slot, and lend it for a `with` block. The `preferred` one may have the video open."""
        if is_nested := queue.is_nested():
            slot = self._take_free_slot(ticket, preferred) or Slot()
        else:
            queue.note_request(ticket)
            slot = self.wait_for_slot(ticket, preferred, patience)
        self.terms.counts["requests"] += 1
        return Lease(self, ticket, slot, timeout, is_nested=is_nested)

    def start(self) -> None:
        """Start all workers side by side, and wait for them. A slot that is held has its worker already."""
        size = self.size
        with (ticket := Ticket()), contextlib.ExitStack() as stack:
            if not queue.is_nested():
                queue.note_request(ticket)
            free = (slot for slot in self._slots if slot.take_if_free(ticket))
            leases = [stack.enter_context(Lease(self, ticket, slot, timeout=1)) for slot in free]
            for lease in leases:
                if not lease.slot.worker:
                    self._fill(lease.slot)
            for lease in leases:
                lease.wait_for_worker()
        if self.size > size:
            self.start()

    def take_back(self, slot: Slot, ticket: Ticket, *, can_start: bool) -> None:
        try:
            is_temporary = slot not in self._slots  # A nested request got one, because none was free.
            if is_temporary or not can_start:
                self._empty(slot)
            # After an interruption, the ticket may have lapsed and another request may hold the slot.
            elif slot.worker and slot.worker.is_busy and slot.first() is ticket:
                with suppress(WorkerStartError):  # The next request will report it.
                    self._replace(slot)
        finally:
            slot.leave(ticket)
            self._tidy()

    def close_video(self, number: int, slot: Slot) -> None:
        """Tell a worker to let go of a video, now or when it is idle. This never waits for anything."""
        if (worker := slot.worker) and not self._is_closed and not lifecycle.is_exiting:
            worker.closed_videos.append(number)
            self._tidy()

    @property
    def size(self) -> int:
        return len(self._slots)

    @property
    def busy(self) -> int:
        return sum(slot.first() is not None for slot in self._slots)

    @property
    def queued(self) -> int:
        return self._waiting.length()

    def worker_pids(self) -> list[int]:
        processes = [worker.process for slot in self._slots if (worker := slot.worker)]
        return [process.pid for process in processes if process.is_running()]

    def close(self) -> None:
        self._is_closed = True
        for slot in self._slots:
            if worker := slot.worker:
                worker.kill()  # Only a slot's holder closes it: descriptors must not vanish under a thread.
        self._tidy()
        self._waiting.wake_all()

    def check_wanted(self, ticket: Ticket) -> None:
        if self._is_closed or lifecycle.is_exiting:
            raise ValueError("the client is closed")
        if ticket.is_cancelled():
            raise CancelledError

    def wait_for_slot(self, ticket: Ticket, preferred: Slot | None, patience: Patience = ENDLESS) -> Slot:
        if not self._waiting.length() and (slot := self._take_free_slot(ticket, preferred)):
            return slot
        self._waiting.join(ticket)
        try:
            patience.check_length(self.busy + self.queued - 1)
            while True:
                self.check_wanted(ticket)
                is_first = self._waiting.first() is ticket
                if is_first and (slot := self._take_free_slot(ticket, preferred)):
                    return slot
                # The others are woken in their turn. Hundreds that kept looking would cost more than reads.
                keeps_looking = is_first or ticket.is_cancelled is not never
                ticket.sleep(
                    min(STEP_SECONDS if keeps_looking else _LONG_SLEEP_SECONDS, patience.seconds_left())
                )
        finally:
            self._waiting.leave(ticket)
            self._wake_next()

    def _take_free_slot(self, ticket: Ticket, preferred: Slot | None) -> Slot | None:
        def merit(slot: Slot) -> tuple[bool, ...]:
            return (worker.is_ready, slot is preferred) if (worker := slot.worker) else ()

        for slot in sorted(self._slots, key=merit, reverse=True):
            if slot.take_if_free(ticket):
                return slot
        return None

    def _tidy(self) -> None:
        """Do what had to wait for a slot to be free. For a slot that is held, its holder does it later."""
        for slot in self._slots:
            while (worker := slot.worker) and (self._is_closed or worker.has_notices_to_send):
                with (ticket := Ticket()):
                    if not slot.take_if_free(ticket):
                        break
                    if self._is_closed:
                        self._empty(slot)
                    else:
                        worker.send_notices()
        self._wake_next()

    def _wake_next(self) -> None:
        if ticket := self._waiting.first():
            ticket.wake()

    def ready_worker(self, slot: Slot, ticket: Ticket) -> Worker:
        if slot.worker:
            slot.worker.send_notices()
            if slot.worker.is_busy:
                self._replace(slot)
        self.check_wanted(ticket)
        worker = slot.worker or self._fill(slot)
        if not worker.is_ready:
            try:
                self._admit(
                    wait_until_ready(worker, self.setup, functools.partial(self.check_wanted, ticket))
                )
            except (SetupError, RuntimeWarning):  # A successor would fare no better. Warnings may be errors.
                self._empty(slot)
                raise
            worker.is_ready, worker.is_busy = True, False
        return worker

    def _admit(self, ready: Ready) -> None:
        """A worker has seen no input yet, so what it says of its sandbox is true."""
        if ready.device_problem:
            raise DeviceUnavailableError(ready.device_problem)
        essential = _ESSENTIAL_LAYERS if self.setup.device is None else _ESSENTIAL_ON_A_GPU
        lacking = "; ".join(reason for reason in ready.missing if reason.startswith(essential))
        if lacking and self._sandbox == "required":
            raise SandboxUnavailableError(f"this system lacks part of the sandbox ({lacking})")
        with lifecycle.no_fork:
            is_first, self.ready = self.ready is None, ready
            if is_first and self._size_for:
                self._slots = self._slots + [Slot() for _ in range(self._size_for(ready) - self.size)]
        if lacking and self._sandbox == "auto" and is_first:
            message = f"video is decoded without part of the sandbox ({lacking}); crashes are still contained"
            warnings.warn(message, RuntimeWarning, stacklevel=1)

    def _replace(self, slot: Slot) -> None:
        """Start the successor at once, so that it is warm when the next request comes."""
        self._empty(slot)
        if not self._is_closed and not lifecycle.is_exiting:
            self.terms.counts["restarts"] += 1
            self._fill(slot)

    def _fill(self, slot: Slot) -> Worker:
        worker = slot.worker = Worker()  # The slot owns it first, so that an interrupted start is cleaned up.
        try:
            worker.start(self.setup)
        except WorkerStartError:
            self._empty(slot)
            raise
        return worker

    def _empty(self, slot: Slot) -> None:
        if worker := slot.worker:
            worker.close()
            slot.worker = None
