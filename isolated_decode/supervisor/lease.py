"""The use of one worker under one deadline, and the errors for each way in which that can end badly."""

import os
import re
import signal
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from isolated_decode_worker.wire import messages
from isolated_decode_worker.wire.encoding import ProtocolError
from isolated_decode_worker.wire.messages import Message, Request, Rows, Setup

from .. import errors
from ..common import blame
from ..common.interruptions import raise_if_interruption, suppress
from ..common.text import byte_count
from . import launch
from .deadline import Deadline, Expired
from .replies import ReplyChecker
from .worker import SETUP_ID, Gone, Worker

# It gets a view of the arena, as (items, rows, bytes), and must copy what it wants before it returns.
RowsSink = Callable[[Rows, NDArray[np.uint8]], None]

_SECONDS_TO_START = 60
_SECONDS_TO_PROVE_PYTHON = 5  # For a program with another name, which may be a server that never ends.
# The last words of C++, glibc and Python when they give up for lack of memory.
_FAILED_ALLOCATION = re.compile(r"std::bad_alloc|[Cc]annot allocate memory|^MemoryError", re.MULTILINE)
_REFUSALS: dict[str, Callable[[str], Exception]] = {
    "source": errors.SourceError,
    "invalid": errors.InvalidVideoError,
    "no_audio": errors.NoAudioError,
    "unsupported": errors.UnsupportedVideoError,
    "damaged": errors.DamagedVideoError,
    "argument": ValueError,
}


class FoundDead(Exception):
    """The worker died before it took up the request, so the input is not to blame."""


def wait_until_ready(worker: Worker, setup: Setup, check_wanted: Callable[[], None]) -> messages.Ready:
    """The worker stays busy, since its greeting is used up, until the caller has admitted it."""
    checker = ReplyChecker(SETUP_ID, setup, setup)
    seconds = _SECONDS_TO_START if launch.is_named_python() else _SECONDS_TO_PROVE_PYTHON
    is_python = False
    worker.is_busy = True
    try:
        if worker.read(1, _waiting(worker, seconds, check_wanted)) != launch.GREETING:
            raise ProtocolError("no greeting")
        is_python, seconds = True, _SECONDS_TO_START
        ready = checker.check(
            worker.receive(checker.longest_message, _waiting(worker, seconds, check_wanted))
        )
    except Gone:
        check_wanted()
        status = worker.exit_status()
        why = f"{_death(status, setup)}\n{worker.last_words()}".strip()
        was_killed_early = (status or 0) < 0 and launch.is_named_python()
        if status != os.EX_CONFIG and (is_python or was_killed_early):
            raise FoundDead(why) from None
    except (Expired, ProtocolError) as error:
        _raise_if_mistaken(error)
        why = f"was not ready within {seconds} s" if isinstance(error, Expired) else f"sent {error}"
        why = f"{why}\n{worker.last_words()}".strip()
    else:
        assert isinstance(ready, messages.Ready)
        return ready
    raise errors.WorkerStartError(f"a new worker {why}") if is_python else launch.no_python(f"It {why}")


def _waiting(worker: Worker, seconds: float, check_wanted: Callable[[], None]) -> Callable[[], None]:
    deadline = Deadline(seconds, seconds, lambda: 0, worker.process.activity)

    def check() -> None:
        check_wanted()
        deadline.check()

    return check


