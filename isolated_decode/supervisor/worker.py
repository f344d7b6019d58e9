"""One worker process, and the parent's ends of its channel, its stderr, its lifeline and its arena.

A crash is noticed by the channel closing, since the exit status is lost in a forked child, or when SIGCHLD is
ignored.
"""

import _socket
import collections
import os
import select
import socket
from array import array
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from isolated_decode_worker.wire import channel, memory_file
from isolated_decode_worker.wire.arena import ARENA_BYTES, Arena
from isolated_decode_worker.wire.encoding import ProtocolError
from isolated_decode_worker.wire.messages import CloseVideo, Message, Rows, Setup

from ..common.interruptions import open_memory, open_pipe, raise_if_interruption, suppress
from ..common.text import printable
from ..errors import SetupError, WorkerStartError
from . import launch
from .deadline import STEP_SECONDS
from .process import Process, no_fork, register, unregister

_R = TypeVar("_R")

SETUP_ID = 0
_STDERR_BYTES_KEPT = 8192
_PIPE_BYTES, _USUAL_BYTES = 65536, 4096
_SECONDS_TO_EXIT, _SECONDS_TO_DIE = 1, 5
_NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)


class Gone(Exception):
    """The channel has closed. This, and not an exit status, is how a crash is noticed."""


class Worker:
    """No method blocks without calling `check` at every step. `close` is safe at any stage, and twice."""

    def __init__(self) -> None:
        self.process = Process()
        self.is_ready = False
        self.is_busy = True  # While this is set, the channel may hold half a message or a stale reply.
        self.last_request_id = SETUP_ID
        self.closed_videos: collections.deque[int] = collections.deque()  # Each is due a notice.
        self._stderr_tail = self._unread = b""
        self._resources: list[Any] = []  # Each has a `close`.

    def start(self, setup: Setup) -> None:
        """Start the process without waiting for it."""
        try:
            with no_fork:
                register(self)
                self._start(setup)
        except OSError as error:
            raise_if_interruption(error)
            raise WorkerStartError(f"a worker could not be started: {error}") from error
        self.is_busy = False

    def _start(self, setup: Setup) -> None:
        command = launch.command()
        self._stderr, their_stderr = map(self._own, open_pipe())
        their_lifeline, _ = map(self._own, open_pipe())
        # socket.socketpair passes bare numbers through Python code, where Ctrl-C would leak them.
        self._socket, their_socket = map(self._own, _socket.socketpair())
        their_socket.setblocking(True)  # Whatever socket.setdefaulttimeout says.
        with self._own(open_memory("isolated-decode-arena")) as arena_file, their_lifeline:
            os.ftruncate(arena_file.fileno(), ARENA_BYTES)
            memory_file.seal(arena_file.fileno(), writable=True)
            self.arena = self._own(Arena(arena_file.fileno()))
            descriptors = [arena_file.fileno(), their_lifeline.fileno()]
            self._socket.sendmsg([channel.frame(SETUP_ID, setup)], _rights(descriptors))
        self._socket.setblocking(False)
        os.set_blocking(self._stderr.fileno(), False)
        self._poll = select.poll()
        self._poll.register(self._stderr, select.POLLIN)
        streams = their_socket.fileno(), their_stderr.fileno(), their_stderr.fileno()
        self.process.start(command, launch.environment(), streams)
        their_socket.close()
        their_stderr.close()

    def _own(self, resource: _R) -> _R:
        self._resources.append(resource)
        return resource

    @property
    def has_notices_to_send(self) -> bool:
        return bool(self.closed_videos) and not self.is_busy

    def send_notices(self) -> None:
        """This never waits or fails. A notice that is lost only leaves a decoder in the worker's cache."""
        while self.has_notices_to_send:
            notice = channel.frame(self.last_request_id, CloseVideo(self.closed_videos.popleft()))
            with suppress(OSError):
                self.is_busy = self._socket.send(notice, _NO_SIGPIPE) < len(notice)

    def send(
        self, request_id: int, message: Message, descriptors: Sequence[int], check: Callable[[], None]
    ) -> None:
        rest, rights = memoryview(channel.frame(request_id, message)), _rights(descriptors)
        while rest:
            try:
                rest, rights = rest[self._socket.sendmsg([rest], rights, _NO_SIGPIPE) :], []
            except OSError as error:
                _raise_unless_blocked(error)
                self._wait(select.POLLOUT, check)

    def receive(self, at_most: int, check: Callable[[], None]) -> bytes | bytearray:
        if not self._unread:
            self._wait(select.POLLIN, check)
            self._unread = self._take(_USUAL_BYTES, check)  # That is usually one or two whole messages.
        unread, start = self._unread, channel.LENGTH.size
        if len(unread) >= start and (end := start + channel.LENGTH.unpack_from(unread)[0]) <= len(unread):
            self._unread = unread[end:]
            return unread[start:end]
        (length,) = channel.LENGTH.unpack(self.read(start, check))
        if length > at_most:
            raise ProtocolError(f"a message of {length} bytes")
        return self.read(length, check)

    def read(self, count: int, check: Callable[[], None]) -> bytearray:
        data = bytearray(self._unread[:count])  # It grows with what arrives, not with what was announced.
        self._unread = self._unread[count:]
        while len(data) < count:
            data += self._take(min(count - len(data), 1 << 18), check)
        return data

    def _take(self, most: int, check: Callable[[], None]) -> bytes:
        while True:
            try:
                if received := self._socket.recv(most):
                    return received
                raise Gone
            except OSError as error:
                _raise_unless_blocked(error)
                self._wait(select.POLLIN, check)

    def view(self, rows: Rows) -> NDArray[np.uint8]:
        # By way of frombuffer, which keeps the mapping from being closed under the view.
        arena = np.frombuffer(self.arena.memory, np.uint8)
        shape, strides = (rows.items, rows.count, rows.row_bytes), (rows.count * rows.stride, rows.stride, 1)
        return np.ndarray(shape, np.uint8, arena, rows.offset, strides)

    def progress(self) -> int:
        return self.arena.progress

    def _wait(self, event: int, check: Callable[[], None]) -> None:
        self._poll.register(self._socket, event)
        while True:
            ready = dict(self._poll.poll(STEP_SECONDS * 1000))
            if self._stderr.fileno() in ready:
                self._read_stderr()
            check()
            if self._socket.fileno() in ready:
                return

    def _read_stderr(self) -> None:
        with suppress(BlockingIOError, KeyError):
            if data := os.read(self._stderr.fileno(), _PIPE_BYTES):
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
        self.process.wait(_SECONDS_TO_EXIT)
        return self.process.status

    def kill(self) -> None:
        """Safe from any thread. Whoever is using the worker then sees `Gone`."""
        self.process.kill()
        self.process.wait(_SECONDS_TO_DIE)  # It may be stuck on a dead network disk.

    def close(self) -> None:
        self.is_busy = True
        self.kill()
        with no_fork:
            for resource in self._resources:
                resource.close()
            unregister(self)

    def end_at_exit(self) -> None:
        """A daemon thread may be using the descriptors, so they stay open, without a ResourceWarning."""
        self.kill()
        for resource in self._resources:
            if isinstance(resource, _socket.socket):
                resource.detach()

    def disown(self) -> None:
        """In a forked child: let go of the parent's worker. A copy of the lifeline would keep it alive."""
        self.process.disown()
        self.close()


def _rights(descriptors: Sequence[int]) -> "list[tuple[int, int, array[int]]]":
    return [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array("i", descriptors))] if descriptors else []


def _raise_unless_blocked(error: OSError) -> None:
    raise_if_interruption(error)
    if isinstance(error, ConnectionError):
        raise Gone from None
    # ETOOMANYREFS, say: `ulimit -n` also bounds descriptors in transit.
    if not isinstance(error, BlockingIOError):
        raise SetupError(f"the channel to a worker failed: {error}") from error
