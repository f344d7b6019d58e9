"""A video's bytes, as FFmpeg and our own parsers read them.

The file is never mapped, because one that shrinks would give SIGBUS.
"""

import itertools
import operator
import os
from collections.abc import Callable, Iterable, Sequence

from ..refusal import Refusal
from ..wire.messages import MAX_RANGES, Window
from ..wire.ranges import Range, Ranges

_PLACES_AT_A_TIME = 64
_NEAR_BYTES = 16 << 10  # Copying so many costs about as much as a system call.


class Missing(Exception):
    """The parent has yet to fetch these bytes. No worker waits for a network, so the request ends here."""

    def __init__(self, ranges: Ranges) -> None:
        self.ranges = Ranges(itertools.islice(ranges, MAX_RANGES))


class Input:
    """A window of a descriptor. Each request brings the descriptor anew, so an idle worker holds no file."""

    def __init__(self, window: Window, descriptor: int, tick: Callable[[], None]) -> None:
        self.size = window.size
        self.descriptor = descriptor
        self.tick = tick
        self.present = None if window.present is None else Ranges.frombytes(window.present)
        self._offset = window.offset

    def renew(self, latest: "Input") -> None:
        """Read the same bytes through what a later request has brought."""
        self.descriptor, self.present = latest.descriptor, latest.present

    def has(self, ranges: Iterable[Range]) -> bool:
        """Whether reading these would need no fetch. What lies outside the window never does."""
        return (present := self.present) is None or all(
            present.length_from(start) >= stop - start for start, stop in self._clipped(ranges)
        )

    def require(self, ranges: Iterable[Range]) -> None:
        """Name all that is about to be read, since each `Missing` costs a round trip to a server."""
        if self.present is not None and (missing := Ranges(self._clipped(ranges)).without(self.present)):
            raise Missing(missing)

    def require_all(self) -> None:
        self.require([(0, self.size)])

    def _clipped(self, ranges: Iterable[Range]) -> Iterable[Range]:
        return ((max(start, 0), min(stop, self.size)) for start, stop in ranges)

    def read_at(self, position: int, count: int) -> bytes:
        """Return `count` bytes, or fewer where the window ends."""
        if self.present is None and 0 <= position <= self.size - count < self.size:
            try:  # The usual case, in the fewest steps.
                if len(data := os.pread(self.descriptor, count, self._offset + position)) == count:
                    self.tick()
                    return data
            except OSError:
                pass
        if position + count > self.size:
            count = self.size - position
        if position < 0 or count <= 0:
            return b""
        if self.present is not None and self.present.length_from(position) < count:
            self.require([(position, position + count)])
        self.tick()
        try:
            # pread leaves alone the file offset, which is shared with the parent and other workers.
            data = os.pread(self.descriptor, count, self._offset + position)
        except OSError as error:
            raise Refusal("source", f"reading failed: {error.strerror}") from None
        if not data:
            raise Refusal("source", "the file shrank while it was being read")
        return data if len(data) == count else data + self.read_at(position + len(data), count - len(data))

    def read_whole(self, positions: Sequence[int], sizes: Sequence[int]) -> list[bytes]:
        """Like `read_at` for packets, with no Python code for each where nothing is amiss."""
        if (
            self.present is None
            and min(positions) >= 0
            and max(map(operator.add, positions, sizes)) <= self.size
        ):
            self.tick()
            try:
                found = list(
                    map(
                        os.pread,
                        itertools.repeat(self.descriptor),
                        sizes,
                        map(self._offset.__add__, positions),
                    )
                )
                if sum(map(len, found)) == sum(sizes):
                    return found
            except OSError:  # `read_at` will say why.
                pass
        return list(map(self.read_at, positions, sizes))

    def read_each(self, positions: Iterable[int], count: int) -> list[bytes]:
        """Like `read_at` for many places. Those that lie close together are read at once."""
        places, found = list(positions), list[bytes]()
        if self.present is not None:
            self.require((place, place + count) for place in places)
        for start in range(0, len(places), _PLACES_AT_A_TIME):
            some = places[start : start + _PLACES_AT_A_TIME]
            first, stop = min(some), max(some) + count
            if first >= 0 and stop - first <= _NEAR_BYTES * len(some) and self.has([(first, stop)]):
                data = self.read_at(first, stop - first)
                starts = list(map(operator.sub, some, itertools.repeat(first)))
                stops = map(operator.add, starts, itertools.repeat(count))
                found += map(data.__getitem__, map(slice, starts, stops))
            else:
                found += map(self.read_at, some, itertools.repeat(count))
        return found


class InputFile:
    """What PyAV is given. It has no name, from which FFmpeg would guess formats and neighbouring files."""

    def __init__(self, file: Input) -> None:
        self._file = file
        self._position = 0
        self._is_given_up = False

    def read(self, count: int) -> bytes:
        if (present := self._file.present) is not None:  # FFmpeg asks for a bufferful, whatever it needs.
            count = min(present.length_from(self._position) or count, count)
        if self._is_given_up:  # FFmpeg may read on after a failure, and PyAV can hold only one exception.
            return b""
        try:
            data = self._file.read_at(self._position, count)
        except Missing:
            self._is_given_up = True
            raise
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
