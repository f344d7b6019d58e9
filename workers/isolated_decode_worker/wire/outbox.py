"""The worker's way of sending rows: fill a slot, announce it, and go on while the parent copies it out."""

from .arena import HEADER_BYTES, SLOT_BYTES, SLOTS, Arena
from .channel import Channel
from .messages import Chunk, Rows

_MAX_PARTS_PER_CHUNK = 1024


class Outbox:
    """Carries the rows of one request."""

    def __init__(self, arena: Arena, channel: Channel, request_id: int) -> None:
        self._memory = arena.memory
        self._channel = channel
        self._request_id = request_id
        self._chunks_sent = 0
        self._chunks_released = 0
        self._parts: list[Rows] = []
        self._used = 0

    def put(self, item: int, first: int, count: int, row_bytes: int, data: memoryview, stride: int) -> None:
        """Queue `count` rows that lie `stride` apart in `data`, splitting them over slots as needed."""
        while count:
            fitting = min(count, (SLOT_BYTES - self._used) // stride)
            if not fitting or len(self._parts) == _MAX_PARTS_PER_CHUNK:
                assert self._parts, "a row is larger than a slot"
                self.flush()
                continue
            while self._chunks_sent - self._chunks_released == SLOTS:
                self._channel.receive()
                self._chunks_released += 1
            offset = HEADER_BYTES + self._chunks_sent % SLOTS * SLOT_BYTES + self._used
            length = (fitting - 1) * stride + row_bytes
            self._memory[offset : offset + length] = data[:length]
            self._parts.append(Rows(item, first, fitting, row_bytes, offset, stride))
            self._used += fitting * stride
            first, count, data = first + fitting, count - fitting, data[fitting * stride :]

    def flush(self) -> None:
        if self._parts:
            self._channel.send(self._request_id, Chunk(self._parts))
            self._chunks_sent += 1
            self._parts, self._used = [], 0
