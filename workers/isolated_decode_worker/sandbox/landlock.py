"""Landlock takes away the file system, TCP and UDP. Descriptors that the parent sends still work."""

import contextlib
import ctypes
import glob
import os
import stat
import struct

from . import kernel

# These numbers are the same on every architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _PATH_BENEATH = 1, 1
# What Landlock can take away, by the version that added it.
_FILE_RIGHTS = {1: (1 << 13) - 1, 2: 1 << 13, 3: 1 << 14, 5: 1 << 15, 9: 1 << 16}
_NETWORK_RIGHTS = {4: 0b0011, 10: 0b1100}  # TCP, then UDP.
_SCOPES = {6: 0b11}  # Abstract sockets and signals.
_WRITE, _READ, _LIST, _TRUNCATE, _IOCTL = 1 << 1, 1 << 2, 1 << 3, 1 << 14, 1 << 15
_DRIVER_LIBRARIES = ("lib[nc][vu]*", "libdxcore")
# Under WSL2, libcuda is a shim that loads the Windows driver's libraries from here.
_WSL_FOLDER = "/usr/lib/wsl"


def restrict(grants: dict[str, int]) -> None:
    """Leave this thread, and those that it starts, only these rights beneath these paths."""
    version = kernel.syscall(_CREATE_RULESET, 0, 0, _ASK_VERSION)
    file_rights, network_rights, scopes = (
        sum(rights for since, rights in added.items() if since <= version)
        for added in (_FILE_RIGHTS, _NETWORK_RIGHTS, _SCOPES)
    )
    handled = (ctypes.c_uint64 * 3)(file_rights, network_rights, scopes)
    ruleset = kernel.syscall(_CREATE_RULESET, ctypes.addressof(handled), ctypes.sizeof(handled), 0)
    try:
        for path, rights in grants.items():
            with contextlib.suppress(FileNotFoundError, PermissionError):
                _grant(ruleset, path, rights & file_rights)
        kernel.forgo_new_privileges()
        kernel.syscall(_RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)


def _grant(ruleset: int, path: str, rights: int) -> None:
    # Left open: /proc makes new inodes for entries that nobody holds, and a rule is tied to an inode.
    descriptor = os.open(path, os.O_PATH)
    if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
        rights &= ~_LIST
    rule = ctypes.create_string_buffer(struct.pack("=Qi", rights, descriptor))
    kernel.syscall(_ADD_RULE, ruleset, _PATH_BENEATH, ctypes.addressof(rule), 0)


def driver_grants() -> dict[str, int]:
    """Return what NVIDIA's driver opens, also long after start-up. Its libraries must be loaded."""
    with open("/proc/self/maps") as maps:
        libraries = {line.split(maxsplit=5)[-1].strip() for line in maps if "/libcuda.so" in line}
    folders = {os.path.dirname(library) for library in libraries}
    patterns = [f"{glob.escape(folder)}/{name}.so*" for folder in folders for name in _DRIVER_LIBRARIES]
    siblings = [path for pattern in patterns for path in glob.glob(pattern)]
    readable = ["/proc", "/sys", "/etc/ld.so.cache", "/dev/urandom", _WSL_FOLDER, *siblings]
    devices = [*glob.glob("/dev/nvidia*"), "/dev/dxg", "/dev/null"]
    return {
        **dict.fromkeys(readable, _READ | _LIST),
        **dict.fromkeys(devices, _READ | _LIST | _WRITE | _IOCTL),
        "/proc/self/task": _WRITE | _TRUNCATE,  # It names its threads.
    }