class Lease:
    def __init__(
        self, worker: Worker, setup: Setup, timeout: float, stall: float, check_wanted: Callable[[], None]
    ) -> None:
        self._worker = worker
        self._setup = setup
        self._check_wanted = check_wanted
        self._deadline = Deadline(timeout, stall, lambda: worker.arena.progress, worker.process.activity)
        self._first_request_id = worker.last_request_id + 1
        worker.forget_stderr()

    def ask(self, request: Request, descriptors: Sequence[int] = (), sink: RowsSink | None = None) -> Message:
        """Return the checked reply. An exchange that is cut short leaves the worker busy, and so doomed."""
        worker = self._worker
        worker.is_busy = True
        try:
            reply = self._exchange(request, descriptors, sink)
        except Gone:
            self._check_wanted()
            raise self._loss() from None
        except Expired as expired:
            why = blame.HELD_UP if expired.was_held_up or not self._was_accepted() else blame.NOT_HELD_UP
            message = f"the worker {expired}, {why}"
            raise errors.WorkerTimeoutError(message, stderr=worker.last_words()) from None
        except ProtocolError as lie:
            _raise_if_mistaken(lie)
            message = f"the worker broke the protocol, and was killed: it sent {lie}"
            raise errors.WorkerCrashedError(message, stderr=worker.last_words()) from None
        worker.is_busy = False
        if not isinstance(reply, messages.Failure):
            return reply
        if reply.kind == "limit":
            raise errors.LimitExceededError(reply.message, limit=reply.limit)
        raise _REFUSALS[reply.kind](reply.message)

    def _exchange(self, request: Request, descriptors: Sequence[int], sink: RowsSink | None) -> Message:
        worker = self._worker
        request_id = worker.last_request_id = worker.last_request_id + 1
        checker = ReplyChecker(request_id, request, self._setup)
        worker.send(request_id, request, descriptors, self._check)
        while True:
            reply = checker.check(worker.receive(checker.longest_message, self._check))
            if not isinstance(reply, messages.Chunk):
                return reply
            assert sink is not None
            for rows in reply.rows:
                sink(rows, self._view(rows))
            worker.send(request_id, messages.Released(), (), self._check)

    def _view(self, rows: Rows) -> NDArray[np.uint8]:
        # By way of frombuffer, which keeps the mapping from being closed under the view.
        arena = np.frombuffer(self._worker.arena.memory, np.uint8)
        shape, strides = (rows.items, rows.count, rows.row_bytes), (rows.count * rows.stride, rows.stride, 1)
        return np.ndarray(shape, np.uint8, arena, rows.offset, strides)

    def _check(self) -> None:
        self._check_wanted()
        self._deadline.check()

    def _was_accepted(self) -> bool:
        return self._worker.arena.accepted >= self._first_request_id

    def _loss(self) -> Exception:
        status = self._worker.exit_status()
        stderr = self._worker.last_words()
        if _FAILED_ALLOCATION.search(stderr) and status not in (messages.DEVICE_FULL, messages.DEVICE_FAILED):
            status = messages.OUT_OF_MEMORY
        death = _death(status, self._setup)
        if not self._was_accepted():
            return FoundDead(f"{death}\n{stderr}".strip())
        if status == messages.OUT_OF_MEMORY:
            return errors.WorkerMemoryError(f"the worker {death}", stderr=stderr)
        if status == messages.DEVICE_FULL and self._setup.device is not None:
            return errors.DeviceUnavailableError(f"CUDA device {self._setup.device} is out of memory")
        by_signal = status is not None and status < 0
        return errors.WorkerCrashedError(
            f"the worker {death}",
            stderr=stderr,
            signal=_signal(-status) if status and by_signal else None,
            exit_code=None if by_signal else status,
        )


def _raise_if_mistaken(lie: Exception) -> None:
    """The decoding of a message takes any ValueError for a lie, even that of a signal handler."""
    if lie.__suppress_context__ and lie.__context__:
        raise_if_interruption(lie.__context__)


def _death(status: int | None, setup: Setup) -> str:
    if status is None:
        return "died or hung up, with no exit status to tell why"
    if status == messages.OUT_OF_MEMORY:
        limit = f" (its limit is {byte_count(setup.memory)}; see Limits(memory=...))" if setup.memory else ""
        return f"ran out of memory{limit}"
    if status == messages.DEVICE_FAILED:
        return "was retired after a CUDA error"
    if status >= 0:
        return f"exited with code {status}"
    hint = ", perhaps because the machine ran out of memory" if -status == signal.SIGKILL else ""
    return f"was killed by {getattr(_signal(-status), 'name', f'signal {-status}')}{hint}"


def _signal(number: int) -> int:
    with suppress(ValueError):
        return signal.Signals(number)
    return number
