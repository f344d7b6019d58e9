"""A source whose bytes are fetched as reads need them.

Its `Copy` is a file in memory with holes, which a worker reads like any other file. A worker that meets a
hole ends its request by naming the ranges that it needs, a `Download` fills them, and the request is sent
again. Each answer's stamp must be that of the first, so the bytes of two versions are never mixed. Copies
share a bound on memory, and one that was dropped is fetched again.
"""

import collections
import contextlib
import functools
import hashlib
import math
import os
import sys
import time
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from isolated_decode_worker.wire import memory_file, messages
from isolated_decode_worker.wire.ranges import Ranges

from ...common.interruptions import open_file, open_memory
from ...errors import SourceError
from ..local import Opened, window_in
from ..memory import MemorySource, check_input, checksum_of, content_of, copying
from ..secrets import url_key
from ..stamp import Stamp
from .calls import Call, CallGroup
from .filesystems import server_of
from .origin import Origin, Piece, changed, get_all

# The first call finds out the size. For a small file it is the only one.
FIRST_BYTES, FIRST_BYTES_TO_PROBE = 512 << 10, 64 << 10
_SMALL_FILE_BYTES = 1 << 20
_BRIDGED_BYTES = 128 << 10  # Fetching so many takes less time than another call would.
_CALL_BYTES = 8 << 20
_FIRST_EXTRA_BYTES, _MOST_EXTRA_BYTES = 16 << 10, 256 << 20
_COMPARED_BYTES = 16 << 10
_LARGEST_BYTES = 1 << 50
_MOST_BYTES_KEPT, _MOST_COPIES_KEPT = 128 << 20, 128


class Copy:
    """A file in memory as long as the source, with holes for what has not been fetched.

    Its bytes never change once they are present, so it needs no lock, and forks can share it.
    """

    def __init__(self, size: int) -> None:
        self.size, self.present = size, Ranges()
        self._writer = self._reader = open_memory("isolated-decode-input")
        os.ftruncate(self._writer.fileno(), size)

    @property
    def is_whole(self) -> bool:
        return self.present.total == self.size

    def write(self, start: int, parts: list[bytes]) -> None:
        """Use up the parts, which begin at `start`. What lies outside the source is dropped."""
        place = start
        parts.reverse()
        while parts:
            part = memoryview(parts.pop())
            at, place = max(place, 0), place + len(part)
            rest = part[at - (place - len(part)) :][: max(self.size - at, 0)]
            while rest:
                count = os.pwrite(self._writer.fileno(), rest, at)
                at, rest = at + count, rest[count:]
        # Another thread may lose this update, which only costs fetching the bytes again.
        self.present = Ranges([*self.present, (max(start, 0), min(place, self.size))])

    def protect(self) -> None:
        """See to it that no worker can write through `fileno`. That counts only with Linux's sandbox."""
        memory_file.seal(self._writer.fileno(), writable=not self.is_whole)
        if not self.is_whole and sys.platform == "linux":
            self._reader = open_file(f"/proc/self/fd/{self._writer.fileno()}", os.O_RDONLY)

    def fileno(self) -> int:
        return self._reader.fileno()


class RangedSource:
    """It remembers which object it began with, even after its copy has been dropped to save memory."""

    def __init__(self, origin: Origin, label: str, window: tuple[int, int] | None = None) -> None:
        self.origin, self.window = origin, window
        self.label = label if window is None else f"{label}[{window[0]}:{sum(window)}]"
        self.stamp: Stamp | None = None
        self.first_bytes = b""  # Where there is no ETag, they stand in for one.
        self.stated_size: int | None = None  # What the server said before, and a verdict is filed under.
        self.copy: Copy | None = None
        self.is_pinned = False  # Its copy is whole, and would have to be fetched whole again.
        self._key = uuid.uuid4().hex

    @property
    def span(self) -> tuple[int, int]:
        """Where in the object the video is: its offset and its size."""
        assert self.stamp
        return window_in(self.stamp.size or 0, self.window)

    @property
    def server(self) -> str:
        """The host or the bucket. A file object and a local archive have none."""
        return server_of(self.label) if self.origin.is_remote else ""

    def accept(self, piece: Piece) -> None:
        if self.stamp is None:
            if window_in(piece.object_size, self.window)[1] > _LARGEST_BYTES:
                raise SourceError(f"the server claims that it has {piece.object_size} bytes")
            if self.stated_size and self.stated_size != piece.object_size:
                raise SourceError(f"the server stated {self.stated_size} bytes, and then {piece.object_size}")
            self.stamp = piece.stamp
            self._key = self._lasting_name().hex() or self._key  # So a worker knows it from an earlier read.
        elif piece.stamp.differs_from(self.stamp):
            raise changed()

    def new_copy(self, first: Piece | None) -> Copy:
        offset, size = self.span
        with copying():
            copy = Copy(size)
            if first:
                copy.write(first.start - offset, first.parts)
            copy.protect()
        self.copy = copy
        self.is_pinned |= copy.is_whole
        return copy

    def opened(self, copy: Copy) -> Opened:
        present = None if (ranges := copy.present).total == copy.size else ranges.tobytes()
        return copy.fileno(), messages.Window(self._key, 0, copy.size, present)

    def identity(self, opened: Opened) -> bytes:
        """Return what names these very bytes in any process, or nothing if that cannot be told yet."""
        return self._lasting_name() or (checksum_of(opened) if opened[1].present is None else b"")

    def _lasting_name(self) -> bytes:
        if not (self.origin.url and self.stamp and self.stamp.etag):
            return b""
        return hashlib.sha256(
            repr((url_key(self.origin.url), self.window, self.stamp.size, self.stamp.etag)).encode()
        ).digest()

    def __reduce__(self) -> tuple[Any, ...]:
        if self.origin.url and not self.is_pinned:
            return RangedSource, (self.origin, self.label), {**vars(self), "copy": None}
        with Download(self, math.inf, math.inf, first_bytes=math.inf).open() as opened:
            return MemorySource, (content_of(opened), self.label, self._key)


