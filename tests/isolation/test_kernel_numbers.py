"""The sandbox's numbers against the kernel's headers (Debian: linux-libc-dev, linux-libc-dev-arm64-cross)."""

import shutil
import subprocess
from pathlib import Path

import pytest

from isolated_decode_worker.sandbox import bpf, kernel, landlock, seccomp
from isolated_decode_worker.wire import memory_file

_INCLUDES = {
    "x86_64": ["/usr/include/x86_64-linux-gnu", "/usr/include"],
    "aarch64": ["/usr/aarch64-linux-gnu/include"],
}
_HEADERS = ("asm/unistd", "asm/sockios", *(f"linux/{name}" for name in (
    "audit", "capability", "fcntl", "filter", "fs", "landlock", "memfd", "mman", "prctl", "sched", "seccomp"
)))  # fmt: skip
# Calls from this one on have the same number everywhere, and old headers lack the latest.
_FIRST_SHARED_CALL = 424
_NAMESPACES = "|".join(f"CLONE_NEW{name}" for name in ("NS", "CGROUP", "UTS", "IPC", "USER", "PID", "NET"))
_ADVICE = [f"MADV_{name}" for name in ("NORMAL", "DONTNEED", "FREE", "HUGEPAGE", "NOHUGEPAGE")]
_CONSTANTS = {
    "SECCOMP_SET_MODE_FILTER": bpf._SET_FILTER,
    "SECCOMP_FILTER_FLAG_TSYNC": bpf._FOR_ALL_THREADS,
    "SECCOMP_RET_KILL_PROCESS": bpf._KILL,
    "SECCOMP_RET_ERRNO": bpf._FAIL_WITH,
    "SECCOMP_RET_ALLOW": bpf.ALLOW[0][3],
    "BPF_LD|BPF_W|BPF_ABS": bpf._LOAD,
    "BPF_ALU|BPF_AND|BPF_K": bpf._AND,
    "BPF_JMP|BPF_JEQ|BPF_K": bpf._JUMP_IF_EQUAL,
    "BPF_JMP|BPF_JGT|BPF_K": bpf._JUMP_IF_ABOVE,
    "BPF_RET|BPF_K": bpf._RETURN,
    "__builtin_offsetof(struct seccomp_data, nr)": bpf._NUMBER_AT,
    "__builtin_offsetof(struct seccomp_data, arch)": bpf._ARCHITECTURE_AT,
    "__builtin_offsetof(struct seccomp_data, args)": bpf._ARGUMENTS_AT,
    "PR_SET_NO_NEW_PRIVS": kernel._PR_SET_NO_NEW_PRIVS,
    "_LINUX_CAPABILITY_VERSION_3": kernel._CAPABILITY_VERSION,
    "O_ACCMODE": seccomp._NEITHER_READ_NOR_WRITE,
    "_IOC_TYPEMASK << _IOC_TYPESHIFT": seccomp._IOCTL_FAMILY,
    **{
        f"_IOC_TYPE({name}) << _IOC_TYPESHIFT": family
        for name, family in zip(
            ["FS_IOC_SETFLAGS", "FS_IOC_FSSETXATTR", "FICLONE"], seccomp._FILE_SYSTEM_IOCTLS, strict=True
        )
    },
    "PR_SET_NAME": seccomp._PR_SET_NAME,
    "PROT_EXEC": seccomp._PROT_EXEC,
    "MAP_SHARED|MAP_GROWSDOWN|MAP_HUGETLB": seccomp._MAP_UNCOUNTED,
    "CLONE_THREAD": seccomp._CLONE_THREAD,
    _NAMESPACES: seccomp._CLONE_NEW_NAMESPACES,
    **dict(zip(_ADVICE, seccomp._HARMLESS_ADVICE, strict=True)),
    **dict(zip(["F_SETOWN", "F_SETOWN_EX"], seccomp._FCNTL_SET_OWNER, strict=True)),
    **dict(zip(["FIOSETOWN", "SIOCSPGRP"], seccomp._IOCTL_SET_OWNER, strict=True)),
    "__NR_landlock_create_ruleset": landlock._CREATE_RULESET,
    "__NR_landlock_add_rule": landlock._ADD_RULE,
    "__NR_landlock_restrict_self": landlock._RESTRICT_SELF,
    "LANDLOCK_CREATE_RULESET_VERSION": landlock._ASK_VERSION,
    "LANDLOCK_RULE_PATH_BENEATH": landlock._PATH_BENEATH,
    "LANDLOCK_ACCESS_FS_WRITE_FILE": landlock._WRITE,
    "LANDLOCK_ACCESS_FS_READ_FILE": landlock._READ,
    "LANDLOCK_ACCESS_FS_READ_DIR": landlock._LIST,
    "(LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1": landlock._FILE_RIGHTS[1],
    "MFD_CLOEXEC": memory_file._CLOSE_ON_EXEC,
    "MFD_ALLOW_SEALING": memory_file._ALLOW_SEALING,
    "F_ADD_SEALS": memory_file._ADD_SEALS,
    "F_SEAL_SEAL": memory_file._NO_MORE_SEALS,
    "F_SEAL_SHRINK": memory_file._NO_SHRINKING,
    "F_SEAL_GROW": memory_file._NO_GROWING,
    "F_SEAL_WRITE": memory_file._NO_WRITING,
    "sizeof(struct landlock_path_beneath_attr)": 12,
}
# Each is checked where the headers are new enough to have it.
_RECENT_CONSTANTS = {
    "LANDLOCK_ACCESS_FS_REFER": landlock._FILE_RIGHTS[2],
    "LANDLOCK_ACCESS_FS_TRUNCATE": landlock._TRUNCATE & landlock._FILE_RIGHTS[3],
    "LANDLOCK_ACCESS_FS_IOCTL_DEV": landlock._IOCTL & landlock._FILE_RIGHTS[5],
    "LANDLOCK_ACCESS_FS_RESOLVE_UNIX": landlock._FILE_RIGHTS[9],
    "LANDLOCK_ACCESS_NET_BIND_TCP|LANDLOCK_ACCESS_NET_CONNECT_TCP": landlock._NETWORK_RIGHTS[4],
    "LANDLOCK_ACCESS_NET_BIND_UDP|LANDLOCK_ACCESS_NET_CONNECT_SEND_UDP": landlock._NETWORK_RIGHTS[10],
    "LANDLOCK_SCOPE_SIGNAL|LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET": landlock._SCOPES[6],
}


