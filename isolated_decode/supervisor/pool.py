"""Lends workers to requests in the order they came, and replaces each one that is lost.

A `Pool` has a `Slot` for each worker, and a `Lease` is one request's use of a slot: its messages, its
deadline and its retries. A worker counts as busy from the moment a message goes out until the whole reply has
been checked. Whatever ends a request sooner leaves it busy, and a busy worker is replaced when its slot comes
back. So no request can meet another's half-read reply.
"""

import collections
import contextlib
import functools
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from isolated_decode_worker.wire import messages
from isolated_decode_worker.wire.encoding import ProtocolError
from isolated_decode_worker.wire.messages import Ready, Reply, Request, Rows, Setup

from .. import errors
from ..common.interruptions import raise_if_interruption, suppress
from ..errors import Blame
from . import queue
from .deadline import STEP_SECONDS, Deadline, Expired
from .deaths import FoundDead, hold_to, loss_of, raise_if_mistaken, refusal_of, timeout_of, wait_until_ready
from .process import is_exiting, no_fork
from .queue import ENDLESS, Line, Ticket, WaitLimit, never
from .replies import ReplyChecker
from .worker import Gone, Worker

# It gets a view of the arena, as (items, rows, bytes), and must copy what it wants before it returns.
Sink = Callable[[Rows, NDArray[np.uint8]], None]

_ESSENTIAL_LAYERS = ("seccomp", "memory")
_NEEDED_ON_A_GPU = ("landlock",)  # There, seccomp lets a worker open files.
_LONG_SLEEP_SECONDS = 2
_MOST_DEAD_IN_A_ROW = 5
_FETCHING_TO_BLAME = 0.05  # If the network took this share of the time, a timeout says nothing of the video.


class Terms(NamedTuple):
    """What all the leases of one client share."""

    stall: float
    retries: int
    counts: collections.Counter[str]  # Neither another thread nor a signal handler can cut into an increment.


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
        self, ticket: Ticket, timeout: float, preferred: Slot | None = None, wait_limit: WaitLimit = ENDLESS
    ) -> "Lease":
        """Wait for a slot, and lend it for a `with` block. The `preferred` one may have the video open."""
        if is_nested := queue.is_nested():
            slot = self._take_free_slot(ticket, preferred) or Slot()
        else:
            queue.note_request(ticket)
            slot = self.wait_for_slot(ticket, preferred, wait_limit)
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
                with suppress(errors.WorkerStartError):  # The next request will report it.
                    self._replace(slot)
        finally:
            slot.leave(ticket)
            self._tidy()

    def close_video(self, number: int, slot: Slot) -> None:
        """Tell a worker to let go of a video, now or when it is idle. This never waits for anything."""
        if (worker := slot.worker) and not self._is_closed and not is_exiting():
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
        if self._is_closed or is_exiting():
            raise ValueError("the client is closed")
        if ticket.is_cancelled():
            raise CancelledError

    def wait_for_slot(self, ticket: Ticket, preferred: Slot | None, wait_limit: WaitLimit = ENDLESS) -> Slot:
        if not self._waiting.length() and (slot := self._take_free_slot(ticket, preferred)):
            return slot
        self._waiting.join(ticket)
        try:
            wait_limit.check_length(self.busy + self.queued - 1)
            while True:
                self.check_wanted(ticket)
                is_first = self._waiting.first() is ticket
                if is_first and (slot := self._take_free_slot(ticket, preferred)):
                    return slot
                # The others are woken in their turn. Hundreds that kept looking would cost more than reads.
                keeps_looking = is_first or ticket.is_cancelled is not never
                ticket.sleep(
                    min(STEP_SECONDS if keeps_looking else _LONG_SLEEP_SECONDS, wait_limit.seconds_left())
                )
        finally:
            self._waiting.leave(ticket)
            self._wake_next()

    def _take_free_slot(self, ticket: Ticket, preferred: Slot | None) -> Slot | None:
        latest = preferred.worker if preferred and preferred in self._slots else None
        if preferred and latest and latest.is_ready and preferred.take_if_free(ticket):
            return preferred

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
            except (
                errors.SetupError,
                RuntimeWarning,
            ):  # A successor would fare no better. Warnings may be errors.
                self._empty(slot)
                raise
            worker.is_ready, worker.is_busy = True, False
        return worker

    def _admit(self, ready: Ready) -> None:
        """A worker has seen no input yet, so what it says of its sandbox is true."""
        if ready.device_problem:
            raise errors.DeviceUnavailableError(ready.device_problem)
        for reason in () if self.setup.device is None else ready.missing:
            if reason.startswith(_NEEDED_ON_A_GPU):
                raise errors.SandboxUnavailableError(
                    f"nothing would keep a GPU worker from your files on this system ({reason}); decode on "
                    'the CPU, or pass Client(sandbox="off") if you trust the videos'
                )
        lacking = "; ".join(reason for reason in ready.missing if reason.startswith(_ESSENTIAL_LAYERS))
        if lacking and self._sandbox == "required":
            raise errors.SandboxUnavailableError(f"this system lacks part of the sandbox ({lacking})")
        with no_fork:
            is_first, self.ready = self.ready is None, ready
            if is_first and self._size_for:
                self._slots = self._slots + [Slot() for _ in range(self._size_for(ready) - self.size)]
        if lacking and self._sandbox == "auto" and is_first:
            message = f"video is decoded without part of the sandbox ({lacking}); crashes are still contained"
            warnings.warn(message, RuntimeWarning, stacklevel=1)

    def _replace(self, slot: Slot) -> None:
        """Start the successor at once, so that it is warm when the next request comes."""
        self._empty(slot)
        if not self._is_closed and not is_exiting():
            self.terms.counts["restarts"] += 1
            self._fill(slot)

    def _fill(self, slot: Slot) -> Worker:
        worker = slot.worker = Worker()  # The slot owns it first, so that an interrupted start is cleaned up.
        try:
            worker.start(self.setup)
        except errors.WorkerStartError:
            self._empty(slot)
            raise
        return worker

    def _empty(self, slot: Slot) -> None:
        if worker := slot.worker:
            worker.close()
            slot.worker = None


