"""Ends the worker when its parent ends, however that happens.

The parent holds the only write end of a pipe, and the kernel sends SIGKILL when that closes. This reaches a
worker that is stuck in C, which a Python thread may not. PR_SET_PDEATHSIG would also fire when merely the
thread that started the worker exits.
"""

import contextlib
import fcntl
import os
import signal
import threading

_SECONDS_FOR_A_SIGNAL = 0.05  # Linux has sent it by the time that close returns.


def attach(pipe: int) -> None:
    if not hasattr(fcntl, "F_SETSIG") or not _closing_sends_a_signal():
        raise OSError("only a thread watches the parent, so a hung worker may outlive it")
    _signal_on_close(pipe, signal.SIGKILL)
    with contextlib.suppress(OSError):
        os.fchmod(pipe, 0)  # Or /proc would give the worker a write end too: Landlock does not judge pipes.


def watch_from_a_thread(pipe: int) -> None:
    threading.Thread(target=_exit_when_closed, args=(pipe,), daemon=True).start()


def _signal_on_close(pipe: int, number: int) -> None:
    fcntl.fcntl(pipe, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(pipe, fcntl.F_SETSIG, number)
    fcntl.fcntl(pipe, fcntl.F_SETFL, fcntl.fcntl(pipe, fcntl.F_GETFL) | os.O_ASYNC)


def _closing_sends_a_signal() -> bool:
    """Rehearse with another pipe, and a signal that is ignored by default."""
    read_end, write_end = os.pipe()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGURG])
    try:
        with open(write_end, "wb", buffering=0):
            _signal_on_close(read_end, signal.SIGURG)
        return signal.sigtimedwait([signal.SIGURG], _SECONDS_FOR_A_SIGNAL) is not None
    finally:
        os.close(read_end)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _exit_when_closed(pipe: int) -> None:
    os.read(pipe, 1)
    os._exit(1)
