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


def attach(pipe: int) -> None:
    if not hasattr(fcntl, "F_SETSIG"):
        threading.Thread(target=_exit_when_closed, args=(pipe,), daemon=True).start()
        raise OSError("only a thread watches the parent, so a hung worker may outlive it")
    fcntl.fcntl(pipe, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(pipe, fcntl.F_SETFL, fcntl.fcntl(pipe, fcntl.F_GETFL) | os.O_ASYNC)
    with contextlib.suppress(OSError):
        os.fchmod(pipe, 0)  # Or /proc would give the worker a write end too: Landlock does not judge pipes.


def _exit_when_closed(pipe: int) -> None:
    os.read(pipe, 1)
    os._exit(1)
