"""A folder of frame indexes that processes share. They are opaque here: only workers parse them."""

import contextlib
import hashlib
import logging
import os
import uuid

from isolated_decode_worker.wire.messages import MAX_SAVED_INDEX_BYTES

from ..common.interruptions import raise_if_interruption, suppress

_DIGEST_BYTES = 32
_unwritable: set[str] = set()


def load(folder: str, identity: bytes) -> bytes | None:
    """An entry starts with a digest of its identity and its index, so a torn or foreign one is a miss."""
    with suppress(OSError), open(_path(folder, identity), "rb", opener=_without_waiting) as file:
        size = min(os.fstat(file.fileno()).st_size, _DIGEST_BYTES + MAX_SAVED_INDEX_BYTES)
        entry = file.read(size) if size else b""
        if entry[:_DIGEST_BYTES] == _digest(identity, index := entry[_DIGEST_BYTES:]):
            return index
    return None


def store(folder: str, identity: bytes, index: bytes) -> None:
    """A cache that cannot be written only costs time, so that is logged once and is no error."""
    path = _path(folder, identity)
    unfinished = f"{path}.{uuid.uuid4().hex}.tmp"
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(unfinished, "xb") as file:
            file.writelines([_digest(identity, index), index])
        os.replace(unfinished, path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(unfinished)
        if not isinstance(error, OSError):
            raise
        raise_if_interruption(error)
        if folder not in _unwritable:
            _unwritable.add(folder)
            logging.getLogger("isolated_decode").warning("The index cache cannot be written: %s", error)


def _path(folder: str, identity: bytes) -> str:
    name = hashlib.sha256(identity).hexdigest()
    return os.path.join(folder, name[:2], f"{name[2:]}.index")


def _digest(identity: bytes, index: bytes) -> bytes:
    return hashlib.sha256(hashlib.sha256(identity).digest() + index).digest()


def _without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)  # A named pipe would wait for a writer.
