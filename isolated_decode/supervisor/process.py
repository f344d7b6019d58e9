"""A child process. `subprocess.Popen` loses the child, or keeps a lock for ever, when Ctrl-C strikes it."""

import functools
import os
import re
import signal
import time
from typing import NamedTuple

from ..common.interruptions import raise_if_interruption, suppress
from ..common.machine import read_text
from . import lifecycle

# Where in the kernel a thread sleeps by its own choice, and not on a disk or in a frozen cgroup.
_OWN_SLEEP = re.compile(r"futex|nanosleep|poll|select|pause|sigsuspend|unix_stream|pipe|^0?$")


class Activity(NamedTuple):
    cpu_seconds: float
    is_asleep: bool  # Every thread waits by its own choice.


class Process:
    def __init__(self) -> None:
        self._pids: list[int] = []
        self._has_ended = False
        self.status: int | None = None  # The exit code, or minus the signal; None where it is not known.

    def start(self, command: list[str], environment: dict[str, str], streams: tuple[int, int, int]) -> None:
        spawn = functools.partial(
            os.posix_spawnp,
            file_actions=[(os.POSIX_SPAWN_DUP2, ours, theirs) for theirs, ours in enumerate(streams)],
            setsigmask=[signal.SIGINT],  # Until the worker has left the terminal's session.
        )
        # No Python code, and so no signal handler, runs between the start and the storing of the pid.
        self._pids.extend(map(spawn, command[:1], [command], [environment]))

    @property
    def pid(self) -> int:
        return self._pids[0]

    def is_running(self) -> bool:
        with lifecycle.no_fork:
            if self._pids and not self._has_ended:
                try:
                    self._has_ended, self.status = _poll(self.pid)
                except ChildProcessError as error:  # SIGCHLD is ignored, or someone else has reaped it.
                    raise_if_interruption(error)
                    self._has_ended = True
            return bool(self._pids) and not self._has_ended

    def wait(self, seconds: float) -> None:
        end, pause = time.monotonic() + seconds, 0.0005
        while self.is_running() and time.monotonic() < end:
            time.sleep(pause := min(2 * pause, 0.02))

    def kill(self) -> None:
        with lifecycle.no_fork, suppress(ProcessLookupError):
            if self.is_running():
                os.kill(self.pid, signal.SIGKILL)

    def disown(self) -> None:
        self._has_ended = True

    def activity(self) -> Activity | None:
        """Without /proc, nothing is known."""
        folder = f"/proc/{self.pid}"
        with suppress(OSError):
            ticks = sum(map(int, _status(folder)[11:13]))
            threads = (f"{folder}/task/{thread}" for thread in os.listdir(f"{folder}/task"))
            return Activity(ticks / os.sysconf("SC_CLK_TCK"), all(map(_is_asleep, threads)))
        return None


def _poll(pid: int) -> tuple[bool, int | None]:
    ended, status = os.waitpid(pid, os.WNOHANG)
    return (True, os.waitstatus_to_exitcode(status)) if ended else (False, None)


def _is_asleep(thread: str) -> bool:
    return _status(thread)[:1] == ["S"] and _OWN_SLEEP.search(read_text(f"{thread}/wchan")) is not None


def _status(folder: str) -> list[str]:
    """Return the fields of `stat` that follow the name."""
    return read_text(f"{folder}/stat").rpartition(")")[2].split()
