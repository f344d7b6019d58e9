"""The memory that one worker shares with the parent: a few counters and a ring of buffers.

It is recycled because a fresh mapping costs several times more in page faults than copying out of an old one.
It is a memfd, which can be sealed, and does not count against a container's small /dev/shm.
"""

import contextlib
import ctypes
import functools
import mmap
from array import array
from collections.abc import Iterator

HEADER_BYTES = 4096
BUFFER_BYTES = 6 << 20  # A frame of 1080p.
BUFFERS = 2
_TOUCHED_AT_A_TIME = 256 << 10
ARENA_BYTES = HEADER_BYTES + BUFFERS * BUFFER_BYTES

_PROGRESS, _ACCEPTED, _NOTED_FOR, _NOTED_COUNT, _FIRST_NOTED = range(5)
MOST_FRAMES_NOTED = HEADER_BYTES // 8 - _FIRST_NOTED


class Arena:
    def __init__(self, descriptor: int) -> None:
        self.memory = mmap.mmap(descriptor, ARENA_BYTES)
        self._counters = memoryview(self.memory)[:HEADER_BYTES].cast("Q")

    @functools.cached_property
    def address(self) -> int:
        return ctypes.addressof(ctypes.c_char.from_buffer(self.memory))

    def tick(self) -> None:
        """Show that work is going on. Only the work itself may call this, never a timer."""
        self._counters[_PROGRESS] += 1

    @property
    def progress(self) -> int:
        return self._counters[_PROGRESS]

    @property
    def accepted(self) -> int:
        """The id of the last request that the worker took up."""
        return self._counters[_ACCEPTED]

    @accepted.setter
    def accepted(self, request_id: int) -> None:
        self._counters[_ACCEPTED] = request_id

    def touch(self) -> Iterator[None]:
        """Have the kernel provide the first buffer's pages, a step at a time."""
        for start in range(HEADER_BYTES, HEADER_BYTES + BUFFER_BYTES, _TOUCHED_AT_A_TIME):
            yield
            pages = slice(start, start + _TOUCHED_AT_A_TIME, mmap.PAGESIZE)
            self.memory[pages] = bytes(_TOUCHED_AT_A_TIME // mmap.PAGESIZE)

    def note_frames(self, frames: list[int]) -> None:
        """Say which frames the accepted request is about to decode, in case no reply ever does."""
        self._counters[_FIRST_NOTED : _FIRST_NOTED + len(frames)] = array("Q", frames)
        self._counters[_NOTED_COUNT], self._counters[_NOTED_FOR] = len(frames), self.accepted

    def noted_frames(self, request_id: int) -> list[int]:
        count = self._counters[_NOTED_COUNT] if self._counters[_NOTED_FOR] == request_id else 0
        return sorted(set(self._counters[_FIRST_NOTED : _FIRST_NOTED + count].tolist()))

    def close(self) -> None:
        self._counters.release()
        # A traceback may still hold a view. The mapping then goes when the view does.
        with contextlib.suppress(BufferError):
            self.memory.close()
