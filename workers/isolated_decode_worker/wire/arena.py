"""The memory that one worker shares with the parent: two counters and a ring of buffers.

It is recycled because a fresh mapping costs several times more in page faults than copying out of an old one.
"""

import contextlib
import ctypes
import functools
import mmap

HEADER_BYTES = 4096
BUFFER_BYTES = 6 << 20  # A frame of 1080p.
BUFFERS = 2
ARENA_BYTES = HEADER_BYTES + BUFFERS * BUFFER_BYTES

_PROGRESS, _ACCEPTED = range(2)


class Arena:
    def __init__(self, descriptor: int) -> None:
        self.memory = mmap.mmap(descriptor, ARENA_BYTES)
        self._counters = memoryview(self.memory)[:16].cast("Q")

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

    def close(self) -> None:
        self._counters.release()
        # A traceback may still hold a view. The mapping then goes when the view does.
        with contextlib.suppress(BufferError):
            self.memory.close()
