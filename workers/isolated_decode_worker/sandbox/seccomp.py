"""The system calls that a worker may make.

Any other fails with EPERM. Killing instead would end honest decodes: glibc tries optional calls.
"""

import os
import socket

from .bpf import ALLOW, DENY, PRETEND_ABSENT, Code, Numbers, forbid, install, require, require_null

_ALWAYS_JUDGED: Numbers = {"close": (3, 57), "clone": (56, 220), "clone3": (435, 435), "tgkill": (234, 131)}

NEEDED_TO_DECODE: Numbers = _ALWAYS_JUDGED | {
    "read": (0, 63), "write": (1, 64), "poll": (7, None), "mmap": (9, 222), "mprotect": (10, 226),
    "munmap": (11, 215), "brk": (12, 214), "rt_sigaction": (13, 134), "rt_sigprocmask": (14, 135),
    "rt_sigreturn": (15, 139), "pread64": (17, 67), "writev": (20, 66), "sched_yield": (24, 124),
    "mremap": (25, 216), "madvise": (28, 233), "nanosleep": (35, 101), "getpid": (39, 172),
    "sendto": (44, 206), "recvfrom": (45, 207), "recvmsg": (47, 212), "exit": (60, 93),
    "gettimeofday": (96, 169), "sigaltstack": (131, 132), "prctl": (157, 167), "gettid": (186, 178),
    "futex": (202, 98), "sched_getaffinity": (204, 123), "restart_syscall": (219, 128),
    "clock_gettime": (228, 113), "clock_nanosleep": (230, 115), "exit_group": (231, 94), "ppoll": (271, 73),
    "set_robust_list": (273, 99), "getrandom": (318, 278), "rseq": (334, 293),
}  # fmt: skip

# NVIDIA does not say what its driver calls, so a GPU worker gets a list of what it may not.
KEPT_FROM_GPU_WORKERS: Numbers = _ALWAYS_JUDGED | {
    # Other programs and processes
    "fork": (57, None), "vfork": (58, None), "execve": (59, 221), "execveat": (322, 281), "kill": (62, 129),
    "tkill": (200, 130), "rt_sigqueueinfo": (129, 138), "rt_tgsigqueueinfo": (297, 240), "ptrace": (101, 117),
    "process_vm_readv": (310, 270), "process_vm_writev": (311, 271), "pidfd_open": (434, 434),
    "pidfd_send_signal": (424, 424), "pidfd_getfd": (438, 438), "setpriority": (141, 140),
    "prlimit64": (302, 261), "setrlimit": (160, 164), "ioprio_set": (251, 30), "kcmp": (312, 272),
    "migrate_pages": (256, 238), "process_madvise": (440, 440),
    # Their memory, queues and semaphores
    "shmget": (29, 194), "shmat": (30, 196), "shmctl": (31, 195), "msgget": (68, 186), "msgsnd": (69, 189),
    "msgrcv": (70, 188), "msgctl": (71, 187), "semget": (64, 190), "semop": (65, 193), "semctl": (66, 191),
    "semtimedop": (220, 192), "mq_open": (240, 180), "mq_unlink": (241, 181),
    # The network. A filter cannot see sendmsg's address, or the descriptors that it copies.
    "socket": (41, 198), "socketpair": (53, 199), "connect": (42, 203), "sendto": (44, 206),
    "sendmsg": (46, 211), "sendmmsg": (307, 269), "io_uring_setup": (425, 425),
    # What Landlock leaves open of files
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452),
    "chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54),
    "truncate": (76, 45), "open": (2, None), "openat": (257, 56), "openat2": (437, 437),
    "utime": (132, None), "utimes": (235, None), "futimesat": (261, None), "utimensat": (280, 88),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7), "removexattr": (197, 14),
    "lremovexattr": (198, 15), "fremovexattr": (199, 16), "open_by_handle_at": (304, 265),
    # The lifeline
    "dup": (32, 23), "dup2": (33, None), "dup3": (292, 24), "close_range": (436, 436), "fcntl": (72, 25),
    "ioctl": (16, 29),
    # The kernel
    "mount": (165, 40), "umount2": (166, 39), "unshare": (272, 97), "setns": (308, 268), "bpf": (321, 280),
    "perf_event_open": (298, 241), "userfaultfd": (323, 282), "keyctl": (250, 219), "add_key": (248, 217),
    "request_key": (249, 218), "init_module": (175, 105), "finit_module": (313, 273), "reboot": (169, 142),
    "delete_module": (176, 106), "kexec_load": (246, 104), "kexec_file_load": (320, 294),
    "open_tree": (428, 428), "move_mount": (429, 429), "fsopen": (430, 430), "fsconfig": (431, 431),
    "fsmount": (432, 432), "fspick": (433, 433), "mount_setattr": (442, 442), "pivot_root": (155, 41),
    "syslog": (103, 116),
}  # fmt: skip

