"""How a client's copies in child processes, such as DataLoader workers, tell it what they have done.

A child may be gone by the time that anyone asks, so it cannot be asked. Instead, a process that starts
children makes one file in memory, its ledger, which they and their own children inherit. Each copy of a
client takes a slot in it, and writes its totals there after every request. Copies of one client are a family,
and have its name. The default client is made anew in a spawned child, so it counts towards whichever was
the default when that child was started.
"""

import array
import fcntl
import multiprocessing.context
import multiprocessing.process
import multiprocessing.reduction
import os
import threading
from collections.abc import Iterable
from typing import Any, NamedTuple

from ..common.interruptions import Descriptor, open_memory, suppress

_NAME_BYTES = 32
_SLOT_BYTES = 256  # Two names, and up to 24 numbers.


class _Ledger(NamedTuple):
    descriptor: int
    inode: int
    default_family: str

    def is_open(self) -> bool:
        """A daemon closes all that it inherits, and the number may since have gone to another file."""
        with suppress(OSError):
            return os.fstat(self.descriptor).st_ino == self.inode
        return False


class _Process:
    """This process's own ledger, and those of its ancestors."""

    def __init__(self) -> None:
        self.default_family = ""
        self._own: list[tuple[Descriptor, int]] = []
        self.inherited: list[_Ledger] = []
        self.lock = threading.RLock()

    def for_child(self) -> list[_Ledger]:
        """It runs before every fork of the program's, so it waits for no lock."""
        if not self._own:
            with suppress(OSError):  # Stats are no reason to refuse a child.
                file = open_memory("isolated-decode-stats")
                self._own.append((file, os.fstat(file.fileno()).st_ino))
        return self.inherited + self.own

    @property
    def own(self) -> list[_Ledger]:
        """None before the first child. If two threads have made one at once, the first counts."""
        return [_Ledger(file.fileno(), inode, self.default_family) for file, inode in self._own[:1]]

    def after_fork(self) -> None:
        self.lock = threading.RLock()
        self.inherited += self.own
        _kept_open.extend(self._own)
        self._own = []

    def __reduce__(self) -> tuple[Any, ...]:
        if multiprocessing.context.get_spawning_popen() is None:  # It is a copy, and for no child.
            return dict, ()
        ledgers = filter(_Ledger.is_open, self.for_child())
        return _inherit, (
            [(multiprocessing.reduction.DupFd(each.descriptor), *each[1:]) for each in ledgers],
        )


def _inherit(handles: list[tuple[Any, int, str]]) -> _Process:
    _process.inherited = [_Ledger(handle.detach(), inode, family) for handle, inode, family in handles]
    for ledger in _process.inherited:
        os.set_inheritable(ledger.descriptor, False)
    return _process


_process = _Process()
_kept_open: list[object] = []
os.register_at_fork(before=_process.for_child, after_in_child=_process.after_fork)
# multiprocessing pickles this dict for every child that it does not fork, whatever that child is to run.
vars(multiprocessing.process.current_process()).get("_config", {})["isolated_decode"] = _process


def set_default_family(family: str) -> None:
    _process.default_family = family


class Slots:
    """The places of one client of this process in its ancestors' ledgers."""

    def __init__(self, family: str) -> None:
        self._family = family
        self._offsets: dict[int, int] = {}

    def has_ancestors(self) -> bool:
        return bool(_process.inherited)

    def write(self, totals: Iterable[float]) -> None:
        """`totals` is gone through under a lock, so that the latest write has the latest numbers."""
        with _process.lock:
            numbers = array.array("d", totals).tobytes()
            for ledger in _process.inherited:
                stands_for = (
                    ledger.default_family if self._family == _process.default_family else self._family
                )
                names = b"".join(name.encode().ljust(_NAME_BYTES) for name in (self._family, stands_for))
                with suppress(OSError):
                    if ledger.is_open():
                        os.pwrite(ledger.descriptor, names + numbers, self._offset_in(ledger.descriptor))

    def _offset_in(self, descriptor: int) -> int:
        if descriptor not in self._offsets:
            fcntl.lockf(descriptor, fcntl.LOCK_EX)
            try:
                os.ftruncate(descriptor, (offset := os.fstat(descriptor).st_size) + _SLOT_BYTES)
            finally:
                fcntl.lockf(descriptor, fcntl.LOCK_UN)
            self._offsets[descriptor] = offset
        return self._offsets[descriptor]

    def of_children(self) -> list["array.array[float]"]:
        """Return the totals of each copy of the client in this process's descendants."""
        if not (ledgers := list(filter(_Ledger.is_open, _process.own))):
            return []
        descriptor, name = ledgers[0].descriptor, self._family.encode().ljust(_NAME_BYTES)
        content = os.pread(descriptor, os.fstat(descriptor).st_size, 0)
        slots = (content[at : at + _SLOT_BYTES] for at in range(0, len(content), _SLOT_BYTES))
        own = (slot for slot in slots if name in (slot[:_NAME_BYTES], slot[_NAME_BYTES : 2 * _NAME_BYTES]))
        return [array.array("d", slot[2 * _NAME_BYTES :]) for slot in own]
