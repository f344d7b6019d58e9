"""Turns whatever holds a video into a descriptor for the worker. No byte of it is looked at here."""

import contextlib
import errno
import os
import re
import stat
import sys
import threading
import uuid
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any, Protocol, TypeAlias

import numpy as np

from isolated_decode_worker.wire import memory_file, messages

from . import arguments
from .errors import DecodeError, SetupError, SourceError, SourceNotFoundError, VideoError, naming
from .extras import import_extra
from .limits import check_size
from .supervisor import standard_streams
from .text import printable

URL = re.compile(r"([a-z][a-z0-9+.-]*::)*[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_PASSWORD = re.compile(r"(?<=://)([^/@:]*):[^/]*@")
_READ_BYTES = 8 << 20
_SILENT_SECONDS = 60
_MACHINE_IS_SHORT = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOSPC)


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


# Any stands for arrays and tensors.
SourceLike: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | ByteRange | Any
Opened: TypeAlias = tuple[int, messages.Source]


class Source(Protocol):
    @property
    def label(self) -> str: ...
    def open(self) -> contextlib.AbstractContextManager[Opened]: ...


def to_source(source: SourceLike, max_input: float) -> Source:
    """Take what must be taken before the call returns: a buffer's content, a path's folder."""
    if isinstance(source, ByteRange):
        return FileSource(os.fsdecode(source.path), (source.offset, source.size))
    if isinstance(source, str) and URL.match(source):
        if source.startswith("file://"):
            return FileSource(source.removeprefix("file://"))
        return UrlSource(source, max_input)
    if isinstance(source, str | os.PathLike):
        return FileSource(os.fsdecode(source))
    if hasattr(source, "read"):
        name = getattr(source, "name", None)
        label = name if isinstance(name, str) else f"<{type(source).__name__}>"
        with naming(label):
            return MemorySource(_content_of_file(source, max_input), label)
    view = _view_of_buffer(source)
    label = f"<{view.nbytes} bytes>"
    with naming(label):
        _check_input(view.nbytes, max_input)
    return MemorySource(source if type(source) is bytes else view.tobytes(), label)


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


class MemorySource:
    """Bytes, moved to a sealed memfd at first use, so that queued requests hold no descriptor."""

    def __init__(self, content: bytes, label: str) -> None:
        self.label = label
        self._content: bytes | Opened = content
        self._locks: dict[int, threading.Lock] = {}

    def _fetch(self) -> bytes | Opened:
        return self._content

    @contextlib.contextmanager
    def open(self) -> Iterator[Opened]:
        # A lock for each process: one that was held during a fork would stay held in the child.
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            content = self._fetch()
            if isinstance(content, bytes):
                self._content = content = self._share(content)
        yield content

    def _share(self, content: bytes) -> Opened:
        standard_streams.plug()
        try:
            descriptor = memory_file.create("isolated-decode-input")
            weakref.finalize(self, os.close, descriptor).atexit = False
            with open(descriptor, "wb", closefd=False) as file:
                file.write(content)
        except OSError as error:  # The bytes are at hand, so the source is not to blame.
            raise SetupError(f"a source could not be copied for a worker: {error}") from error
        memory_file.seal(descriptor, writable=False)
        return descriptor, messages.Source(uuid.uuid4().hex, 0, len(content))

    def __reduce__(self) -> tuple[Any, ...]:
        with self.open() as (descriptor, window):
            starts = range(0, window.size, _READ_BYTES)
            return MemorySource, (
                b"".join(os.pread(descriptor, _READ_BYTES, at) for at in starts),
                self.label,
            )


class UrlSource(MemorySource):
    """Downloaded whole at first use, in this process: workers have no network."""

    def __init__(self, url: str, max_input: float) -> None:
        import_extra("fsspec", "remote", "reading a URL")
        super().__init__(b"", without_password(url))
        self._url = url
        self._max_input = max_input

    def _fetch(self) -> bytes | Opened:
        if not isinstance(self._content, bytes):
            return self._content
        filesystem, path = filesystem_of(self._url)
        with as_source_errors(Exception):
            size = filesystem.info(path).get("size") or 0
            _check_input(size, self._max_input)
            # One plain request: many web servers cannot send ranges.
            streaming = {"block_size": 0, "size": size} if is_web(self._url) else {}
            with filesystem.open(path, "rb", **streaming) as file:
                content = _read_to_end(file, self._max_input)
        if len(content) < size:  # An answer that has no length of its own just ends when the connection does.
            raise SourceError(f"the download ended after {len(content)} of {size} bytes")
        return content


def _working_directory() -> str:
    try:
        return os.getcwd()
    except OSError as error:
        raise SetupError(f"a relative path needs the working directory: {error.strerror}") from error


def is_web(url: str) -> bool:
    return url.lower().startswith(("http:", "https:"))


def filesystem_of(url: str) -> tuple[Any, str]:
    """Return fsspec's file system for a URL, and its own name for the file."""
    fsspec = import_extra("fsspec", "remote", "reading a URL")
    # A remembered listing holds sizes, and a file that has grown since would be read cut off.
    options: dict[str, Any] = {"use_listings_cache": False}
    # Some file systems connect at once, or open an archive, and each has errors of its own.
    with as_source_errors(Exception):
        try:
            if is_web(url):
                import aiohttp

                # By default it gives up on any download after five minutes, however well that is going.
                patience = aiohttp.ClientTimeout(sock_connect=_SILENT_SECONDS, sock_read=_SILENT_SECONDS)
                options["client_kwargs"] = {"timeout": patience}
            filesystem, path = fsspec.core.url_to_fs(url, **options)
        except ImportError as error:
            message = f"fsspec needs another package to read {without_password(url)}: {error}"
            raise SetupError(message) from error
    return filesystem, path


def _view_of_buffer(source: Any) -> memoryview:
    torch = sys.modules.get("torch")
    if torch and isinstance(source, torch.Tensor):
        if source.dtype != torch.uint8 or source.device.type != "cpu":
            raise TypeError(
                f"a tensor source must be uint8 on the CPU, not {source.dtype} on {source.device}"
            )
        source = source.numpy()
    if isinstance(source, np.ndarray) and (source.dtype != np.uint8 or source.ndim != 1):
        raise TypeError(
            f"an array source must be a file's bytes as 1-D uint8, not {source.dtype} of shape {source.shape}"
        )
    try:
        return memoryview(source)
    except TypeError:
        kinds = "a path, a URL, bytes, a uint8 array, a binary file or a ByteRange"
        raise TypeError(f"a source must be {kinds}, not {type(source).__name__}") from None


def _content_of_file(file: Any, max_input: float) -> bytes:
    if hasattr(file, "readable") and not file.readable():
        raise ValueError("the file object is not open for reading")
    with as_source_errors():
        if not isinstance(file.read(0), bytes | bytearray | None):
            raise TypeError('a file object must be opened in binary mode ("rb")')
    with as_source_errors(Exception):  # Archives and decompressors have errors of their own.
        can_seek = (
            file.seekable() if hasattr(file, "seekable") else hasattr(file, "seek") and hasattr(file, "tell")
        )
        if not can_seek:
            return _read_to_end(file, max_input)
        position = file.tell()
        try:
            file.seek(0, os.SEEK_END)
            _check_input(file.tell(), max_input)
            file.seek(0)
            return _read_to_end(file, max_input)
        finally:
            file.seek(position)


def _read_to_end(file: Any, max_input: float) -> bytes:
    parts, size = [], 0
    while part := file.read(_READ_BYTES):
        parts.append(part)
        size += len(part)
        _check_input(size, max_input)
    if part is None:
        raise SourceError("the file object is non-blocking, and has no data ready")
    return b"".join(parts)


def _check_input(size: int, max_input: float) -> None:
    check_size("copying it into memory takes at least", size, "max_input", max_input, "pass a local path")


@contextlib.contextmanager
def as_source_errors(caught: type[Exception] = OSError) -> Iterator[None]:
    try:
        yield
    except DecodeError:
        raise
    except caught as raised:
        error = _true_cause(raised)
        number = getattr(error, "errno", None)
        reason = without_password(getattr(error, "strerror", None) or f"{type(error).__name__}: {error}")
        if number in _MACHINE_IS_SHORT:
            raise SetupError(f"a source could not be opened: {reason}") from raised
        is_absent = isinstance(error, FileNotFoundError | NotADirectoryError)
        is_absent |= getattr(error, "status", None) in (404, 410)
        failure = SourceNotFoundError("no such file") if is_absent else SourceError(printable(reason))
        failure.errno = number if isinstance(number, int) else None
        raise failure from raised


def _true_cause(error: BaseException) -> BaseException:
    # fsspec's HTTP client says FileNotFoundError whatever went wrong.
    cause = error.__cause__
    if cause and (type(cause).__module__.startswith("aiohttp") or isinstance(cause, TimeoutError)):
        return cause
    return error


def without_password(text: str) -> str:
    return _PASSWORD.sub(r"\1:***@", text)
