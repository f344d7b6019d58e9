"""Lists and sets that a dataset shares with its copies in DataLoader workers, however those are started.

Reading an item of a Python list writes to its reference count, so each forked worker slowly copies the whole
list, and a spawned one gets a copy at once. A `PackedList` pickles its items into one block, in a file in
memory that all workers read.
"""

import array
import contextlib
import fcntl
import functools
import hashlib
import multiprocessing.context
import multiprocessing.reduction
import operator
import os
import pickle
import weakref
from collections.abc import Iterable, Iterator, KeysView, Mapping, Sequence, Set
from typing import Any, cast

import numpy as np
import torch

from ..common.interruptions import open_memory
from ..corpus.jsonl import thread_lock
from ..sources import OnDemand, unwrapped

_CHUNK_BYTES = 8 << 20
_DIGEST_BYTES = 16
_SMALLEST_SHARED_BYTES = 1 << 20  # Less is not worth a descriptor: a run may have thousands of datasets.
_OFFSET_BYTES = 8


def packed(name: str, items: Any) -> Sequence[Any]:
    is_iterable = isinstance(items, Iterable) or _is_indexed(items)
    is_unordered = isinstance(items, Set) and not isinstance(items, KeysView)
    if not is_iterable or is_unordered or isinstance(items, str | bytes | bytearray | Mapping):
        raise TypeError(
            f"{name} must be a list, or another iterable with an order, not {type(items).__name__}"
        )
    is_array = isinstance(items, torch.Tensor) or (isinstance(items, np.ndarray) and items.dtype != object)
    # A sequence of whole videos may fetch each on demand, so it must not be walked through.
    if is_array or (_is_indexed(items) and len(items) and _is_bulky(items[0])):
        return cast(Sequence[Any], items)
    return PackedList(items)


class PackedList(Sequence[Any]):
    def __init__(self, items: Iterable[Any]) -> None:
        block, ends = bytearray(), array.array("q", [0])
        self._bulky: dict[int, Any] = {}
        for place, item in enumerate(items):
            if type(item) not in (str, int) and _is_bulky(item):
                self._bulky[place] = item
            else:
                block += pickle.dumps(item)
            ends.append(len(block))
        self._length, self._table = len(ends) - 1, len(block)
        block += ends.tobytes()
        self._block = SharedFile(block) if len(block) >= _SMALLEST_SHARED_BYTES else bytes(block)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[place] for place in range(self._length)[index]]
        place = position(index, self._length)
        if place in self._bulky:
            return self._bulky[place]
        entry = self._table + place * _OFFSET_BYTES
        start, end = array.array("q", self._block[entry : entry + 2 * _OFFSET_BYTES])
        return pickle.loads(self._block[start:end])


def position(index: Any, length: int) -> int:
    whole = operator.index(index)
    if not -length <= whole < length:
        raise IndexError(f"there is no sample {whole}; the dataset has {length}")
    return whole % length


def _is_indexed(items: Any) -> bool:
    """By position, that is. A pandas column is indexed by its labels."""
    return hasattr(items, "__getitem__") and hasattr(items, "__len__") and not hasattr(items, "iloc")


def _is_bulky(item: Any) -> bool:
    """These keep their data apart from their reference count, and would be slow or impossible to pickle."""
    if type(item) is dict:  # The cameras of one sample.
        return any(map(_is_bulky, item.values()))
    whole, _ = unwrapped(item)
    is_buffer = isinstance(whole, bytes | bytearray | memoryview | np.ndarray | torch.Tensor)
    return is_buffer or hasattr(whole, "read") or isinstance(whole, OnDemand)


class SharedFile:
    """A nameless file. A child process gets this very file, and any other pickle gets a copy."""

    def __init__(self, content: bytes | bytearray = b"", descriptor: int | None = None) -> None:
        if descriptor is None:
            with open_memory("isolated-decode-dataset") as memory:
                descriptor = os.dup(memory.fileno())
        self._descriptor = descriptor
        os.set_inheritable(self._descriptor, False)
        weakref.finalize(self, os.close, self._descriptor).atexit = False
        self.append(content)

    def __len__(self) -> int:
        return os.fstat(self._descriptor).st_size

    def __getitem__(self, span: slice) -> bytes:
        starts = range(span.start, span.stop, _CHUNK_BYTES)
        return b"".join(os.pread(self._descriptor, min(_CHUNK_BYTES, span.stop - at), at) for at in starts)

    def append(self, content: bytes | bytearray) -> None:
        rest = memoryview(content)
        while rest:
            rest = rest[os.pwrite(self._descriptor, rest, len(self)) :]

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        # Not flock, whose lock belongs to the open file, which all these processes share.
        with thread_lock():
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.lockf(self._descriptor, fcntl.LOCK_UN)

    def __reduce__(self) -> tuple[Any, ...]:
        if multiprocessing.context.get_spawning_popen() is None:
            return SharedFile, (self[0 : len(self)],)
        return _inherit, (multiprocessing.reduction.DupFd(self._descriptor),)


class SharedSet:
    """Which strings have been seen, by any of the processes."""

    def __init__(self) -> None:
        self._salt = os.urandom(_DIGEST_BYTES)
        self._digests = _digests_of_all_sets()

    def add_if_new(self, text: str) -> bool:
        digest = hashlib.blake2b(ascii(text).encode(), digest_size=_DIGEST_BYTES, salt=self._salt).digest()
        return self._digests.add_if_new(digest)


class _Digests:
    def __init__(self) -> None:
        self._file = SharedFile()
        self._digests: set[bytes] = set()

    def add_if_new(self, digest: bytes) -> bool:
        with self._file.locked():
            added = self._file[len(self._digests) * _DIGEST_BYTES : len(self._file)]
            self._digests.update(added[at : at + _DIGEST_BYTES] for at in range(0, len(added), _DIGEST_BYTES))
            if is_new := digest not in self._digests:
                self._file.append(digest)
        return is_new


@functools.cache
def _digests_of_all_sets() -> _Digests:
    """A run may mix thousands of datasets, and a fork server passes on at most 256 descriptors."""
    return _Digests()


def _inherit(handle: Any) -> SharedFile:
    return SharedFile(descriptor=handle.detach())
