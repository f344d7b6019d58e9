"""The errors for a worker that has died, run out of time, refused a request, or never become ready."""

import os
import re
import signal
from collections.abc import Callable

from isolated_decode_worker.wire import messages
from isolated_decode_worker.wire.encoding import ProtocolError
from isolated_decode_worker.wire.messages import Request, Setup

from .. import errors
from ..common.interruptions import raise_if_interruption, suppress
from ..common.text import byte_count
from ..errors import Blame
from . import launch
from .deadline import Deadline, Expired
from .replies import ReplyChecker
from .worker import SETUP_ID, Gone, Worker

_SECONDS_TO_START = 60
_SECONDS_TO_PROVE_PYTHON = 5  # For a program with another name, which may be a server that never ends.
# The last words of C++, glibc and Python when they give up for lack of memory.
_FAILED_ALLOCATION = re.compile(r"std::bad_alloc|[Cc]annot allocate memory|^MemoryError", re.MULTILINE)
# Only these signals come from a process's own instructions. An exit code comes from an exception of ours.
_OWN_SIGNALS = [signal.Signals[f"SIG{name}"] for name in ("SEGV", "BUS", "ABRT", "ILL", "FPE", "TRAP", "SYS")]
_REFUSALS: dict[str, Callable[[str], errors.VideoError]] = {
    "source": errors.SourceError,
    "invalid": errors.InvalidVideoError,
    "archive": errors.an_archive,
    "no_audio": errors.NoAudioError,
    "unsupported": errors.UnsupportedVideoError,
    "damaged": errors.DamagedVideoError,
    "range": errors.FrameOutOfRangeError,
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
        if _has_reached_driver(worker, setup) and -(status or 0) in _OWN_SIGNALS:
            raise _broken_driver(setup, why) from None
        was_killed_early = (status or 0) < 0 and launch.is_named_python()
        if status != os.EX_CONFIG and (is_python or was_killed_early):
            raise FoundDead(why) from None
    except (Expired, ProtocolError) as error:
        raise_if_mistaken(error)
        why = f"was not ready within {seconds} s" if isinstance(error, Expired) else f"sent {error}"
        why = f"{why}\n{worker.last_words()}".strip()
        if _has_reached_driver(worker, setup):
            raise _broken_driver(setup, why) from None
    else:
        assert isinstance(ready, messages.Ready)
        return ready
    raise errors.WorkerStartError(f"a new worker {why}") if is_python else launch.no_python(f"It {why}")


def _has_reached_driver(worker: Worker, setup: Setup) -> bool:
    return setup.device is not None and worker.progress() > 0


def _broken_driver(setup: Setup, why: str) -> errors.DeviceUnavailableError:
    return errors.DeviceUnavailableError(f"while it tested CUDA device {setup.device}, a new worker {why}")


def _waiting(worker: Worker, seconds: float, check_wanted: Callable[[], None]) -> Callable[[], None]:
    deadline = Deadline(seconds, seconds, lambda: 0, worker.process.activity)

    def check() -> None:
        check_wanted()
        deadline.check()

    return check


def loss_of(worker: Worker, setup: Setup, *, was_accepted: bool) -> Exception:
    """Return the error for a worker whose channel has closed during a request."""
    status = worker.exit_status()
    stderr = worker.last_words()
    if _FAILED_ALLOCATION.search(stderr) and status not in (messages.DEVICE_FULL, messages.DEVICE_FAILED):
        status = messages.OUT_OF_MEMORY
    death = _death(status, setup)
    if not was_accepted:
        return FoundDead(f"{death}\n{stderr}".strip())
    if status == messages.OUT_OF_MEMORY:
        return errors.WorkerMemoryError(f"the worker {death}", stderr=stderr)
    if status == messages.DEVICE_FULL and setup.device is not None:
        return errors.DeviceUnavailableError(f"CUDA device {setup.device} is out of memory")
    by_signal = status is not None and status < 0
    crash = errors.WorkerCrashedError(
        f"the worker {death}",
        stderr=stderr,
        signal=_signal(-status) if status and by_signal else None,
        exit_code=None if by_signal else status,
    )
    return errors.blamed(crash, Blame.FILE if crash.signal in _OWN_SIGNALS else Blame.MACHINE)


def timeout_of(worker: Worker, expired: Expired, *, was_accepted: bool) -> errors.WorkerTimeoutError:
    if expired.was_held_up or not was_accepted:
        why, blame = "because the machine held it up", Blame.MACHINE
    elif expired.was_held_up is None:
        why, blame = "and whether the machine held it up is not known", Blame.MACHINE
    else:  # A worker that was advancing might have finished with more time.
        why, blame = "though nothing held it up", Blame.FILE if expired.is_stall else Blame.REQUEST
    error = errors.WorkerTimeoutError(f"the worker {expired}, {why}", stderr=worker.last_words())
    return errors.blamed(error, blame)


def refusal_of(failure: messages.Failure, request: Request) -> Exception:
    if failure.kind == "argument":
        return ValueError(failure.message)
    if failure.kind == "limit":
        excess = errors.LimitExceededError(failure.message, limit=failure.limit)
        return errors.advising(excess, f"raise Limits({failure.limit}=...) to read it")
    error = _REFUSALS[failure.kind](failure.message)
    if failure.blame:
        return errors.blamed(error, Blame(failure.blame))
    hold_to(request, error)
    return error


def hold_to(request: Request, error: errors.VideoError) -> None:
    """A failure in the audio, or in a stream that was chosen by number, says nothing of the main video."""
    video = getattr(request, "video", None)
    if isinstance(request, messages.ReadAudio) or (video and video.stream is not None):
        errors.narrow_blame(error)


def raise_if_mistaken(lie: Exception) -> None:
    """Let through a signal handler's ValueError, which `decode` has taken for a malformed message."""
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
