"""Sources that are file objects: copied at once, read where they lie, or read as needed."""

import contextlib
import io
import os
import stat
import sys
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from isolated_decode_worker.wire import messages

from ..common.interruptions import Descriptor, open_file, suppress
from ..errors import SourceError, VideoError
from .failures import as_source_errors
from .local import Opened
from .memory import MemorySource, check_input, checksum_of, content_of, parts_to_end
from .remote.calls import CallGroup, check_wanted, in_turn
from .remote.download import RangedSource
from .remote.origin import Piece
from .stamp import Stamp

# Classes that only pass each call on to the file in this attribute. Others, such as GzipFile, have a
# `fileno` too, but not that file's bytes.
_WRAPPERS = {
    "_io.BufferedReader": "raw",
    "_io.BufferedRandom": "raw",
    "tempfile.SpooledTemporaryFile": "_file",
    "tempfile._TemporaryFileWrapper": "file",
    "fsspec.implementations.local.LocalFileOpener": "f",
}


@dataclass(frozen=True)
class OnDemand:
    """A seekable binary file that is read as needed, and not copied. Keep it open while it is in use."""

    file: Any

    def __post_init__(self) -> None:
        if not (hasattr(self.file, "read") and hasattr(self.file, "seek")):
            raise TypeError(f"OnDemand takes a binary file that can seek, not {type(self.file).__name__}")
        if hasattr(self.file, "seekable") and not self.file.seekable():
            raise ValueError("OnDemand takes a file that can seek; pass this one as it is, to have it copied")


def copied(file: Any, label: str, max_input: float) -> MemorySource:
    _check_binary(file)
    with as_source_errors(Exception):  # Archives and decompressors have errors of their own.
        return MemorySource(b"".join(_whole(file, max_input)), label)


def on_demand(file: Any, label: str) -> "OpenFileSource | RangedSource":
    _check_binary(file)
    inner = _innermost(file)
    if descriptor := _reopened(inner):
        return OpenFileSource(descriptor, label)
    return RangedSource(
        _FileOrigin(io.BytesIO(inner.getvalue()) if type(inner) is io.BytesIO else file), label
    )


def deferred(file: Any, label: str, max_input: float) -> "MemorySource | OpenFileSource | RangedSource":
    """Like `copied`, but nothing that takes time is done before the source is opened."""
    if isinstance(file, io.TextIOBase):
        _check_binary(file)
    inner = _innermost(file)
    if type(inner) is io.BytesIO:
        check_input(len(content := inner.getvalue()), max_input)  # The two share their memory.
        return MemorySource(content, label)
    if descriptor := _reopened(inner):
        check_input(os.fstat(descriptor.fileno()).st_size, max_input)
        return OpenFileSource(descriptor, label)
    return RangedSource(_FileOrigin(file, is_whole=True), label)


class OpenFileSource:
    """A file of this machine, through a read-only descriptor of our own."""

    def __init__(self, descriptor: Descriptor, label: str) -> None:
        self.label, self._descriptor = label, descriptor
        self._state = self._current_state()
        self._window = messages.Window(uuid.uuid4().hex, 0, self._state.size or 0)

    @contextlib.contextmanager
    def open(self) -> Iterator[Opened]:
        self._check_unchanged()
        try:
            yield self._descriptor.fileno(), self._window
        except VideoError:
            self._check_unchanged()  # A file that is being rewritten only looks bad.
            raise
        self._check_unchanged()

    def identity(self, opened: Opened) -> bytes:
        return checksum_of(opened)

    def _current_state(self) -> Stamp:
        with as_source_errors():
            status = os.fstat(self._descriptor.fileno())
        return Stamp.of_stat(status)

    def _check_unchanged(self) -> None:
        if self._current_state() != self._state:
            raise SourceError("the file has changed since it was opened")

    def __reduce__(self) -> tuple[Any, ...]:
        with self.open() as opened:
            return MemorySource, (content_of(opened), self.label, self._window.key)


class _FileOrigin:
    url: str | None = None
    at_once, is_remote = 1, False

    def __init__(self, file: Any, *, is_whole: bool = False) -> None:
        self._file, self._is_whole = file, is_whole

    def prepare(self) -> None:
        if self._is_whole:
            _check_binary(self._file)

    def get(self, start: int, stop: int, max_input: float, group: CallGroup) -> Piece:
        file = self._file
        with in_turn(id(file)):  # Several sources may share a file, and so its position.
            group.check()
            if self._is_whole:
                with as_source_errors(Exception):  # No second try, which would find a pipe half read.
                    parts = _whole(file, max_input)
                return Piece(0, parts, Stamp(sum(map(len, parts))))
            with _keeping_position(file):
                size = _size_of(file)
                file.seek(min(start, size), os.SEEK_SET)
                return Piece(start, [bytes(file.read(max(min(stop, size) - start, 0)))], Stamp(size))


def _check_binary(file: Any) -> None:
    if hasattr(file, "readable") and not file.readable():
        raise ValueError("the file object is not open for reading")
    with as_source_errors():
        if not isinstance(file.read(0), bytes | bytearray | memoryview | None):
            raise TypeError('a file object must be opened in binary mode ("rb")')


def _whole(file: Any, max_input: float) -> list[bytes]:
    if not _can_seek(file):
        return parts_to_end(file, max_input, check_wanted)
    with _keeping_position(file):
        check_input(_size_of(file), max_input)
        file.seek(0, os.SEEK_SET)
        return parts_to_end(file, max_input, check_wanted)


def _can_seek(file: Any) -> bool:
    if hasattr(file, "seekable"):
        return bool(file.seekable())
    with suppress(AttributeError, OSError, NotImplementedError):  # A stream may have a `seek` that fails.
        _seek(file, 0, os.SEEK_CUR)
        return True
    return False


def _seek(file: Any, offset: int, whence: int) -> int:
    """Return the new position. An object that has `tell` need not return it from `seek`."""
    position = file.seek(offset, whence)
    position = file.tell() if hasattr(file, "tell") else position
    if position is None:
        raise OSError("the file object has no `tell`, and its `seek` does not return the position")
    return int(position)


def _size_of(file: Any) -> int:
    return _seek(file, 0, os.SEEK_END)


@contextlib.contextmanager
def _keeping_position(file: Any) -> Iterator[None]:
    position = _seek(file, 0, os.SEEK_CUR)
    try:
        yield
    finally:
        file.seek(position, os.SEEK_SET)


def _innermost(file: Any) -> Any:
    while attribute := _WRAPPERS.get(f"{type(file).__module__}.{type(file).__qualname__}"):
        if isinstance(file, io.BufferedRandom):
            with as_source_errors():
                file.flush()
        file = getattr(file, attribute)
    return file


def _reopened(file: Any) -> Descriptor | None:
    """A duplicate would let a worker write to a file that the caller has open for writing."""
    if type(file) is io.FileIO and file.readable() and sys.platform == "linux":
        with suppress(OSError):
            if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                return open_file(f"/proc/self/fd/{file.fileno()}", os.O_RDONLY)
    return None