@pytest.mark.parametrize("machine", _INCLUDES)
def test_the_numbers_are_the_kernels(machine):
    if not shutil.which("cc") or not Path(_INCLUDES[machine][0], "asm/unistd.h").exists():
        pytest.skip(f"it needs a C compiler and the kernel's headers for {machine}")
    column, architecture, seccomp_call = bpf._MACHINES[machine]
    certain = {**_CONSTANTS, f"AUDIT_ARCH_{machine.upper()}": architecture, "__NR_seccomp": seccomp_call}
    recent, lines = dict(_RECENT_CONSTANTS), [f"#include <{header}.h>" for header in _HEADERS]
    for name, numbers in (seccomp.NEEDED_TO_DECODE | seccomp.KEPT_FROM_GPU_WORKERS).items():
        if (number := numbers[column]) is None:
            lines += [f"#ifdef __NR_{name}", f"#error {name} exists", "#endif"]
        else:
            (certain if number < _FIRST_SHARED_CALL else recent)[f"__NR_{name}"] = number
    for expression, value in (certain | recent).items():
        check = f'_Static_assert(({expression}) == {value}, "{expression}");'
        lines += [f"#ifdef {expression.split('|')[0]}", check, "#endif"] if expression in recent else [check]
    command = [
        "cc",
        "-fsyntax-only",
        "-nostdinc",
        *(f"-I{folder}" for folder in _INCLUDES[machine]),
        "-xc",
        "-",
    ]
    result = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
