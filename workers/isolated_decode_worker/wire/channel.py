"""Length-prefixed messages on a stream socket. (SEQPACKET refuses large messages.)"""

import select
import socket
import struct

from .encoding import decode_trusted, encode
from .messages import Message

LENGTH = struct.Struct("=Q")
_ROOM_FOR_DESCRIPTORS = socket.CMSG_SPACE(2 * struct.calcsize("i"))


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
        start, ancillary, _, _ = self._socket.recvmsg(LENGTH.size, _ROOM_FOR_DESCRIPTORS)
        descriptors = memoryview(ancillary[0][2]).cast("i").tolist() if ancillary else []
        (length,) = LENGTH.unpack(
            start if len(start) == LENGTH.size else start + self._read(LENGTH.size - len(start))
        )
        return *decode_trusted(self._read(length)), descriptors

    def _read(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            if not (received := self._socket.recv(count - len(data), socket.MSG_WAITALL)):
                raise EOFError
            data += received
        return data
