"""Length-prefixed messages on a stream socket. (SEQPACKET refuses large messages.)"""

import array
import select
import socket
import struct

from .encoding import decode_trusted, encode
from .messages import Message

LENGTH = struct.Struct("=Q")
_MAX_DESCRIPTORS = 2


def frame(request_id: int, message: Message) -> bytes:
    payload = encode(request_id, message)
    return LENGTH.pack(len(payload)) + payload


class Channel:
    """The worker's end, which blocks. The parent's end has deadlines and lives with the supervisor."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._readable = select.poll()
        self._readable.register(connection, select.POLLIN)
        self._held = b""

    def send(self, request_id: int, message: Message) -> None:
        data, self._held = self._held + frame(request_id, message), b""
        self._socket.sendall(data)

    def hold(self, request_id: int, message: Message) -> None:
        """Send this with the next message. On a shared core, each waking of the parent delays the work."""
        self._held += frame(request_id, message)

    def has_message_within(self, seconds: float) -> bool:
        return bool(self._readable.poll(seconds * 1000))

    def receive(self) -> tuple[int, Message, list[int]]:
        """Return the next message with its id and descriptors. Raises EOFError once the parent has gone."""
        descriptors = array.array("i")
        start, ancillary, _, _ = self._socket.recvmsg(
            LENGTH.size, socket.CMSG_SPACE(_MAX_DESCRIPTORS * descriptors.itemsize)
        )
        for _, _, data in ancillary:
            descriptors.frombytes(data)
        (length,) = LENGTH.unpack(start + self._read(LENGTH.size - len(start)))
        return *decode_trusted(self._read(length)), descriptors.tolist()

    def _read(self, count: int) -> bytearray:
        data = bytearray(count)
        rest = memoryview(data)
        while rest:
            received = self._socket.recv_into(rest)
            if not received:
                raise EOFError
            rest = rest[received:]
        return data
