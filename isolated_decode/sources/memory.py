"""Sources that have to be copied into memory: buffers, and most file objects."""

import contextlib
import hashlib
import os
import sys
import threading
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from isolated_decode_worker.wire import memory_file, messages

from ..common.interruptions import Descriptor, open_memory, raise_if_interruption
from ..errors import SetupError, SourceError
from ..limits import check_size
from .local import Opened

_READ_BYTES = 8 << 20


class MemorySource:
    """Bytes, moved to a sealed memfd at first use, so that queued requests hold no descriptor."""

    def __init__(self, content: bytes, label: str, key: str | None = None) -> None:
        self.label, self.size = label, len(content)
        self._key = key
        self._content: bytes | Opened = content
        self._files: list[Descriptor] = []  # A read from a signal handler may make a second one.
        self._locks: dict[int, threading.RLock] = {}

    @contextlib.contextmanager
    def open(self) -> Iterator[Opened]:
        # A lock for each process: one that was held during a fork would stay held in the child.
        with self._locks.setdefault(os.getpid(), threading.RLock()):
            if isinstance(content := self._content, bytes):
                self._content = content = self._share(content)
        yield content

    def _share(self, content: bytes) -> Opened:
        with copying():
            self._files.append(memory := open_memory("isolated-decode-input"))
            descriptor = memory.fileno()
            rest = memoryview(content)
            while rest:
                rest = rest[os.write(descriptor, rest) :]
        memory_file.seal(descriptor, writable=False)
        return descriptor, messages.Window(self._key or uuid.uuid4().hex, 0, len(content))

    def identity(self, opened: Opened) -> bytes:
        """Return what names these very bytes in any process."""
        return checksum_of(opened)

    def __reduce__(self) -> tuple[Any, ...]:
        with self.open() as opened:  # The copy keeps the key, and so the index that was saved under it.
            return MemorySource, (content_of(opened), self.label, opened[1].key)


@contextlib.contextmanager
def copying() -> Iterator[None]:
    """The bytes are at hand, so the source is not to blame for what goes wrong here."""
    try:
        yield
    except OSError as error:
        raise_if_interruption(error)
        raise SetupError(f"a source could not be copied for a worker: {error}") from error


def checksum_of(opened: Opened) -> bytes:
    digest = hashlib.sha256()
    for part in _parts(opened):
        digest.update(part)
    return digest.digest()


def content_of(opened: Opened) -> bytes:
    return b"".join(_parts(opened))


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


def parts_to_end(file: Any, max_input: float, check: Callable[[], None] = lambda: None) -> list[bytes]:
    parts, size = [], 0
    while part := file.read(_READ_BYTES):
        parts.append(part)
        check_input(size := size + len(part), max_input)
        check()
    if part is None:
        raise SourceError("the file object is non-blocking, and has no data ready")
    return parts


def check_input(size: int, max_input: float) -> None:
    check_size("copying it into memory takes at least", size, "max_input", max_input, "pass a local path")
