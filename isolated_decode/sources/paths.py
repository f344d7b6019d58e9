"""Sources that are files on this machine."""

import contextlib
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass

from isolated_decode_worker.wire import messages

from .. import arguments
from ..errors import SetupError, SourceError, VideoError
from ..supervisor import standard_streams
from .failures import as_source_errors
from .protocol import Opened


@dataclass(frozen=True)
class ByteRange:
    """A video that is `size` bytes of a larger file, such as a member of a tar."""

    path: str | os.PathLike[str]
    offset: int
    size: int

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
        # Not abspath, which would resolve ".." without regard to symbolic links.
        self._path = path if os.path.isabs(path) or not path else os.path.join(_working_directory(), path)
        self._window = window
        self._identity: tuple[int, int] | None = None

    @contextlib.contextmanager
    def open(self) -> Iterator[Opened]:
        standard_streams.plug()
        with as_source_errors():
            # O_NONBLOCK, because opening a named pipe would otherwise wait for a writer.
            descriptor = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        try:
            status = self._unchanged_status(descriptor)
            offset, size = self._window or (0, status.st_size)
            if offset + size > status.st_size:
                raise SourceError(
                    f"the range ends past the end of the file, which has {status.st_size} bytes"
                )
            key = f"{status.st_dev} {status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns} {offset} {size}"
            try:
                yield descriptor, messages.Source(key, offset, size)
            except VideoError:
                self._unchanged_status(descriptor)  # A file that is being rewritten only looks bad.
                raise
            self._unchanged_status(descriptor)
        finally:
            os.close(descriptor)

    def _unchanged_status(self, descriptor: int) -> os.stat_result:
        with as_source_errors():
            status = os.fstat(descriptor)
        if stat.S_ISDIR(status.st_mode):
            raise SourceError("it is a folder, not a file")
        if not stat.S_ISREG(status.st_mode):
            raise SourceError("it is not a regular file; to read a pipe, pass it as an open binary file")
        identity = status.st_size, status.st_mtime_ns
        if self._identity not in (None, identity):
            raise SourceError("the file has changed since it was opened")
        self._identity = identity
        return status


def _working_directory() -> str:
    try:
        return os.getcwd()
    except OSError as error:
        raise SetupError(f"a relative path needs the working directory: {error.strerror}") from error
