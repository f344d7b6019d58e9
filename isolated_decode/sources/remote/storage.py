"""Files that hold or name videos, wherever they lie: opening them, and telling whether they have changed."""

import contextlib
import functools
import io
import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from typing import IO, Any, TypeVar

from ...errors import SourceError
from ..failures import as_source_errors
from ..secrets import PrivateOptions
from ..stamp import Stamp
from . import filesystems
from .calls import CallGroup
from .origin import changed, get_all
from .stores import Store

_T = TypeVar("_T")
# Small at first, because listing a tar reads 512 bytes here and there.
_LEAST_BLOCK_BYTES, _MOST_BLOCK_BYTES = 64 << 10, 8 << 20


class Storage:
    """A client's settings for reaching files."""

    def __init__(self, options: Mapping[str, Any], timeout: float, max_input: float) -> None:
        self.options = options if isinstance(options, PrivateOptions) else PrivateOptions(options)
        self.timeout, self.max_input = timeout, max_input

    def ask(
        self, url: str, question: Callable[[CallGroup, Any, str], _T], timeout: float | None = None
    ) -> _T:
        """Put a question to the URL's file system, with fsspec's own name for the file."""
        filesystems.import_for(url)
        return self.calls(timeout).result(
            lambda group: question(group, *filesystems.filesystem_for(url, self.options))
        )

    def calls(self, timeout: float | None = None) -> CallGroup:
        return CallGroup(timeout or self.timeout, timeout or self.timeout)

    def stamp_of(self, source: str, is_cancelled: Callable[[], bool] | None = None) -> Stamp:
        if not filesystems.is_url(source):
            with as_source_errors():
                status = os.stat(source)
            return Stamp.of_stat(status)
        (store := Store(source, self.options)).prepare()
        check = functools.partial(_check_wanted, is_cancelled) if is_cancelled else None
        return CallGroup(self.timeout, self.timeout, check).result(store.stamp)

    @contextlib.contextmanager
    def opened(self, source: str, *, may_be_a_pipe: bool = False) -> Iterator[IO[bytes]]:
        """Open a URL or a path. An OSError inside the block is a SourceError too."""
        is_remote = filesystems.is_url(source)
        if not (is_remote or may_be_a_pipe) and os.path.exists(source) and not os.path.isfile(source):
            raise SourceError("it is not a regular file")  # Opening a pipe would wait for a writer.
        with (
            as_source_errors(),
            io.BufferedReader(_RemoteFile(source, self)) if is_remote else open(source, "rb") as file,
        ):
            yield file


def _check_wanted(is_cancelled: Callable[[], bool]) -> None:
    if is_cancelled():
        raise CancelledError


def has_ranges(file: IO[bytes]) -> bool:
    """Whether a part of a file from `opened` can be had without all the rest."""
    return bool(getattr(getattr(file, "raw", None), "has_ranges", True))


class _RemoteFile(io.RawIOBase):
    """Unlike fsspec's files, it tries again after a failure, and notices when the object is replaced."""

    def __init__(self, url: str, storage: Storage) -> None:
        self.has_ranges = True
        self._store, self._storage = Store(url, storage.options, may_be_text=True), storage
        self._stamp: Stamp | None = None
        self._position = self._start = 0
        self._block = b""
        self._store.prepare()
        self._size = self._fetch(_LEAST_BLOCK_BYTES)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._size)[whence]) < 0:
            raise OSError("a position before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        stop = self._start + len(self._block)
        if not self._start <= self._position < stop and self._position < self._size:
            count = 4 * len(self._block) if self._position == stop else 0
            self._fetch(min(max(count, len(buffer), _LEAST_BLOCK_BYTES), _MOST_BLOCK_BYTES))
        data = memoryview(self._block)[self._position - self._start :][: len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _fetch(self, count: int) -> int:
        start, storage = self._position, self._storage
        piece = storage.calls().result(
            lambda group: get_all(self._store, start, start + count, storage.max_input, group)
        )
        if self._stamp and piece.stamp.differs_from(self._stamp):
            raise changed()
        self._stamp, self._start, self._block = piece.stamp, piece.start, b"".join(piece.parts)
        self.has_ranges &= len(self._block) <= count
        return piece.object_size
