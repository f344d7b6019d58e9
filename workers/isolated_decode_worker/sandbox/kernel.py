"""The Linux calls that Python has no wrapper for."""

import ctypes
import os
import sys
from collections.abc import Callable

_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION = 0x20080522

libc = ctypes.CDLL(None, use_errno=True)


def require_linux() -> None:
    if sys.platform != "linux":
        raise OSError("it needs Linux")


def require_denial(attempt: Callable[[], object]) -> None:
    """Test a layer by doing something harmless that it forbids."""
    try:
        attempt()
    except PermissionError:
        return
    raise OSError("this kernel accepts the rules but does not apply them")


def syscall(number: int, *arguments: int) -> int:
    return _call("syscall", number, *arguments)


def forgo_new_privileges() -> None:
    """An unprivileged process must promise this before it may use seccomp or Landlock."""
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)


def drop_capabilities() -> None:
    """For this thread and those that it starts. Root's would read other processes' /proc past Landlock."""
    header, no_capabilities = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION), (ctypes.c_uint32 * 6)()
    _call("capset", ctypes.addressof(header), ctypes.addressof(no_capabilities))


def _call(name: str, *arguments: int) -> int:
    require_linux()
    result: int = getattr(libc, name)(*map(ctypes.c_long, arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
