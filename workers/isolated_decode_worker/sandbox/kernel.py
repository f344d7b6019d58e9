"""The Linux calls that Python has no wrapper for."""

import ctypes
import os
import sys

_PR_SET_NO_NEW_PRIVS = 38

libc = ctypes.CDLL(None, use_errno=True)


def require_linux() -> None:
    if sys.platform != "linux":
        raise OSError("it needs Linux")


def syscall(number: int, *arguments: int) -> int:
    return _call("syscall", number, *arguments)


def prctl(option: int, second: int, third: int = 0) -> None:
    _call("prctl", option, second, third, 0, 0)


def forgo_new_privileges() -> None:
    """An unprivileged process must promise this before it may use seccomp or Landlock."""
    prctl(_PR_SET_NO_NEW_PRIVS, 1)


def _call(name: str, *arguments: int) -> int:
    require_linux()
    result: int = getattr(libc, name)(*map(ctypes.c_long, arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
