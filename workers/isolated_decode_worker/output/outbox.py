"""The worker's way of sending rows: fill a buffer, announce it, and go on while the parent copies it out."""

from ..wire.arena import BUFFER_BYTES, BUFFERS, HEADER_BYTES, Arena
from ..wire.channel import Channel
from ..wire.messages import Chunk, Released, Rows

_MAX_PARTS_PER_CHUNK = 1024
_EAGER_CHUNK_BYTES = 1 << 20

Item = tuple[int, int]  # A plane's number, and which of its output's frames, as in `Rows`.


class Outbox:
    """Carries the rows of one request, and so takes all that the parent says meanwhile."""

    def __init__(self, arena: Arena, channel: Channel, request_id: int) -> None:
        self._arena, self._address = arena, arena.address
        self._memory = arena.memory
        self._channel = channel
        self._request_id = request_id
        self._chunks_sent = 0
        self._chunks_released = 0
        self._parts: list[Rows] = []
        self._used = 0
        self.is_eager = False  # With a core to spare, small chunks let the parent copy while we decode.

    def put(self, item: Item, first: int, count: int, row_bytes: int, data: memoryview, stride: int) -> None:
        """Queue `count` rows that lie `stride` apart in `data`, splitting them over buffers as needed."""
        while count:
            address, fitting = self.reserve(item, first, count, row_bytes, stride)
            offset, length = address - self._address, (fitting - 1) * stride + row_bytes
            self._memory[offset : offset + length] = data[:length]
            first, count, data = first + fitting, count - fitting, data[fitting * stride :]

    def reserve(
        self, item: Item, first: int, count: int, row_bytes: int, stride: int, multiple: int = 1
    ) -> tuple[int, int]:
        """Return where to write some of these rows, and how many. Write them before the next call."""
        is_full = self._used + count * stride > BUFFER_BYTES or len(self._parts) == _MAX_PARTS_PER_CHUNK
        if is_full or (self.is_eager and self._used >= _EAGER_CHUNK_BYTES):
            self.flush()
        fitting = min(count, BUFFER_BYTES // stride // multiple * multiple)
        assert fitting, "a row is larger than a buffer"
        while self._chunks_sent - self._chunks_released == BUFFERS:
            _, message, _ = self._channel.receive()
            assert isinstance(message, Released)
            self._chunks_released += 1
        offset = HEADER_BYTES + self._chunks_sent % BUFFERS * BUFFER_BYTES + self._used
        last = self._parts[-1] if self._parts else None
        # One part for many frames, since the parent's work for a part outweighs copying a small frame.
        following = last and ((last.plane, last.item + last.items), last.first, last.count, last.stride)
        if last and following == (item, first, fitting, stride):
            last.items += 1
        else:
            self._parts.append(Rows(*item, first, fitting, row_bytes, offset, stride))
        self._used += fitting * stride
        return self._address + offset, fitting

    def reserve_frames(
        self, item: Item, most: int, height: int, row_bytes: int, stride: int
    ) -> tuple[int, int]:
        """Like `reserve` for whole frames from this item on, each of which fits in a buffer."""
        address, _ = self.reserve(item, 0, height, row_bytes, stride)
        room = (_EAGER_CHUNK_BYTES if self.is_eager else BUFFER_BYTES) - self._used
        more = max(min(most - 1, room // (height * stride)), 0)
        self._parts[-1].items += more
        self._used += more * height * stride
        return address, 1 + more

    def note_frames(self, frames: list[int]) -> None:
        self._arena.note_frames(frames)

    def flush(self) -> None:
        if self._parts:
            self._channel.send(self._request_id, Chunk(self.take_unsent()))
            self._chunks_sent += 1

    def take_unsent(self) -> list[Rows]:
        parts, self._parts, self._used = self._parts, [], 0
        return parts
