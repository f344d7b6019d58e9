"""A source whose bytes are fetched as reads need them, and the copy in memory that holds those bytes."""

import collections
import hashlib
import math
import os
import sys
import uuid
import weakref
from typing import Any

from isolated_decode_worker.wire import memory_file, messages
from isolated_decode_worker.wire.ranges import Ranges

from ...common.descriptors import open_file, open_memory
from ...errors import SourceError
from ..local import Opened, window_in
from ..memory import MemorySource, checksum_of, content_of, copying
from ..origin import Origin, Piece, changed
from ..stamp import Stamp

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
        self.witness = b""  # The first bytes. Where there is no ETag, they stand in for one.
        self.copy: Copy | None = None
        self.is_pinned = False  # Its copy is whole, and would have to be fetched whole again.
        self._key = uuid.uuid4().hex

    @property
    def span(self) -> tuple[int, int]:
        """Where in the object the video is: its offset and its size."""
        assert self.stamp
        return window_in(self.stamp.size or 0, self.window)

    def accept(self, piece: Piece) -> None:
        if self.stamp is None:
            if window_in(piece.object_size, self.window)[1] > _LARGEST_BYTES:
                raise SourceError(f"the server claims that it has {piece.object_size} bytes")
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
            repr((self.origin.url, self.window, self.stamp.size, self.stamp.etag)).encode()
        ).digest()

    def __reduce__(self) -> tuple[Any, ...]:
        if self.origin.url and not self.is_pinned:
            return RangedSource, (self.origin, self.label), {**vars(self), "copy": None}
        from .download import Download  # It imports this module.

        with Download(self, math.inf, math.inf, first_bytes=math.inf).open() as opened:
            return MemorySource, (content_of(opened), self.label, self._key)


_latest = collections.OrderedDict[weakref.ref[RangedSource], None]()


def note_use(source: RangedSource) -> None:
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
