"""State that a dataset shares with its copies in DataLoader workers, however those are started."""

import contextlib
import fcntl
import functools
import hashlib
import io
import multiprocessing.context
import multiprocessing.reduction
import os
import threading
import weakref
from collections.abc import Iterator
from typing import Any

from ..common.descriptors import open_memory
from ..common.interruptions import suppress

_CHUNK_BYTES = 8 << 20
_DIGEST_BYTES = 16
_thread_locks: dict[int, threading.Lock] = {}


class SharedFile:
    """A nameless file. A child process gets this very file, and any other pickle gets a copy."""

    def __init__(self, content: bytes | bytearray = b"", descriptor: int | None = None) -> None:
        if descriptor is None:
            with open_memory("isolated-decode-dataset") as memory:
                descriptor = os.dup(memory.fileno())
        self._descriptor = descriptor
        os.set_inheritable(self._descriptor, False)
        weakref.finalize(self, os.close, self._descriptor).atexit = False
        self.append(content)

    def __len__(self) -> int:
        return os.fstat(self._descriptor).st_size

    def __getitem__(self, span: slice) -> bytes:
        starts = range(span.start, span.stop, _CHUNK_BYTES)
        return b"".join(os.pread(self._descriptor, min(_CHUNK_BYTES, span.stop - at), at) for at in starts)

    def append(self, content: bytes | bytearray) -> None:
        rest = memoryview(content)
        while rest:
            rest = rest[os.pwrite(self._descriptor, rest, len(self)) :]

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        # Not flock, whose lock belongs to the open file, which all these processes share.
        with thread_lock():
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.lockf(self._descriptor, fcntl.LOCK_UN)

    def __reduce__(self) -> tuple[Any, ...]:
        if multiprocessing.context.get_spawning_popen() is None:
            return SharedFile, (self[0 : len(self)],)
        return _inherit, (multiprocessing.reduction.DupFd(self._descriptor),)


class SharedSet:
    """Which strings have been seen, by any of the processes."""

    def __init__(self) -> None:
        self._salt = os.urandom(_DIGEST_BYTES)
        self._digests = _digests_of_all_sets()

    def add_if_new(self, text: str) -> bool:
        digest = hashlib.blake2b(ascii(text).encode(), digest_size=_DIGEST_BYTES, salt=self._salt).digest()
        return self._digests.add_if_new(digest)


class _Digests:
    def __init__(self) -> None:
        self._file = SharedFile()
        self._digests: set[bytes] = set()

    def add_if_new(self, digest: bytes) -> bool:
        with self._file.locked():
            added = self._file[len(self._digests) * _DIGEST_BYTES : len(self._file)]
            self._digests.update(added[at : at + _DIGEST_BYTES] for at in range(0, len(added), _DIGEST_BYTES))
            if is_new := digest not in self._digests:
                self._file.append(digest)
        return is_new


@functools.cache
def _digests_of_all_sets() -> _Digests:
    """A run may mix thousands of datasets, and a fork server passes on at most 256 descriptors."""
    return _Digests()


def thread_lock() -> threading.Lock:
    """Return this process's own lock: one that was held during a fork would stay held in the child."""
    return _thread_locks.setdefault(os.getpid(), threading.Lock())


@contextlib.contextmanager
def appending(path: str) -> Iterator[io.BufferedRandom]:
    """Open a file to which other threads, processes and machines append too."""
    with thread_lock(), open(path, "a+b") as file:
        # Appending is not atomic on NFS. Some cluster file systems have no locks, but there it is.
        with suppress(OSError):
            fcntl.lockf(file, fcntl.LOCK_EX)
        yield file


def _inherit(handle: Any) -> SharedFile:
    return SharedFile(descriptor=handle.detach())
