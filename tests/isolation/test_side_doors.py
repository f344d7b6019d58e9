"""Other ways to what a layer forbids. Each attempt is on the test's own files, sockets and processes."""

import json
import socket

import pytest

from isolated_decode_worker.sandbox import kernel, landlock

from ..support.processes import run_python

PROGRAM = """
    import ctypes, errno, fcntl, json, mmap, os, resource, socket, sys
    from isolated_decode_worker.sandbox import Sandbox, kernel
    from isolated_decode_worker.wire.messages import Setup

    path, mailbox, port, step, *attempts = sys.argv[1:]
    video, (lifeline, _) = os.open(path, os.O_RDONLY), os.pipe()
    datagrams, udp = (socket.socket(family, socket.SOCK_DGRAM) for family in (socket.AF_UNIX, socket.AF_INET))
    room = mmap.mmap(-1, (1 << 32) + 4096, mmap.MAP_PRIVATE | 0x4000)  # MAP_NORESERVE
    low_half_zero = -(-ctypes.addressof(ctypes.c_char.from_buffer(room)) >> 32) << 32
    call = kernel._call

    def outcome(attempt):
        try:
            eval(attempt)
        except OSError as error:
            return errno.errorcode[error.errno]
        return "allowed"

    setup = Setup(**dict.fromkeys(Setup.__slots__) | {"sandbox": True, "device": 0})
    getattr(Sandbox(setup, lifeline), step)()
    print(json.dumps({attempt: outcome(attempt) for attempt in attempts}))
"""


@pytest.fixture
def check_gpu_worker(tmp_path):
    """Closes one step of the sandbox alone, so that the other cannot hide a gap in it."""
    video, mailbox = tmp_path / "video", str(tmp_path / "mailbox")
    video.write_bytes(b"kept")
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as named,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        named.bind(mailbox)
        udp.bind(("127.0.0.1", 0))

        def check(step, expected):
            output = run_python(PROGRAM, video, mailbox, udp.getsockname()[1], step, *expected)
            assert json.loads(output) == expected
            assert video.read_bytes() == b"kept"

        yield check


def test_the_system_calls_of_a_gpu_worker(check_gpu_worker):
    denied = [
        "socket.socketpair(type=socket.SOCK_DGRAM)",
        "socket.socketpair(type=socket.SOCK_RAW)",  # AF_UNIX takes it for SOCK_DGRAM.
        "datagrams.sendto(b'x', mailbox)",
        "datagrams.sendmsg([b'x'], [], 0, mailbox)",
        "call('dup', lifeline)",
        "os.open(path, os.O_RDONLY | os.O_TRUNC)",
        "os.open(path, os.O_ACCMODE)",
        "fcntl.ioctl(video, 0x40086602, bytes(8))",  # FS_IOC_SETFLAGS
        "call('shmctl', -1, 0, 0)",
        "call('msgsnd', -1, 0, 0, 0)",
        "call('prlimit', 0, resource.RLIMIT_CORE, low_half_zero, 0)",
    ]
    allowed = [
        "socket.socketpair(type=socket.SOCK_SEQPACKET)",
        "(pair := socket.socketpair())[0].send(b'x')",
        "call('dup', video)",
        "os.open('/proc/thread-self/comm', os.O_WRONLY | os.O_TRUNC)",
        "os.open(path, os.O_RDONLY)",
        "resource.getrlimit(resource.RLIMIT_CORE)",
    ]
    expected = dict.fromkeys(denied, "EPERM") | dict.fromkeys(allowed, "allowed")
    check_gpu_worker("close_off_system_calls", expected)


def test_the_files_and_privileges_of_a_gpu_worker(check_gpu_worker):
    version = max(landlock_version(), 0)
    since = {
        "os.open(f'/proc/self/fd/{lifeline}', os.O_WRONLY)": 0,
        "os.open(f'/proc/self/fd/{video}', os.O_WRONLY)": 1,
        "os.open(f'/proc/{os.getppid()}/environ', os.O_RDONLY)": 1,
        "datagrams.sendto(b'x', mailbox)": 9,
        "udp.sendto(b'x', ('127.0.0.1', int(port)))": 10,
    }
    expected = {attempt: "EACCES" for attempt, needed in since.items() if needed <= version}
    check_gpu_worker("close_off_files", expected | {"os.fchown(video, os.getuid() + 1, -1)": "EPERM"})


def landlock_version():
    return kernel.libc.syscall(landlock._CREATE_RULESET, None, None, landlock._ASK_VERSION)
