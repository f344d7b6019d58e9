"""Files of JSON lines that outlive a crash at any byte: scan files, quarantines and skip logs.

A line is written in one piece, and counts once it is valid JSON. A writer that is killed, or a full disk,
leaves a torn line: a beginning without an end or, after a power cut, zeros. Readers skip such a line, and the
next writer puts its own on a new one. Any other bad line is an error, so that a file of another kind is never
written to. Many processes may append to a file at once, or one may hold it alone and also replace it.
"""

import codecs
import contextlib
import fcntl
import functools
import json
import os
import stat
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from ..common.interruptions import raise_if_interruption, suppress
from ..common.text import printable

FORMAT = 1
RECORD_START = b'{"format":1,"source":"'
Fields = dict[str, Any]  # A record as its line has it.
Check = Callable[[Fields], None]  # Raises a ValueError that says why these fields are no record.

_LONGEST_LINE, _LONGEST_STEM = 1 << 28, 200
_SECONDS_BETWEEN_SYNCS = 5  # What a power cut can cost. A killed process loses nothing.
_thread_locks: dict[int, threading.Lock] = {}


def thread_lock() -> threading.Lock:
    """Return this process's own lock: one that was held during a fork would stay held in the child."""
    return _thread_locks.setdefault(os.getpid(), threading.Lock())


def parsed(line: bytes) -> Any:
    return json.loads(line.removeprefix(codecs.BOM_UTF8).decode(errors="surrogateescape"))


def checked_lines(
    file: IO[bytes],
    name: str | os.PathLike[str],
    kind: str,
    check: Check,
    *,
    follows_records: bool = False,
    is_needless: Callable[[bytes], bool] = lambda line: False,
) -> Iterator[tuple[int, Fields]]:
    """Yield each record's offset and fields. Before the first record, less passes for a torn line."""
    end = 0
    for number, line in enumerate(_lines(file), 1):
        end += len(line)
        line = _after_torn_part(line)
        if follows_records and is_needless(line):
            continue
        try:
            if (fields := _value_or_none(line, follows_records)) is None:
                continue
            if not _is_newer(fields):
                check(fields)
        except ValueError as error:
            raise_if_interruption(error)
            raise ValueError(printable(f"{name} is not a {kind}: line {number}: {error}")) from None
        if (version := fields["format"]) > FORMAT:
            raise ValueError(printable(f"{name} has format {version}, which needs a newer isolated_decode"))
        follows_records = True
        yield end - len(line), fields


def _lines(file: IO[bytes]) -> Iterator[bytes]:
    while line := file.readline(_LONGEST_LINE):
        yield line
        if not line.endswith(b"\n") and len(line) < _LONGEST_LINE:
            return  # Someone may still be writing this line, and the rest would look like another one.


def _is_newer(fields: Any) -> bool:
    if not isinstance(fields, dict):
        raise ValueError("it is not a JSON object")
    if (version := fields.get("format")) is None:
        raise ValueError('it has no "format"')
    if version != FORMAT and not (type(version) is int and version > FORMAT):
        raise ValueError(f'its "format" is {version!r}')
    return bool(version != FORMAT)


def _after_torn_part(line: bytes) -> bytes:
    """Where files are joined, one's torn end shares a line with the next one's first record."""
    start = line.rfind(RECORD_START)
    if start > 0 and _is_torn(line, True) and _value_or_none(line, True) is None:
        return line[start:]
    return line.lstrip(b"\0") or line


def _value_or_none(line: bytes, follows_records: bool) -> Any:
    try:
        return parsed(line) or False
    except (ValueError, RecursionError) as error:
        raise_if_interruption(error)
        if _is_torn(line, follows_records):
            return None
        raise ValueError("it is not JSON") from None


def _is_torn(line: bytes, follows_records: bool) -> bool:
    if follows_records:  # After a power cut, the end of a file can read as zeros.
        return line.lstrip(b"\0").strip()[:1] in (b"", b"{")
    opens_a_document = line.strip() == b"{" and line.endswith(b"\n")
    start = line.strip().replace(b" ", b"")[: len(RECORD_START)]
    return RECORD_START.startswith(start) and not opens_a_document


