"""Nameless files in memory, for the arena and for sources that have no path."""

import contextlib
import fcntl
import os


def create(name: str) -> int:
    """Return the descriptor of an empty memfd, or of a deleted temporary file where there is no memfd."""
    if hasattr(os, "memfd_create"):
        with contextlib.suppress(OSError):
            return os.memfd_create(name, os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
    import tempfile  # Slow to import, and the worker never gets here.

    with tempfile.TemporaryFile(prefix=name) as file:
        return os.dup(file.fileno())


def seal(descriptor: int, *, writable: bool) -> None:
    """Fix a memfd's size for good. Shrinking a mapped file would give its reader SIGBUS."""
    if hasattr(fcntl, "F_ADD_SEALS"):
        seals = fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL
        with contextlib.suppress(OSError):  # A temporary file takes no seals.
            fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, seals if writable else seals | fcntl.F_SEAL_WRITE)
