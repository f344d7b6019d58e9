"""One worker process, and the parent's ends of its channel, its stderr, its lifeline and its arena."""

import contextlib
import os
import select
import signal
import socket
import struct
import subprocess
from collections.abc import Callable, Sequence

from isolated_decode_worker.wire import channel
from isolated_decode_worker.wire.arena import Arena, create_arena_file
from isolated_decode_worker.wire.encoding import ProtocolError
from isolated_decode_worker.wire.messages import Message, Setup

from ..errors import SetupError, WorkerStartError
from ..text import printable
from . import launch, lifecycle, standard_streams
from .deadline import STEP_SECONDS

SETUP_ID = 0
_STDERR_BYTES_KEPT = 8192
_PIPE_BYTES = 65536
_SECONDS_TO_EXIT, _SECONDS_TO_DIE = 1, 5
_NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)


class Gone(Exception):
    """The channel has closed. This, and not an exit status, is how a crash is noticed."""


class Worker:
    """Starts the process without waiting for it. No method blocks without calling `check` at every step."""

    def __init__(self, setup: Setup) -> None:
        self.is_ready = False
        self.is_busy = False  # While this is set, the channel may hold half a message or a stale reply.
        self.last_request_id = SETUP_ID
        self._stderr_tail = b""
        try:
            with lifecycle.no_fork, contextlib.ExitStack() as ours, contextlib.ExitStack() as theirs:
                self._start(setup, ours, theirs)
                self._resources = ours.pop_all()
                lifecycle.register(self)
        except OSError as error:
            raise WorkerStartError(f"a worker could not be started: {error}") from error

    def _start(self, setup: Setup, ours: contextlib.ExitStack, theirs: contextlib.ExitStack) -> None:
        standard_streams.plug()
        self._socket, their_socket = socket.socketpair()
        ours.enter_context(self._socket)
        theirs.enter_context(their_socket)
        their_socket.setblocking(True)  # Whatever socket.setdefaulttimeout says.
        self._stderr, their_stderr = os.pipe()
        ours.callback(os.close, self._stderr)
        theirs.callback(os.close, their_stderr)
        their_lifeline, lifeline = os.pipe()
        ours.callback(os.close, lifeline)
        theirs.callback(os.close, their_lifeline)
        arena_file = create_arena_file()
        theirs.callback(os.close, arena_file)
        self.arena = ours.enter_context(contextlib.closing(Arena(arena_file)))
        socket.send_fds(self._socket, [channel.frame(SETUP_ID, setup)], [arena_file, their_lifeline])
        self._socket.setblocking(False)
        os.set_blocking(self._stderr, False)
        self._poll = select.poll()
        self._poll.register(self._stderr, select.POLLIN)
        # Not multiprocessing, which a DataLoader worker may not use. A new session keeps Ctrl-C away.
        self._process = subprocess.Popen(
            launch.command(),
            stdin=their_socket.fileno(),
            stdout=their_stderr,
            stderr=their_stderr,
            env=launch.environment(),
            cwd="/",
            start_new_session=True,
        )

    @property
    def pid(self) -> int:
        return self._process.pid

    def is_running(self) -> bool:
        return self._process.poll() is None

    def send(
        self, request_id: int, message: Message, descriptors: Sequence[int], check: Callable[[], None]
    ) -> None:
        rest = memoryview(channel.frame(request_id, message))
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", fd)) for fd in descriptors]
        while rest:
            try:
                rest, rights = rest[self._socket.sendmsg([rest], rights, _NO_SIGPIPE) :], []
            except BlockingIOError:
                self._wait(select.POLLOUT, check)
            except ConnectionError:
                raise Gone from None
            except OSError as error:  # ETOOMANYREFS, say: `ulimit -n` also bounds descriptors in transit.
                raise SetupError(f"a request could not be sent to a worker: {error}") from error

    def receive(self, at_most: int, check: Callable[[], None]) -> bytearray:
        self._wait(select.POLLIN, check)
        (length,) = channel.LENGTH.unpack(self._read(channel.LENGTH.size, check))
        if length > at_most:
            raise ProtocolError(f"a message of {length} bytes")
        return self._read(length, check)

    def _read(self, count: int, check: Callable[[], None]) -> bytearray:
        data = bytearray()  # It grows with what arrives, not with what was announced.
        while len(data) < count:
            try:
                received = self._socket.recv(min(count - len(data), 1 << 18))
            except BlockingIOError:
                self._wait(select.POLLIN, check)
                continue
            except ConnectionError:
                raise Gone from None
            if not received:
                raise Gone
            data += received
        return data

    def _wait(self, event: int, check: Callable[[], None]) -> None:
        self._poll.register(self._socket, event)
        while True:
            ready = [descriptor for descriptor, _ in self._poll.poll(STEP_SECONDS * 1000)]
            if self._stderr in ready:
                self._read_stderr()
            check()
            if self._socket.fileno() in ready:
                return

    def _read_stderr(self) -> None:
        with contextlib.suppress(BlockingIOError, KeyError):
            if data := os.read(self._stderr, _PIPE_BYTES):
                self._stderr_tail = (self._stderr_tail + data)[-_STDERR_BYTES_KEPT:]
            else:
                self._poll.unregister(self._stderr)

    def last_words(self) -> str:
        self._read_stderr()
        return printable(self._stderr_tail.decode(errors="replace"), keep="\n\t")

    def forget_stderr(self) -> None:
        self._stderr_tail = b""

    def exit_status(self) -> int | None:
        """After `Gone`: the exit code, or minus the signal; None where it cannot be known."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            status = self._process.wait(_SECONDS_TO_EXIT)
            return None if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN else status
        return None

    def kill(self) -> None:
        """Safe from any thread. Whoever is using the worker then sees `Gone`."""
        self._process.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):  # It may be stuck on a dead network disk.
            self._process.wait(_SECONDS_TO_DIE)

    def close(self) -> None:
        self.kill()
        with lifecycle.no_fork:
            self._resources.close()

    def end_at_exit(self) -> None:
        """A daemon thread may be using the descriptors, so they stay open, without a ResourceWarning."""
        self.kill()
        self._socket.detach()

    def disown(self) -> None:
        """In a forked child: let go of the parent's worker. A copy of the lifeline would keep it alive."""
        self._process.returncode = 0  # So Popen never signals it or waits for it.
        self._resources.close()