class JsonLines:
    """A file to which other threads, processes and machines append too. It holds no descriptor."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._inode = self._bytes_read = 0
        if not os.path.exists(path):  # So that a path that cannot be written fails now.
            os.makedirs(os.path.dirname(path), exist_ok=True)
            open(path, "ab").close()

    def starts_like(self, prefix: bytes) -> bool:
        """Raise OSError if it cannot be appended to."""
        with thread_lock(), open(self.path, "a+b") as file:
            file.seek(0)
            return prefix.startswith(file.read(len(prefix)).strip(b"\0"))

    def append(self, line: bytes) -> None:
        with self.locked() as file:
            self.write(file, line)

    @contextlib.contextmanager
    def locked(self) -> Iterator[IO[bytes]]:
        # Closing any descriptor of a file drops its process's `lockf`, so readers take the thread lock too.
        with thread_lock(), open(self.path, "a+b") as file:
            # Appending is not atomic on NFS. Some cluster file systems have no locks, but there it is.
            with suppress(OSError):
                fcntl.lockf(file, fcntl.LOCK_EX)
            yield file

    @staticmethod
    def write(file: IO[bytes], line: bytes) -> None:
        """Append to the file that `locked` gave."""
        file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
        is_torn = file.read(1) not in (b"", b"\n")
        file.write(b"\n" * is_torn + line + b"\n")

    def has_news(self) -> bool:
        status = os.stat(self.path)
        return (status.st_ino, status.st_size) != (self._inode, self._bytes_read)

    def read_on(self, file: IO[bytes], kind: str, check: Check) -> tuple[bool, list[Fields]]:
        """Return whether the file was edited, and its records: all if it was, and otherwise the new ones."""
        status = os.fstat(file.fileno())
        file.seek(max(self._bytes_read - 1, 0))
        was_edited = status.st_ino != self._inode or (self._bytes_read > 0 and file.read(1) != b"\n")
        start = file.seek(0 if was_edited else self._bytes_read)
        found = list(checked_lines(file, self.path, kind, check, follows_records=True))
        end = file.tell()
        file.seek(last := start + (found[-1][0] if found else 0))
        # A last line without its end is read again, since someone may still be writing it.
        self._inode, self._bytes_read = status.st_ino, last + file.read(end - last).rfind(b"\n") + 1
        return was_edited, [fields for _, fields in found]


class SoleWriter:
    """Holds a file's lock until it is closed. Nothing is written before all its lines have been checked."""

    def __init__(self, path: str, kind: str, check: Check, on_record: Callable[[int, Fields], None]) -> None:
        self.path = path
        if os.path.exists(path) and not os.path.isfile(path):
            raise ValueError(f"{path} is not a {kind}: it is not a regular file")
        with contextlib.ExitStack() as stack:
            self._file, last = stack.enter_context(_alone_with(path)), None
            with open(self._file.fileno(), "rb", closefd=False) as reader:
                reader.seek(0)
                for last, fields in checked_lines(reader, path, kind, check):
                    on_record(last, fields)
            self._mend_end(last)
            self.close = stack.pop_all().close
        self._last_sync = time.monotonic()

    def line_at(self, offset: int) -> bytes:
        line, step = b"", 1024
        while (part := os.pread(self._file.fileno(), step, offset + len(line))) and b"\n" not in part:
            line, step = line + part, 2 * step
        return line + part[: part.find(b"\n") + 1]

    def append(self, line: bytes) -> int:
        """Return the line's offset."""
        offset = self._end
        self._write(line)
        if time.monotonic() > self._last_sync + _SECONDS_BETWEEN_SYNCS:
            with self._explained():
                os.fsync(self._file.fileno())
            self._last_sync = time.monotonic()
        return offset

    def replace(self, lines: Iterable[bytes]) -> None:
        """Put a file of these lines in this one's place, all at once."""
        with self._explained(), replacing(Path(self.path)) as file:
            file.writelines(lines)

    def _mend_end(self, last_record: int | None) -> None:
        line = b"" if last_record is None else self.line_at(last_record)
        self._end = (last_record or 0) + len(line)
        if self._end != os.fstat(self._file.fileno()).st_size:
            self._file.truncate(self._end)
        if line and not line.endswith(b"\n"):
            self._write(b"\n")

    def _write(self, data: bytes) -> None:
        with self._explained():
            while data:
                written = self._file.write(data)
                self._end, data = self._end + written, data[written:]

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise_if_interruption(error)
            message = f"{self.path} cannot be written ({error.strerror}); the same scan carries on from here"
            raise OSError(error.errno, message) from error


@contextlib.contextmanager
def replacing(target: Path, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """Write a file that appears whole or not at all. It keeps an earlier one's group and mode.

    The draft always has the same name, so that the next run removes one that a killed run left.
    """
    draft = target.with_name(f".{os.fsdecode(os.fsencode(target.name)[:_LONGEST_STEM])}.unfinished")
    earlier = target.stat() if target.exists() else None
    with suppress(FileNotFoundError), draft.open("r+b") as left:
        _lock(left, target)
        draft.unlink()
    with open(draft, "xb", opener=functools.partial(os.open, mode=0o600 if earlier else mode)) as file:
        try:
            _lock(file, target)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if earlier:
                with suppress(PermissionError):  # Only its members may give a file to a group.
                    os.fchown(file.fileno(), -1, earlier.st_gid)
                with suppress(PermissionError):  # Some file systems have no modes.
                    os.fchmod(file.fileno(), stat.S_IMODE(earlier.st_mode))
            draft.replace(target)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise


def _lock(draft: IO[bytes], target: Path) -> None:
    try:
        fcntl.flock(draft, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise FileExistsError(f"another process is writing {target}") from None
    except OSError as error:  # Some network file systems have no locks.
        raise_if_interruption(error)


@contextlib.contextmanager
def _alone_with(path: str) -> Iterator[IO[bytes]]:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    while True:
        with open(path, "a+b", buffering=0) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError as error:
                raise_if_interruption(error)
                raise BlockingIOError(f"another scan is writing to {path}") from None
            # A writer that finished in between has put another file under this name.
            if os.path.samestat(os.fstat(file.fileno()), os.stat(path)):
                holder = os.getpid()
                try:
                    yield file
                finally:
                    if holder == os.getpid():  # Closing is not enough while a forked child has a copy.
                        fcntl.flock(file, fcntl.LOCK_UN)
                return