_PR_SET_NAME, _PROT_EXEC = 15, 0x4
# Shared, stack-like and huge-page mappings all escape RLIMIT_DATA.
_MAP_UNCOUNTED = 0x1 | 0x100 | 0x40000
_CLONE_THREAD, _CLONE_NEW_NAMESPACES = 0x10000, 0x7E020000
_HARMLESS_ADVICE = (0, 4, 8, 14, 15)  # NORMAL, DONTNEED, FREE, HUGEPAGE, NOHUGEPAGE
# Each of these would let a descriptor signal another process.
_FCNTL_SET_OWNER, _IOCTL_SET_OWNER = (8, 15), (0x8901, 0x8902)
# File systems take these families of ioctl on a read-only descriptor, and change a file's attributes.
_IOCTL_FAMILY, _FILE_SYSTEM_IOCTLS = 0xFF00, (0x6600, 0x5800, 0x9400)
# Landlock asks for no right to open in this mode, and before Linux 6.2 for none to truncate.
_NEITHER_READ_NOR_WRITE = 3


def allow_only_decoding(lifeline_fd: int) -> None:
    rules = {
        "write": require(0, 1, 2) + ALLOW,
        "writev": require(0, 1, 2) + ALLOW,
        "mmap": require(2, 0, mask=_PROT_EXEC) + require(3, 0, mask=_MAP_UNCOUNTED) + ALLOW,
        "mprotect": require(2, 0, mask=_PROT_EXEC) + ALLOW,
        "madvise": require(2, *_HARMLESS_ADVICE) + ALLOW,
        "prctl": require(0, _PR_SET_NAME) + ALLOW,
    }
    install(NEEDED_TO_DECODE, rules | _common_rules(lifeline_fd), listed=ALLOW, unlisted=DENY)


def deny_what_no_driver_needs(lifeline_fd: int) -> None:
    # A datagram socket needs no connect to reach an address.
    local_stream = require(0, socket.AF_UNIX) + require(1, socket.SOCK_STREAM, socket.SOCK_SEQPACKET, mask=15)
    rules = {
        "socket": local_stream + ALLOW,
        "socketpair": local_stream + ALLOW,
        "sendto": require_null(4) + ALLOW,
        "open": _flags_that_landlock_judges(1) + ALLOW,
        "openat": _flags_that_landlock_judges(2) + ALLOW,
        "openat2": PRETEND_ABSENT,
        "dup": forbid(0, lifeline_fd) + ALLOW,
        "fcntl": forbid(0, lifeline_fd) + forbid(1, *_FCNTL_SET_OWNER) + ALLOW,
        "ioctl": forbid(0, lifeline_fd)
        + forbid(1, *_IOCTL_SET_OWNER)
        + forbid(1, *_FILE_SYSTEM_IOCTLS, mask=_IOCTL_FAMILY)
        + ALLOW,
        "prlimit64": require(0, 0) + require_null(2) + ALLOW,  # Only to read its own limits.
    }
    install(KEPT_FROM_GPU_WORKERS, rules | _common_rules(lifeline_fd), listed=DENY, unlisted=ALLOW)


def _flags_that_landlock_judges(argument: int) -> Code:
    without_mode = forbid(argument, _NEITHER_READ_NOR_WRITE, mask=os.O_ACCMODE)
    return without_mode + forbid(argument, os.O_RDONLY | os.O_TRUNC, mask=os.O_ACCMODE | os.O_TRUNC)


def _common_rules(lifeline_fd: int) -> dict[str, Code]:
    return {
        "close": forbid(0, lifeline_fd) + ALLOW,
        "clone": require(0, _CLONE_THREAD, mask=_CLONE_THREAD | _CLONE_NEW_NAMESPACES) + ALLOW,
        # A filter cannot see clone3's flags. This makes glibc fall back to clone.
        "clone3": PRETEND_ABSENT,
        # abort() needs this to end in SIGABRT.
        "tgkill": require(0, os.getpid()) + ALLOW,
    }
