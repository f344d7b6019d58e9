"""One request's use of a worker: its messages, its deadline, and its retries on a fresh worker."""

import collections
import contextlib
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from isolated_decode_worker.wire import messages
from isolated_decode_worker.wire.encoding import ProtocolError
from isolated_decode_worker.wire.messages import Reply, Request, Rows

from .. import errors
from ..common.interruptions import raise_if_interruption
from ..errors import Blame
from .deadline import Deadline, Expired
from .deaths import FoundDead, loss_of, raise_if_mistaken, timeout_of
from .queue import Ticket
from .replies import ReplyChecker
from .worker import Gone, Worker

if TYPE_CHECKING:
    from .pool import Pool, Slot

# It gets a view of the arena, as (items, rows, bytes), and must copy what it wants before it returns.
Sink = Callable[[Rows, NDArray[np.uint8]], None]

_MOST_DEAD_IN_A_ROW = 5
_FETCHING_TO_BLAME = 0.05  # If the network took this share of the time, a timeout says nothing of the video.
_REFUSALS: dict[str, Callable[[str], errors.VideoError]] = {
    "source": errors.SourceError,
    "invalid": errors.InvalidVideoError,
    "archive": errors.an_archive,
    "no_audio": errors.NoAudioError,
    "unsupported": errors.UnsupportedVideoError,
    "damaged": errors.DamagedVideoError,
    "range": errors.FrameOutOfRangeError,
}


class Terms(NamedTuple):
    """What all the leases of one client share."""

    stall: float
    retries: int
    counts: collections.Counter[str]  # Neither another thread nor a signal handler can cut into an increment.


class Lease:
    """A worker keeps only caches, so a message that a lost one did not answer can be put to the next."""

    def __init__(
        self, pool: "Pool", ticket: Ticket, slot: "Slot", timeout: float, *, is_nested: bool = False
    ) -> None:
        self.slot, self._is_nested = slot, is_nested
        self._pool, self._ticket, self._setup, self._timeout = pool, ticket, pool.setup, timeout
        self._stall, self._retries, self._counts = pool.terms
        self._worker: Worker | None = None
        self._found_dead = 0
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
                _hold_to(request, error)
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
            raise _error_for(reply, request)
        return reply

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
            self._deadline.count(self._fetching + self._working)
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
        try:
            worker.send(request_id, request, [descriptor], self._check)
            while True:
                message = checker.check(worker.receive(checker.longest_message, self._check))
                if sink and isinstance(message, (messages.FramesRead, messages.Chunk)):
                    for rows in message.rows:
                        sink(rows, worker.view(rows))
                if isinstance(message, Reply):
                    worker.is_busy = False
                    return message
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


def _error_for(failure: messages.Failure, request: Request) -> Exception:
    if failure.kind == "argument":
        return ValueError(failure.message)
    if failure.kind == "limit":
        excess = errors.LimitExceededError(failure.message, limit=failure.limit)
        return errors.advising(excess, f"raise Limits({failure.limit}=...) to read it")
    error = _REFUSALS[failure.kind](failure.message)
    if failure.blame:
        return errors.blamed(error, Blame(failure.blame))
    _hold_to(request, error)
    return error


def _hold_to(request: Request, error: errors.VideoError) -> None:
    """A failure in the audio, or in a stream that was chosen by number, says nothing of the main video."""
    video = getattr(request, "video", None)
    if isinstance(request, messages.ReadAudio) or (video and video.stream is not None):
        errors.narrow_blame(error)
