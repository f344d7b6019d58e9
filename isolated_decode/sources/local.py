"""Sources that are files on this machine."""

import contextlib
import operator
import os
import stat
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from isolated_decode_worker.wire import messages

from ..common import arguments
from ..common.interruptions import open_file, raise_if_interruption, suppress
from ..errors import SetupError, SourceError, VideoError
from .failures import as_source_errors, source_error
from .secrets import masked_url
from .stamp import Stamp

Opened = tuple[int, messages.Window]  # A descriptor, and where in it the video is.

_SAMPLES, _SAMPLE_BYTES = 5, 64 << 10
# O_NONBLOCK, in case it has just become a named pipe, which would wait for a writer.
_FLAGS = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY
_state_of = operator.attrgetter("st_dev", "st_ino", "st_size", "st_mtime_ns", "st_ctime_ns")


@dataclass(frozen=True)
class ByteRange:
    """A video that is `size` bytes of a larger file, such as a member of a tar. `path` may be a URL."""

    path: str | os.PathLike[str]
    offset: int
    size: int

    def __repr__(self) -> str:
        path = masked_url(self.path) if isinstance(self.path, str) else self.path
        return f"ByteRange(path={path!r}, offset={self.offset}, size={self.size})"

    def __post_init__(self) -> None:
        os.fspath(self.path)
        for name in ("offset", "size"):
            object.__setattr__(self, name, arguments.count(name, getattr(self, name), least=0))


class FileSource:
    """A path, and what the file was like when first opened. It holds no descriptor between requests."""

    def __init__(self, path: str, window: tuple[int, int] | None = None) -> None:
        if "\0" in path:
            raise ValueError("a path cannot contain a null character")
        self.label = path if window is None else f"{path}[{window[0]}:{sum(window)}]"
        self._path = absolute(path)
        self._window = window
        self._stamp: Stamp | None = None
        self._checksum: int | None = None
        self._last_seen: tuple[os.stat_result, messages.Window] | None = None
        self.is_kept = False  # It will be opened again and again, perhaps much later and on another machine.

    @contextlib.contextmanager
    def open(self) -> Iterator[Opened]:
        try:
            if stat.S_ISREG(mode := os.stat(self._path).st_mode):
                file = open_file(self._path, _FLAGS)
        except OSError as error:
            raise source_error(error) from error
        _require_regular(mode)
        with file:
            descriptor = file.fileno()
            try:
                yield descriptor, self._unchanged_window(descriptor)
            except VideoError:
                self._unchanged_window(descriptor)  # A file that is being rewritten only looks bad.
                raise
            self._unchanged_window(descriptor)

    def identity(self, opened: Opened) -> bytes:
        """Return what names these very bytes in any process, on any machine that has the same path."""
        assert self._last_seen  # As it was when opened, since it may have grown after its window was taken.
        status = self._last_seen[0]
        facts = self._window, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return os.fsencode(f"{facts} {os.path.realpath(self._path)}")

    def _unchanged_window(self, descriptor: int) -> messages.Window:
        try:
            status = os.fstat(descriptor)
        except OSError as error:
            raise source_error(error) from error
        lacks_checksum = self.is_kept and self._checksum is None
        if (last := self._last_seen) and _state_of(status) == _state_of(last[0]) and not lacks_checksum:
            return last[1]
        _require_regular(status.st_mode)
        stamp = Stamp.of_stat(status)
        with as_source_errors():
            if self._stamp not in (None, stamp) or self._is_impostor(descriptor, status):
                raise SourceError("the file has changed since it was opened")
        offset, size = window_in(status.st_size, self._window)
        window = messages.Window(f"{_state_of(status)} {offset} {size}", offset, size)
        self._stamp, self._last_seen = stamp, (status, window)
        return window

    def _is_impostor(self, descriptor: int, status: os.stat_result) -> bool:
        """Say whether other bytes hide behind the same size and modification time.

        A new ctime alone proves nothing, since chmod and link set it too. Nor does a new inode alone, since
        FUSE renumbers files. An inode can also be written over or used again, which the checksum is for.
        """
        last = self._last_seen[0] if self._last_seen else status
        if (
            status.st_ctime_ns != last.st_ctime_ns
            and status.st_dev == last.st_dev
            and status.st_ino != last.st_ino
        ):
            return True
        if not self.is_kept:
            return False
        checksum = _checksum_in(descriptor, status.st_size, self._window)
        if self._checksum is None:
            self._checksum = checksum
        return checksum != self._checksum

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_last_seen": None}  # Inodes mean nothing on another machine.


def absolute(path: str) -> str:
    """`abspath` alone would resolve ".." without regard to symbolic links."""
    if not path or "\0" in path:  # No file has such a name, and what opens it says so.
        return path
    path = path if os.path.isabs(path) else os.path.join(_working_directory(), path)
    above, dots, below = f"{path}/".rpartition("/../")
    return os.path.normpath(os.path.join(os.path.realpath(above + dots), below.lstrip("/")) if dots else path)


def window_in(file_size: int, window: tuple[int, int] | None) -> tuple[int, int]:
    offset, size = window or (0, file_size)
    if offset + size > file_size:
        raise SourceError(f"the range ends past the end of the file, which has {file_size} bytes")
    return offset, size


def _require_regular(mode: int) -> None:
    if stat.S_ISDIR(mode):
        raise SourceError("it is a folder, not a file")
    if not stat.S_ISREG(mode):
        raise SourceError("it is not a regular file; to read a pipe, pass it as an open binary file")


def sampled_checksum(path: str, window: tuple[int, int] | None) -> int | None:
    """Scan files store this, so it must stay the same in every release."""
    with suppress(OSError, ValueError):
        if stat.S_ISREG((status := os.stat(path)).st_mode):
            with open_file(path, _FLAGS) as file:
                return _checksum_in(file.fileno(), status.st_size, window)
    return None


def _checksum_in(descriptor: int, file_size: int, window: tuple[int, int] | None) -> int:
    """Cover all of a small video. Of a large one, cover a few parts and both ends, where an index lies."""
    offset, size = (min(number, file_size) for number in window or (0, file_size))
    length, checksum = min(-(-size // _SAMPLES), _SAMPLE_BYTES), 0
    for sample in range(_SAMPLES):
        start = offset + (size - length) * sample // (_SAMPLES - 1)
        checksum = zlib.crc32(os.pread(descriptor, length, start), checksum)
    return checksum


def _working_directory() -> str:
    try:
        return os.getcwd()
    except OSError as error:
        raise_if_interruption(error)
        raise SetupError(f"a relative path needs the working directory: {error.strerror}") from error
