"""A child process, and what happens to workers when this process forks or exits.

It is started with `posix_spawn`. DataLoader workers may not use `multiprocessing`, and `subprocess.Popen`
would lose the child, or keep a lock for ever, when Ctrl-C strikes it. A fork server would start workers
faster, but would have to relay their exit statuses.
"""

import atexit
import concurrent.futures.thread  # noqa: F401  Imported while a fork waits, it would run half of its own hook.
import functools
import os
import re
import signal
import sys
import threading
import time
from typing import NamedTuple, Protocol

from ..common.interruptions import raise_if_interruption, suppress
from ..common.machine import read_text
from ..extras import importing

# Where in the kernel a thread sleeps by its own choice, and not on a disk or in a frozen cgroup.
_OWN_SLEEP = re.compile(r"futex|nanosleep|poll|select|pause|sigsuspend|unix_stream|pipe|^0?$")

# Held while a worker's descriptors are made or closed, so that a fork never copies ones it cannot find.
# It is the supervisor's only lock, so a finaliser that runs under it cannot take two in the wrong order.
no_fork = threading.RLock()


class _Child(Protocol):
    def end_at_exit(self) -> None: ...
    def disown(self) -> None: ...


_children: set[_Child] = set()
_exit_hook: object = None
_is_exiting = False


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
        with no_fork:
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
        with no_fork, suppress(ProcessLookupError):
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


def is_exiting() -> bool:
    return _is_exiting


def register(child: _Child) -> None:
    global _exit_hook
    _children.add(child)
    # multiprocessing's children, DataLoader workers among them, skip atexit but run these.
    util = sys.modules.get("multiprocessing.util")
    if util and not (isinstance(_exit_hook, util.Finalize) and _exit_hook.still_active()):
        _exit_hook = util.Finalize(None, _kill_all, exitpriority=0)


def unregister(child: _Child) -> None:
    _children.discard(child)


def _kill_all() -> None:
    """The lifeline would end them too, but someone has to reap them, and a container's init may not."""
    global _is_exiting
    _is_exiting = True
    with no_fork:
        children = list(_children)
    for child in children:
        child.end_at_exit()


def _after_fork_in_child() -> None:
    global _exit_hook
    _exit_hook = None
    for child in list(_children):
        child.disown()
    _children.clear()
    no_fork.release()


atexit.register(_kill_all)
os.register_at_fork(
    before=no_fork.acquire, after_in_parent=no_fork.release, after_in_child=_after_fork_in_child
)
# The later hook runs first. A finaliser may need `no_fork` in the middle of the import that this waits for.
os.register_at_fork(
    before=importing.acquire, after_in_parent=importing.release, after_in_child=importing.release
)
