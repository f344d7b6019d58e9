"""Sources that have to be copied into memory: buffers and file objects."""

import contextlib
import hashlib
import os
import sys
import threading
import uuid
from collections.abc import Iterator
from typing import Any

import numpy as np

from isolated_decode_worker.wire import memory_file, messages

from ..common.descriptors import Descriptor, open_memory
from ..common.interruptions import raise_if_interruption
from ..errors import SetupError, SourceError
from ..limits import check_size
from .failures import as_source_errors
from .paths import Opened

_READ_BYTES = 8 << 20


class MemorySource:
    """Bytes, moved to a sealed memfd at first use, so that queued requests hold no descriptor."""

    def __init__(self, content: bytes, label: str, key: str | None = None) -> None:
        self.label = label
        self._key = key
        self._content: bytes | Opened = content
        self._files: list[Descriptor] = []  # A read from a signal handler may make a second one.
        self._locks: dict[int, threading.RLock] = {}

    def _fetch(self) -> bytes | Opened:
        return self._content

    @contextlib.contextmanager
    def open(self) -> Iterator[Opened]:
        # A lock for each process: one that was held during a fork would stay held in the child.
        with self._locks.setdefault(os.getpid(), threading.RLock()):
            content = self._fetch()
            if isinstance(content, bytes):
                self._content = content = self._share(content)
        yield content

    def _share(self, content: bytes) -> Opened:
        try:
            self._files.append(memory := open_memory("isolated-decode-input"))
            descriptor = memory.fileno()
            rest = memoryview(content)
            while rest:
                rest = rest[os.write(descriptor, rest) :]
        except OSError as error:  # The bytes are at hand, so the source is not to blame.
            raise_if_interruption(error)
            raise SetupError(f"a source could not be copied for a worker: {error}") from error
        memory_file.seal(descriptor, writable=False)
        return descriptor, messages.Window(self._key or uuid.uuid4().hex, 0, len(content))

    def identity(self, opened: Opened) -> bytes:
        """Return what names these very bytes in any process."""
        digest = hashlib.sha256()
        for part in _parts(opened):
            digest.update(part)
        return digest.digest()

    def __reduce__(self) -> tuple[Any, ...]:
        with self.open() as opened:  # The copy keeps the key, and so the index that was saved under it.
            return MemorySource, (b"".join(_parts(opened)), self.label, opened[1].key)


def _parts(opened: Opened) -> Iterator[bytes]:
    descriptor, window = opened
    for start in range(0, window.size, _READ_BYTES):
        yield os.pread(descriptor, min(_READ_BYTES, window.size - start), start)


def view_of_buffer(source: Any) -> memoryview:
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
    except TypeError as error:
        raise_if_interruption(error)
        kinds = "a path, a URL, bytes, a uint8 array, a binary file or a ByteRange"
        raise TypeError(f"a source must be {kinds}, not {type(source).__name__}") from None


def content_of_file(file: Any, max_input: float) -> bytes:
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
            return read_to_end(file, max_input)
        position = file.tell()
        try:
            file.seek(0, os.SEEK_END)
            check_input(file.tell(), max_input)
            file.seek(0)
            return read_to_end(file, max_input)
        finally:
            file.seek(position)


def read_to_end(file: Any, max_input: float) -> bytes:
    parts, size = [], 0
    while part := file.read(_READ_BYTES):
        parts.append(part)
        size += len(part)
        check_input(size, max_input)
    if part is None:
        raise SourceError("the file object is non-blocking, and has no data ready")
    return b"".join(parts)


def check_input(size: int, max_input: float) -> None:
    check_size("copying it into memory takes at least", size, "max_input", max_input, "pass a local path")
