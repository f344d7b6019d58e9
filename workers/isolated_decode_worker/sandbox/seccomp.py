"""An allow-list of system calls, assembled here because libseccomp's binding needs a system library.

Anything else fails with EPERM. Killing instead would end honest decodes: glibc tries optional calls.
"""

import ctypes
import errno
import os
import struct

from . import kernel

# name: (x86-64, aarch64)
_NUMBERS: dict[str, tuple[int, int | None]] = {
    "read": (0, 63), "write": (1, 64), "close": (3, 57), "poll": (7, None), "mmap": (9, 222),
    "mprotect": (10, 226), "munmap": (11, 215), "brk": (12, 214), "rt_sigaction": (13, 134),
    "rt_sigprocmask": (14, 135), "rt_sigreturn": (15, 139), "pread64": (17, 67), "writev": (20, 66),
    "sched_yield": (24, 124), "mremap": (25, 216), "madvise": (28, 233), "nanosleep": (35, 101),
    "getpid": (39, 172), "sendto": (44, 206), "recvfrom": (45, 207), "recvmsg": (47, 212),
    "clone": (56, 220), "exit": (60, 93), "gettimeofday": (96, 169), "sigaltstack": (131, 132),
    "prctl": (157, 167), "gettid": (186, 178), "futex": (202, 98), "sched_getaffinity": (204, 123),
    "restart_syscall": (219, 128), "clock_gettime": (228, 113), "clock_nanosleep": (230, 115),
    "exit_group": (231, 94), "tgkill": (234, 131), "ppoll": (271, 73), "set_robust_list": (273, 99),
    "getrandom": (318, 278), "rseq": (334, 293), "clone3": (435, 435),
}  # fmt: skip
# machine: (its column above, AUDIT_ARCH)
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}

_PR_SET_NAME, _PR_SET_SECCOMP, _MODE_FILTER = 15, 22, 2
_LOAD, _AND, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_ALLOW, _KILL, _FAIL_WITH = 0x7FFF0000, 0x80000000, 0x00050000
_DENY = _FAIL_WITH | errno.EPERM

_PROT_EXEC = 0x4
# Shared, stack-like and huge-page mappings all escape RLIMIT_DATA.
_MAP_UNCOUNTED = 0x1 | 0x100 | 0x40000
_CLONE_THREAD, _CLONE_NEW_NAMESPACES = 0x10000, 0x7E020000
_HARMLESS_ADVICE = (0, 4, 8, 14, 15)  # NORMAL, DONTNEED, FREE, HUGEPAGE, NOHUGEPAGE

_Code = list[tuple[int, int, int, int]]


def install(lifeline_fd: int) -> None:
    kernel.require_linux()
    machine = os.uname().machine
    if machine not in _MACHINES or struct.calcsize("P") != 8:
        raise OSError(f"there is no filter for this {machine} Python")
    code = _program(machine, lifeline_fd)
    instructions = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in code))
    program = ctypes.create_string_buffer(struct.pack("HP", len(code), ctypes.addressof(instructions)))
    kernel.forgo_new_privileges()
    kernel.prctl(_PR_SET_SECCOMP, _MODE_FILTER, ctypes.addressof(program))


def _program(machine: str, lifeline_fd: int) -> _Code:
    allow = _verdict(_ALLOW)
    conditional = {
        "write": _require(0, 1, 2) + allow,
        "writev": _require(0, 1, 2) + allow,
        "close": _forbid(0, lifeline_fd) + allow,
        "mmap": _require(2, 0, mask=_PROT_EXEC) + _require(3, 0, mask=_MAP_UNCOUNTED) + allow,
        "mprotect": _require(2, 0, mask=_PROT_EXEC) + allow,
        "madvise": _require(2, *_HARMLESS_ADVICE) + allow,
        "clone": _require(0, _CLONE_THREAD, mask=_CLONE_THREAD | _CLONE_NEW_NAMESPACES) + allow,
        # A filter cannot see clone3's flags. ENOSYS makes glibc fall back to clone.
        "clone3": _verdict(_FAIL_WITH | errno.ENOSYS),
        # abort() needs this to end in SIGABRT.
        "tgkill": _require(0, os.getpid()) + allow,
        "prctl": _require(0, _PR_SET_NAME) + allow,
    }
    column, architecture = _MACHINES[machine]
    code: _Code = [(_LOAD, 0, 0, _ARCHITECTURE_AT), (_JUMP_IF_EQUAL, 1, 0, architecture), *_verdict(_KILL)]
    code.append((_LOAD, 0, 0, _NUMBER_AT))
    for name, numbers in _NUMBERS.items():
        if (number := numbers[column]) is not None:
            rule = conditional.get(name, allow)
            code += [(_JUMP_IF_EQUAL, 0, len(rule), number), *rule]
    return code + _verdict(_DENY)


def _verdict(action: int) -> _Code:
    return [(_RETURN, 0, 0, action)]


def _require(argument: int, *values: int, mask: int = 0xFFFFFFFF) -> _Code:
    """Deny the call unless this argument, masked, is one of the values."""
    jumps = [(_JUMP_IF_EQUAL, len(values) - place, 0, value) for place, value in enumerate(values)]
    return [*_load(argument), (_AND, 0, 0, mask), *jumps, *_verdict(_DENY)]


def _forbid(argument: int, value: int) -> _Code:
    return [*_load(argument), (_JUMP_IF_EQUAL, 0, 1, value), *_verdict(_DENY)]


def _load(argument: int) -> _Code:
    # The low half is enough: the kernel takes nothing that is checked here from the high half.
    return [(_LOAD, 0, 0, _ARGUMENTS_AT + 8 * argument)]