class Lease:
    """A worker keeps only caches, so a message that a lost one did not answer can be put to the next."""

    def __init__(
        self, pool: Pool, ticket: Ticket, slot: Slot, timeout: float, *, is_nested: bool = False
    ) -> None:
        self.slot, self._is_nested = slot, is_nested
        self._pool, self._ticket, self._setup, self._timeout = pool, ticket, pool.setup, timeout
        self._stall, self._retries, self._counts = pool.terms
        self._worker: Worker | None = None
        self._found_dead = 0
        self._reading: bytes | None = None  # The frames of a `FirstRead` that the worker has gone on to.
        self._fetching = self._working = 0.0  # Seconds of `timeout` that went before the worker's deadline.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._pool.take_back(
            self.slot, self._ticket, can_start=not isinstance(error, errors.WorkerStartError)
        )

    def ask(
        self,
        request: Request,
        descriptor: int,
        sink: Sink | None = None,
        before_retry: Callable[[], None] | None = None,
    ) -> Reply:
        """Return the checked reply, or raise the error that it stands for."""
        while True:
            try:
                reply = self._ask_once(self.wait_for_worker(), request, descriptor, sink)
                break
            except FoundDead as death:
                self._give_up_on(death)
            except errors.WorkerError as error:
                raise_if_interruption(error)
                hold_to(request, error)
                if self._setup.device is not None:  # A driver crashes and hangs as a decoder does.
                    errors.blamed(error, Blame.MACHINE)
                    errors.explaining(error, "the GPU or its driver may be at fault")
                self._counts["timeouts" if isinstance(error, errors.WorkerTimeoutError) else "crashes"] += 1
                if not self._retries:
                    raise
                self._worker, self._found_dead, self._retries = None, 0, self._retries - 1
                self._fetching = self._working = 0.0
            if before_retry:
                before_retry()
        if isinstance(reply, messages.Failure):
            raise refusal_of(reply, request)
        return reply

    @property
    def is_reading(self) -> bool:
        """Whether the worker has gone on to a read. The next request must be that one."""
        return self._reading is not None

    def noted_frames(self) -> list[int]:
        """After a worker was lost in a `FirstRead`, return the frames that it had chosen."""
        return self._worker.arena.noted_frames(self._worker.last_request_id) if self._worker else []

    def count_fetching(self, seconds: float) -> None:
        self._fetching += seconds

    @contextlib.contextmanager
    def stepping_aside(self) -> Iterator[float]:
        """Let others use the worker while this request waits for a network. Gives the seconds left."""
        self._worker, self._working = None, self._deadline.seconds - self._fetching
        if not self._is_nested:  # A nested request could not wait for a slot afterwards.
            self._pool.take_back(self.slot, self._ticket, can_start=True)
        started = time.monotonic()
        yield self._timeout - self._deadline.seconds
        self.count_fetching(time.monotonic() - started)
        if not self._is_nested:
            self.slot = self._pool.wait_for_slot(self._ticket, self.slot)

    def wait_for_worker(self) -> Worker:
        """The deadline starts when a worker is ready, and again with each successor."""
        while self._worker is None:
            try:
                self._worker = worker = self._pool.ready_worker(self.slot, self._ticket)
            except FoundDead as death:
                self._give_up_on(death)
                continue
            self._deadline = Deadline(self._timeout, self._stall, worker.progress, worker.process.activity)
            if spent := self._fetching + self._working:
                self._deadline.count(spent)
            self._first_request_id = worker.last_request_id + 1
            worker.forget_stderr()
        return self._worker

    def _give_up_on(self, death: FoundDead) -> None:
        self._worker, self._found_dead = None, self._found_dead + 1
        if self._found_dead == _MOST_DEAD_IN_A_ROW:
            raise errors.WorkerStartError(f"workers die as they start; the last one {death}") from None

    def _ask_once(
        self,
        worker: Worker,
        request: Request,
        descriptor: int,
        sink: Sink | None,
    ) -> Reply:
        """Whatever cuts this short leaves the worker busy, and so costs it its life."""
        worker.is_busy = True
        request_id = worker.last_request_id = worker.last_request_id + 1
        checker = ReplyChecker(request_id, request, self._setup)
        reading, self._reading = self._reading, None
        self._deadline.start_waiting()
        try:
            if reading is None:
                worker.send(request_id, request, [descriptor], self._check)
            else:
                checker.check_foreseen(reading)
            while True:
                message = checker.check(worker.receive(checker.longest_message, self._check))
                if sink and isinstance(message, (messages.FramesRead, messages.Chunk)):
                    for rows in message.rows:
                        sink(rows, worker.view(rows))
                if isinstance(message, Reply):
                    self._reading = message.reading if isinstance(message, messages.Described) else None
                    worker.is_busy = self._reading is not None
                    return message
                self._deadline.start_waiting()
                worker.send(request_id, messages.Released(), (), self._check)
        except Gone:
            self._pool.check_wanted(self._ticket)
            raise loss_of(worker, self._setup, was_accepted=self._was_accepted(worker)) from None
        except Expired as expired:
            if not expired.is_stall and self._fetching > _FETCHING_TO_BLAME * self._timeout:
                raise errors.SourceError(errors.too_slow(self._timeout)) from None
            raise timeout_of(worker, expired, was_accepted=self._was_accepted(worker)) from None
        except ProtocolError as lie:
            raise_if_mistaken(lie)
            cause = f"the worker broke the protocol, and was killed: it sent {lie}"
            crash = errors.WorkerCrashedError(cause, stderr=worker.last_words())
            raise errors.blamed(crash, Blame.FILE) from None

    def _check(self) -> None:
        self._pool.check_wanted(self._ticket)
        self._deadline.check()

    def _was_accepted(self, worker: Worker) -> bool:
        return worker.arena.accepted >= self._first_request_id
