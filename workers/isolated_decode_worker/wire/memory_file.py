"""Nameless files in memory, for the arena and for sources that have no path.

conda's Python is built for an old glibc, and lacks `os.memfd_create` and these numbers whatever the kernel.
"""

import ctypes
import errno
import fcntl
import os
import sys

_CLOSE_ON_EXEC, _ALLOW_SEALING = 1, 2
_ADD_SEALS, _NO_MORE_SEALS, _NO_SHRINKING, _NO_GROWING, _NO_WRITING = 1033, 1, 2, 4, 8

_libc = ctypes.CDLL(None, use_errno=True)
_memfd_create = getattr(_libc, "memfd_create", None) if sys.platform == "linux" else None


def create(name: str) -> int:
    """Return the descriptor of an empty memfd, or of a deleted temporary file where there is no memfd."""
    if _memfd_create:
        descriptor: int = _memfd_create(name.encode(), _CLOSE_ON_EXEC | _ALLOW_SEALING)
        if descriptor >= 0:
            return descriptor
        if (number := ctypes.get_errno()) in (errno.EMFILE, errno.ENFILE):  # tempfile would hide the cause.
            raise OSError(number, os.strerror(number))
    import tempfile  # Slow to import, and the worker never gets here.

    with tempfile.TemporaryFile(prefix=name) as file:
        return os.dup(file.fileno())


def seal(descriptor: int, *, writable: bool) -> None:
    """Fix a memfd's size for good. Shrinking a mapped file would give its reader SIGBUS."""
    if sys.platform == "linux":
        seals = _NO_SHRINKING | _NO_GROWING | _NO_MORE_SEALS
        try:
            fcntl.fcntl(descriptor, _ADD_SEALS, seals if writable else seals | _NO_WRITING)
        except OSError as error:  # A temporary file takes no seals.
            if error.errno is None:  # It is a signal handler's TimeoutError.
                raise
