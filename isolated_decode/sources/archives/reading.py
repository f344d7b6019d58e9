"""A video inside an archive or a Parquet file, as a source.

A member of a plain tar is read in place, or from a server by ranges. Any other is unpacked into memory.
"""

import contextlib
import os
import time
from collections.abc import Callable, Iterator

from ...errors import SourceError, SourceNotFoundError
from ..failures import as_source_errors
from ..local import FileSource, Opened
from ..location import Location
from ..memory import MemorySource, check_input, parts_to_end
from ..remote.calls import CallGroup, check_wanted
from ..remote.filesystems import is_url
from ..remote.origin import Origin, Piece, changed, get_all
from ..remote.storage import Storage
from ..remote.stores import Store
from ..stamp import Stamp
from .listings import find_place, known_place, literal_object, opened_archive
from .members import Archive
from .parquet import Column, NoSuchColumn, opened_column


class Unpacker:
    """It keeps the latest archive open, since a compressed one can only be read from its start onwards."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._open = contextlib.ExitStack()
        self._latest: tuple[tuple[object, ...], Archive | Column] | None = None
        self._last: tuple[int, bytes] | None = None  # The links to a member follow one another.

    def content(self, location: Location) -> bytes:
        """Return the bytes of a cell, or of a member whose position is known."""
        try:
            with as_source_errors():
                return self._content(location)
        except SourceError:
            self.close()
            raise

    def close(self) -> None:
        self._latest = self._last = None
        self._open.close()

    def _content(self, location: Location) -> bytes:
        max_input, position = self._storage.max_input, location.position or 0
        check_input(size := location.size or 0, max_input)
        if not isinstance(holder := self._holder_of(location), Column):
            if not self._last or self._last[0] != position:
                self._last = None
                self._last = position, holder.unpack(position, size)
            return self._last[1]
        if isinstance(video := holder.video_at(location.row or 0, location.position), bytes):
            check_input(len(video), max_input)
            return video
        folder = os.path.dirname(location.file.partition("?")[0] if location.is_remote else location.file)
        return _content_of(
            Location.named(video if is_url(video) else os.path.join(folder, video)), self._storage
        )

    def _holder_of(self, location: Location) -> Archive | Column:
        storage, file = self._storage, location.file
        if not self._latest or self._latest[0] != (file, location.column, location.stamp):
            self.close()
            holder: Archive | Column | None = None
            if location.row is None:
                holder = self._open.enter_context(opened_archive(storage, file))
            else:
                try:
                    holder = self._open.enter_context(opened_column(storage, file, location.column))
                except NoSuchColumn as error:
                    raise SourceNotFoundError(str(error)) from None
            if holder is None or (location.stamp and storage.stamp_of(file).differs_from(location.stamp)):
                raise SourceError("the archive has changed since it was listed")
            self._latest = (file, location.column, location.stamp), holder
        return self._latest[1]


def _found(location: Location, storage: Storage) -> Location | bytes:
    """Return the video's bytes, unless it can be read in place."""
    if location.row is None:
        location = find_place(location, storage, storage.stamp_of(location.file))
        if location.offset is not None:
            return location
    else:
        location = location._replace(size=None, stamp=None)  # A row has its number in a changed file too.
    with contextlib.closing(Unpacker(storage)) as unpacker:
        return unpacker.content(location)


def _content_of(location: Location, storage: Storage) -> bytes:
    """Return the bytes of the file or the member that a cell names."""
    if location.member is None:
        with storage.opened(location.name) as file:
            return b"".join(parts_to_end(file, storage.max_input, check_wanted))
    if isinstance(found := storage.calls().result(lambda _: _found(location, storage)), bytes):
        return found
    check_input(size := found.size or 0, storage.max_input)
    with storage.opened(found.file) as file:
        file.seek(found.offset or 0)
        return file.read(size)


class MemberSource(FileSource):
    """A video inside a file on this machine. Where it lies is found out for its first request."""

    def __init__(self, location: Location, storage: Storage) -> None:
        super().__init__(location.file)
        self.label = location.label
        self._location = location
        self._storage: Storage | None = storage  # Until it has been found.
        self._unpacked: MemorySource | None = None

    def find(self, timeout: float, check: Callable[[], None] | None = None) -> float:
        """Return the seconds that it took. `check` raises when nobody wants the video any more."""
        if (storage := self._storage) is None:
            return 0
        started, location = time.monotonic(), self._location
        known = known_place(location, storage.stamp_of(location.file)) if location.row is None else None
        found: Location | bytes
        if known and known.offset:
            found = known
        else:
            found = CallGroup(timeout, timeout, check).result(lambda _: _found(location, storage))
        if isinstance(found, bytes):
            self._unpacked = MemorySource(found, self.label)
        else:
            self._window, self._stamp = (found.offset or 0, found.size or 0), found.stamp
        self._storage = None
        return time.monotonic() - started

    @contextlib.contextmanager
    def open(self) -> Iterator[Opened]:
        if self._storage:
            self.find(self._storage.timeout)
        with self._unpacked.open() if self._unpacked else super().open() as opened:
            yield opened

    def identity(self, opened: Opened) -> bytes:
        return self._unpacked.identity(opened) if self._unpacked else super().identity(opened)


class MemberOrigin:
    """A video inside a file on a server."""

    at_once, is_remote = 1, True
    url: str | None = None

    def __init__(self, location: Location, storage: Storage) -> None:
        self._location, self._storage = location, storage
        self._found: tuple[Origin, Stamp, int, int | None] | None = None  # And the video's offset and size.

    def prepare(self) -> None:
        Store(self._location.file, self._storage.options).prepare()

    def get(self, start: int, stop: int, max_input: float, group: CallGroup) -> Piece:
        location, storage = self._location, self._storage
        if self._found is None:
            if stamp := literal_object(location, storage):
                self._found = Store(location.name, storage.options), stamp, 0, None
            elif isinstance(found := _found(location, storage), bytes):
                return Piece(0, [found], Stamp(len(found)))
            else:
                tar = Store(found.file, storage.options)
                self._found = tar, found.stamp or Stamp(), found.offset or 0, found.size
        store, stamp, offset, size = self._found
        if size is None:
            return store.get(start, stop, max_input, group)
        piece = get_all(store, offset + start, offset + max(min(stop, size), start + 1), max_input, group)
        has_other_etag = stamp.etag and piece.stamp.etag not in (None, stamp.etag)
        if has_other_etag or stamp.size not in (None, piece.stamp.size):
            raise changed()
        data = b"".join(piece.parts)[offset + start - piece.start :][: min(stop, size) - start]
        return Piece(start, [data], piece.stamp._replace(size=size))