_latest = collections.OrderedDict[weakref.ref[RangedSource], None]()


def _note_use(source: RangedSource) -> None:
    """Drop the copies that were used longest ago. A request that is using one holds it until it ends."""
    if source.is_pinned:
        return
    _latest.pop(own := weakref.ref(source), None)
    _latest[own] = None
    size = count = 0
    for reference in reversed(list(_latest)):
        other = reference()
        if other and (copy := other.copy) and not other.is_pinned:
            size, count = size + copy.present.total, count + 1
            # A whole copy probably means that a worker needs all of it to open the video.
            if (size <= _MOST_BYTES_KEPT and count <= _MOST_COPIES_KEPT) or (
                other is source and copy.is_whole
            ):
                continue
            size, other.copy = size - copy.present.total, None
        _latest.pop(reference, None)


class Download:
    """One request's fetching: which bytes, in how many calls, and within which bounds."""

    def __init__(
        self,
        source: RangedSource,
        timeout: float,
        max_input: float,
        check_wanted: Callable[[], None] | None = None,
        first_bytes: float = FIRST_BYTES,
    ) -> None:
        self.seconds = 0.0  # That `open` has waited.
        self._source, self._timeout, self._max_input = source, timeout, max_input
        self._check_wanted, self._first_bytes = check_wanted, first_bytes
        self._fetched = 0

    @contextlib.contextmanager
    def open(self) -> Iterator[Opened]:
        source = self._source
        source.origin.prepare()
        started, group = time.monotonic(), self._group(self._timeout)
        self._copy: Copy = source.copy or source.new_copy(None if source.stamp else self._first_piece(group))
        try:
            if self._copy.size <= self._first_bytes:
                self._fill(Ranges([(0, self._copy.size)]).without(self._copy.present), group)
            self.seconds = time.monotonic() - started
            yield source.opened(self._copy)
        finally:
            _note_use(source)
            del self._copy  # An error's traceback may keep this object for long.

    def keep_whole(self) -> None:
        """Fetch all of the source now, so that no later request has to wait for it."""
        self._first_bytes = math.inf
        with self.open():
            self._source.copy, self._source.is_pinned = self._copy, True

    def fetch(self, asked: Ranges, misses: int, seconds: float) -> Opened:
        """Get what a worker has asked for. It has already asked `misses` times for the same message."""
        copy, (*others, (start, stop)) = self._copy, asked
        # A reader that goes on and on thus needs few calls, and a worker that lies soon gets to the limit.
        extra = min(_FIRST_EXTRA_BYTES << 2 * misses, _MOST_EXTRA_BYTES)
        spare = max(self._max_input - self._fetched - asked.total, 0) / 2
        wanted = Ranges([*others, (start, min(stop + int(min(extra, spare)), copy.size))]).without(
            copy.present
        )
        everything = Ranges([(0, copy.size)]).without(copy.present)
        ample = everything if copy.size <= _SMALL_FILE_BYTES else Ranges(wanted, bridging=_BRIDGED_BYTES)
        self._fill(ample if ample.total <= asked.total + spare else wanted, self._group(seconds))
        return self._source.opened(copy)

    def _group(self, seconds: float) -> CallGroup:
        return CallGroup(seconds, self._timeout, self._check_wanted)

    def _first_piece(self, group: CallGroup) -> Piece:
        source = self._source
        offset, size = source.window or (0, _CALL_BYTES)
        count = max(int(min(self._first_bytes, size, _CALL_BYTES, self._max_input)), 1)
        piece = group.result(self._call_for(offset, offset + count))
        source.accept(piece)
        self._fetched = piece.stop - piece.start
        source.first_bytes = _bytes_in(piece, offset, min(count, _COMPARED_BYTES))
        return piece

    def _fill(self, ranges: Ranges, group: CallGroup) -> None:
        source, offset = self._source, self._source.span[0]
        check_input(fetched := self._fetched + ranges.total, self._max_input)
        self._fetched = fetched
        calls = [
            self._call_for(offset + at, offset + min(at + _CALL_BYTES, stop))
            for start, stop in ranges
            for at in range(start, stop, _CALL_BYTES)
        ]
        with contextlib.closing(group.results(calls, source.origin.at_once)) as coming:
            pieces: Iterable[Piece] = coming
            if calls and source.origin.is_remote and source.stamp and not source.stamp.etag:
                pieces = list(coming)
                self._check_first_bytes(group)
            for piece in pieces:
                source.accept(piece)
                with copying():
                    self._copy.write(piece.start - offset, piece.parts)

    def _check_first_bytes(self, group: CallGroup) -> None:
        source, offset = self._source, self._source.span[0]
        piece = group.result(self._call_for(offset, offset + len(source.first_bytes)))
        source.accept(piece)
        if _bytes_in(piece, offset, len(source.first_bytes)) != source.first_bytes:
            raise changed()

    def _call_for(self, start: int, stop: int) -> Call[Piece]:
        """It must not hold the source, whose copy would stay open for as long as a failure is kept."""
        return functools.partial(get_all, self._source.origin, start, stop, self._max_input)


def _bytes_in(piece: Piece, start: int, count: int) -> bytes:
    found, skip = bytearray(), start - piece.start
    for part in piece.parts:
        if len(found) < count:
            found += part[skip : skip + count - len(found)]
            skip = max(skip - len(part), 0)
    return bytes(found)
