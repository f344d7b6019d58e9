"""Answers from a scan file whether a source is known to be bad, so that training can leave it out."""

import os
from collections.abc import Callable
from typing import TypeAlias

from .. import SourceError
from ..common.interruptions import suppress
from ..sources import SourceLike, is_url, local_file, unwrapped
from . import storage
from .entries import Stamp, key_of, stamp_of
from .records import ScanRecord, from_fields, is_lasting, to_line
from .scan_file import checked_lines, raw_source

# A file's device and inode, however its path is spelled, and a member's offset and size.
_Identity: TypeAlias = tuple[int, int, tuple[int, int] | None]


def known_bad(scan_file: str | os.PathLike[str]) -> Callable[[SourceLike], bool]:
    """Return a test for paths, URLs, ByteRanges and Segments of these.

    Records that are stale or not lasting do not count. Only bad records are kept, and only a source with a
    bad file's name costs a call to the system.
    """
    return _KnownBad(scan_file)


class _KnownBad:
    def __init__(self, scan_file: str | os.PathLike[str]) -> None:
        self._names: set[tuple[str, tuple[int, int] | None]] = set()
        self._files: set[_Identity] = set()
        self._urls: dict[str, ScanRecord] = {}
        for record in _bad_records(scan_file):
            window = None if record.offset is None else (record.offset, record.size or 0)
            if not is_url(record.source):
                self._add_file(record, window)
            elif window is None:
                self._urls[record.source] = record

    def __call__(self, source: SourceLike) -> bool:
        source, _ = unwrapped(source)
        if (file := local_file(source)) is None:
            return isinstance(source, str) and self._is_bad_url(source)
        path, window = file
        if (path.rpartition("/")[2], window) in self._names:
            with suppress(OSError):
                status = os.stat(path)
                return (status.st_dev, status.st_ino, window) in self._files
        return False

    def _add_file(self, record: ScanRecord, window: tuple[int, int] | None) -> None:
        with suppress(OSError, ValueError):  # The second: no file can have that name.
            status = os.stat(record.source)
            if Stamp(status.st_size, status.st_mtime_ns).vouches_for(record):
                self._names.add((os.path.basename(record.source), window))
                self._files.add((status.st_dev, status.st_ino, window))

    def _is_bad_url(self, url: str) -> bool:
        record = self._urls.get(storage.public(url))
        try:
            return record is not None and stamp_of(url).vouches_for(record)
        except SourceError:
            return False


def _bad_records(scan_file: str | os.PathLike[str]) -> list[ScanRecord]:
    bad: dict[bytes, ScanRecord] = {}
    suspects: set[bytes | None] = {None}

    def is_needless(line: bytes) -> bool:
        """Most lines are sound and overrule nothing, and parsing them would take most of the time."""
        return b',"status":"ok",' in line and raw_source(line) not in suspects

    with open(scan_file, "rb") as file:
        for _, fields in checked_lines(file, scan_file, is_needless):
            if fields["status"] == "ok" or not is_lasting(fields["status"], fields.get("error")):
                bad.pop(key_of(fields), None)
            elif fields.get("row") is None:  # No source can name a Parquet row.
                bad[key_of(fields)] = record = from_fields({**fields, "info": None})
                suspects.add(raw_source(to_line(record)))
    return list(bad.values())
