"""A video's bytes, as FFmpeg and our own parsers read them."""

import itertools
import os
from collections.abc import Callable, Iterable

from ..refusal import Refusal
from ..wire.messages import Window

_PLACES_AT_A_TIME = 64
_NEAR_BYTES = 8192  # Copying so many costs about as much as a system call.


class Input:
    """A window of a descriptor. Each request brings the descriptor anew, so an idle worker holds no file."""

    def __init__(self, window: Window, descriptor: int, tick: Callable[[], None]) -> None:
        self.size = window.size
        self.descriptor = descriptor
        self.tick = tick
        self._offset = window.offset

    def read_at(self, position: int, count: int) -> bytes:
        """Return `count` bytes, or fewer where the window ends."""
        if position + count > self.size:
            count = self.size - position
        if position < 0 or count <= 0:
            return b""
        self.tick()
        try:
            # pread leaves alone the file offset, which is shared with the parent and other workers.
            data = os.pread(self.descriptor, count, self._offset + position)
        except OSError as error:
            raise Refusal("source", f"reading failed: {error.strerror}") from None
        if not data:
            raise Refusal("source", "the file shrank while it was being read")
        return data if len(data) == count else data + self.read_at(position + len(data), count - len(data))

    def read_each(self, positions: Iterable[int], count: int) -> list[bytes]:
        """Like `read_at` for many places. Those that lie close together are read at once."""
        places, found = list(positions), list[bytes]()
        for start in range(0, len(places), _PLACES_AT_A_TIME):
            some = places[start : start + _PLACES_AT_A_TIME]
            first, stop = min(some), max(some) + count
            if first >= 0 and stop - first <= _NEAR_BYTES * len(some):
                data = self.read_at(first, stop - first)
                found += [data[place - first : place - first + count] for place in some]
            else:
                found += map(self.read_at, some, itertools.repeat(count))
        return found


class InputFile:
    """What PyAV is given. It has no name, from which FFmpeg would guess formats and neighbouring files."""

    def __init__(self, file: Input) -> None:
        self._file = file
        self._position = 0

    def read(self, count: int) -> bytes:
        data = self._file.read_at(self._position, count)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = (0, self._position, self._file.size)[whence] + offset
        if not 0 <= position < 1 << 63:
            return -1
        self._position = position
        return position

    def tell(self) -> int:
        return self._position
