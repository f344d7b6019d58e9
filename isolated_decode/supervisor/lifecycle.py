"""What happens to workers when this process forks or exits."""

import atexit
import os
import sys
import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .worker import Worker

# Held while a worker's descriptors are made or closed, so that a fork never copies ones it cannot find.
# It is the supervisor's only lock, so a finaliser that runs under it cannot take two in the wrong order.
no_fork = threading.RLock()
is_exiting = False

_children: set["Worker"] = set()
_exit_hook: object = None


def register(child: "Worker") -> None:
    global _exit_hook
    _children.add(child)
    # multiprocessing's children, DataLoader workers among them, skip atexit but run these.
    util = sys.modules.get("multiprocessing.util")
    if util and not (isinstance(_exit_hook, util.Finalize) and _exit_hook.still_active()):
        _exit_hook = util.Finalize(None, _kill_all, exitpriority=0)


def unregister(child: "Worker") -> None:
    _children.discard(child)


def _kill_all() -> None:
    """The lifeline would end them too, but someone has to reap them, and a container's init may not."""
    global is_exiting
    is_exiting = True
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
