"""Writes a scan file so that a scan can stop at any moment and carry on."""

import contextlib
import fcntl
import os
import stat
import time
from collections.abc import Callable, Iterator
from typing import IO

from ..common.interruptions import raise_if_interruption, suppress
from .entries import key_of
from .key_table import KeyTable
from .records import ScanRecord, to_line
from .scan_file import checked_lines, record_in

_SECONDS_BETWEEN_SYNCS = 5  # What a power cut can cost. A killed process loses nothing.


class Journal:
    """Holds the file's lock until it is closed. Nothing is written before the whole file proves a scan."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.realpath(path)
        with contextlib.ExitStack() as stack:
            self._file = stack.enter_context(_locked(self.path))
            self._places = stack.enter_context(contextlib.closing(KeyTable()))
            last = None
            with open(self._file.fileno(), "rb", closefd=False) as reader:
                reader.seek(0)
                for last, fields in checked_lines(reader, path):
                    self._places[key_of(fields)] = last
            self._mend_end(last)
            self._resources = stack.pop_all()
        self._last_sync = time.monotonic()

    def latest(self, key: bytes) -> ScanRecord | None:
        offset = self._places.get(key)
        return None if offset is None else record_in(self._line_at(offset))

    def append(self, key: bytes, record: ScanRecord) -> None:
        offset = self._end
        self._write(to_line(record))
        self._places[key] = offset
        if time.monotonic() > self._last_sync + _SECONDS_BETWEEN_SYNCS:
            with self._explained():
                os.fsync(self._file.fileno())
            self._last_sync = time.monotonic()

    def compact(self, is_kept: Callable[[bytes], bool]) -> None:
        """Replace the file with its latest lines, sorted. They are copied, so unknown keys survive."""
        folder, name = os.path.split(self.path)
        draft = os.path.join(folder, f".{name[:200]}.compacting")
        with suppress(FileNotFoundError):  # Left by a scan that was killed.
            os.unlink(draft)
        try:
            with self._explained(), open(draft, "xb") as file:
                os.fchmod(file.fileno(), stat.S_IMODE(os.fstat(self._file.fileno()).st_mode))
                file.writelines(self._line_at(offset) for key, offset in self._places.items() if is_kept(key))
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, self.path)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft)

    def close(self) -> None:
        self._resources.close()

    def _mend_end(self, last_record: int | None) -> None:
        line = b"" if last_record is None else self._line_at(last_record)
        self._end = (last_record or 0) + len(line)
        if self._end != os.fstat(self._file.fileno()).st_size:
            self._file.truncate(self._end)
        if line and not line.endswith(b"\n"):
            self._write(b"\n")

    def _line_at(self, offset: int) -> bytes:
        line, step = b"", 1024
        while (part := os.pread(self._file.fileno(), step, offset + len(line))) and b"\n" not in part:
            line, step = line + part, 2 * step
        return line + part[: part.find(b"\n") + 1]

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
def _locked(path: str) -> Iterator[IO[bytes]]:
    if os.path.exists(path) and not os.path.isfile(path):
        raise ValueError(f"{path} is not a scan file: it is not a regular file")
    os.makedirs(os.path.dirname(path), exist_ok=True)
    while True:
        with open(path, "a+b", buffering=0) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError as error:
                raise_if_interruption(error)
                raise BlockingIOError(f"another scan is writing to {path}") from None
            # A scan that finished in between has put another file under this name.
            if os.path.samestat(os.fstat(file.fileno()), os.stat(path)):
                holder = os.getpid()
                try:
                    yield file
                finally:
                    if holder == os.getpid():  # Closing is not enough while a forked child has a copy.
                        fcntl.flock(file, fcntl.LOCK_UN)
                return
