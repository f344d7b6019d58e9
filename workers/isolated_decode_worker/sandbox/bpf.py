"""Just enough of an assembler for seccomp filters. libseccomp's binding would need a system library."""

import ctypes
import errno
import os
import struct

from . import kernel

Code = list[tuple[int, int, int, int]]
# name: (x86-64, aarch64)
Numbers = dict[str, tuple[int, int | None]]

# machine: (its column of Numbers, AUDIT_ARCH, the number of seccomp itself)
_MACHINES = {"x86_64": (0, 0xC000003E, 317), "aarch64": (1, 0xC00000B7, 277)}
_SET_FILTER, _FOR_ALL_THREADS = 1, 1
_LOAD, _AND, _JUMP_IF_EQUAL, _JUMP_IF_ABOVE, _RETURN = 0x20, 0x54, 0x15, 0x25, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_KILL, _FAIL_WITH = 0x80000000, 0x00050000
# Later calls are unknown to the lists here, and x32's numbers are above it too.
_LAST_KNOWN_CALL = 462

ALLOW: Code = [(_RETURN, 0, 0, 0x7FFF0000)]
DENY: Code = [(_RETURN, 0, 0, _FAIL_WITH | errno.EPERM)]
PRETEND_ABSENT: Code = [(_RETURN, 0, 0, _FAIL_WITH | errno.ENOSYS)]


def require(argument: int, *values: int, mask: int = 0xFFFFFFFF) -> Code:
    """Deny the call unless this argument, masked, is one of the values."""
    jumps = [(_JUMP_IF_EQUAL, len(values) - place, 0, value) for place, value in enumerate(values)]
    return [*_load(argument), (_AND, 0, 0, mask), *jumps, *DENY]


def forbid(argument: int, *values: int, mask: int = 0xFFFFFFFF) -> Code:
    """Deny the call if this argument, masked, is one of the values."""
    denials = [step for value in values for step in [(_JUMP_IF_EQUAL, 0, 1, value), *DENY]]
    return [*_load(argument), (_AND, 0, 0, mask), *denials]


def require_null(argument: int) -> Code:
    """Deny the call unless both halves of this pointer are zero."""
    return [*require(argument, 0), *_load(argument, half=1), (_JUMP_IF_EQUAL, 1, 0, 0), *DENY]


def _load(argument: int, half: int = 0) -> Code:
    # Of flags and descriptors, the kernel takes nothing that is checked here from the high half.
    return [(_LOAD, 0, 0, _ARGUMENTS_AT + 8 * argument + 4 * half)]


def install(numbers: Numbers, rules: dict[str, Code], listed: Code, unlisted: Code) -> None:
    """Judge each call by its rule, or else by whether it is among the numbers."""
    kernel.require_linux()
    machine = os.uname().machine
    if machine not in _MACHINES or struct.calcsize("P") != 8:
        raise OSError(f"there is no filter for this {machine} Python")
    column, architecture, seccomp = _MACHINES[machine]
    code: Code = [
        (_LOAD, 0, 0, _ARCHITECTURE_AT),
        (_JUMP_IF_EQUAL, 1, 0, architecture),
        (_RETURN, 0, 0, _KILL),
    ]
    code += [(_LOAD, 0, 0, _NUMBER_AT), (_JUMP_IF_ABOVE, 0, 1, _LAST_KNOWN_CALL), *PRETEND_ABSENT]
    for name, columns in numbers.items():
        if (number := columns[column]) is not None:
            rule = rules.get(name, listed)
            code += [(_JUMP_IF_EQUAL, 0, len(rule), number), *rule]
    code += unlisted
    instructions = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in code))
    program = ctypes.create_string_buffer(struct.pack("HP", len(code), ctypes.addressof(instructions)))
    kernel.forgo_new_privileges()
    if kernel.syscall(seccomp, _SET_FILTER, _FOR_ALL_THREADS, ctypes.addressof(program)):
        raise OSError("a thread could not take the filter")
