"""Reads scan files, finished or not, and writes one so that a scan can stop at any moment and carry on.

A scan appends a line for each video, and a video's last line counts. What has to be known of every video is
kept in a `KeyTable`, so that memory does not grow with the corpus.
"""

import collections
import contextlib
import functools
import json
import os
import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, TypeAlias

from .. import Client, Limits, SetupError
from ..default_client import default_client
from ..internal import capacity_of
from ..sources import Location, SourceLike
from . import jsonl
from .jsonl import RECORD_START, Fields
from .known_bad import Finding, KnownBad, stamp_now
from .records import (
    LASTING,
    ScanRecord,
    check_fields,
    from_fields,
    is_outgrown,
    key_of,
    location_in,
    snapshot_in,
    to_line,
)

ScanFile: TypeAlias = str | os.PathLike[str]

_KIND = "scan file"


def load_scan(path: str | os.PathLike[str]) -> list[ScanRecord]:
    """Return the last record of each video in a scan file, sorted by source."""
    return list(latest_records([path]))


def latest_records(paths: Iterable[ScanFile]) -> Iterator[ScanRecord]:
    """Like `load_scan`, one record at a time, for several files as if they were joined."""
    paths = list(paths)
    with contextlib.closing(KeyTable()) as places, _joined(paths) as file:
        for offset, fields in jsonl.checked_lines(file, paths[0], _KIND, check_fields):
            places[key_of(fields)] = offset
        for _, offset in places.items():
            file.seek(offset)
            yield _record_in(file.readline())


def every_record(paths: Iterable[ScanFile]) -> Iterator[Fields]:
    """Yield the records as they stand in the files, those that later ones overrule included."""
    for path in paths:
        with open(path, "rb") as file:
            yield from (fields for _, fields in jsonl.checked_lines(file, path, _KIND, check_fields))


def _record_in(line: bytes) -> ScanRecord:
    check_fields(fields := jsonl.parsed(line))
    return from_fields(fields)


@contextlib.contextmanager
def _joined(paths: list[ScanFile]) -> Iterator[IO[bytes]]:
    """Yield one file that can seek. There may be more shards than a process can have files open."""
    if len(paths) == 1 and os.path.isfile(paths[0]):
        with open(paths[0], "rb") as file:
            yield file
        return
    with tempfile.TemporaryFile() as joined:
        joined.writelines(json.dumps(fields).encode() + b"\n" for fields in every_record(paths))
        joined.seek(0)
        yield joined


def known_bad(scan_file: ScanFile, client: Client | None = None) -> Callable[[SourceLike], bool]:
    """Return a test of whether the scan found a source bad. Only a lasting, fresh verdict counts."""
    capacity = capacity_of(client or default_client())
    bad = KnownBad(LASTING, capacity.storage)
    for finding in _failures(scan_file, capacity.limits):
        bad.add(finding)
    return lambda source: bool(bad and (location := Location.of(source)) and bad.find(location))


def _failures(scan_file: ScanFile, limits: Limits) -> Iterable[Finding]:
    failures: dict[bytes, Finding] = {}
    suspects: set[bytes | None] = {None}

    def is_needless(line: bytes) -> bool:
        """Skip an `ok` line without parsing it, unless its source had a bad record earlier."""
        is_ok = line.partition(b',"status":')[2].startswith(b'"ok",')  # What was measured may have one too.
        return is_ok and _plain_source(line) not in suspects

    with open(scan_file, "rb") as file:
        for _, fields in jsonl.checked_lines(file, scan_file, _KIND, check_fields, is_needless=is_needless):
            if fields["status"] == "ok" or is_outgrown(fields, limits):
                failures.pop(key_of(fields), None)
            else:
                verdict = fields["status"], fields["blame"], ""
                failures[key_of(fields)] = Finding(location_in(fields), snapshot_in(fields), *verdict)
                suspects.add(json.dumps(fields["source"]).encode()[1:-1])
    return failures.values()


def _plain_source(line: bytes) -> bytes | None:
    """Return a line's source as `to_line` spells it, or None if it may have another spelling."""
    if not (line.startswith(RECORD_START) and line.isascii()) or b"\\/" in line:
        return None
    source = line[len(RECORD_START) : line.find(b'","', len(RECORD_START))]
    return None if b"://" in source and (b"?" in source or b"@" in source) else source


def knows_any(scan_file: ScanFile, sources: Iterable[SourceLike]) -> bool:
    """Say whether any of the sources has a record that is not stale. A URL is taken to be unchanged."""

    def name_of(file: Location) -> bytes:
        return file.key.rpartition(b"/")[2]

    by_name = collections.defaultdict(list)
    for location in filter(None, map(Location.of, sources)):
        by_name[name_of(Location(location.file))].append(location.file)

    @functools.cache
    def files_named(name: bytes) -> set[bytes]:
        return {Location(file).resolved().key for file in by_name[name]}

    for fields in every_record([scan_file]):
        file = Location(fields["source"])
        if (name := name_of(file)) in by_name and file.resolved().key in files_named(name):
            stamp = stamp_now(file, None)
            if file.is_remote or (stamp and snapshot_in(fields).holds(location_in(fields), stamp)):
                return True
    return False


class Journal:
    """The scan file of a scan that is running."""

    def __init__(self, path: ScanFile) -> None:
        with contextlib.ExitStack() as stack:
            self._places = stack.enter_context(contextlib.closing(KeyTable()))
            self._file = jsonl.SoleWriter(os.path.realpath(path), _KIND, check_fields, self._note)
            stack.callback(self._file.close)
            self.close = stack.pop_all().close

    def _note(self, offset: int, fields: Fields) -> None:
        self._places[key_of(fields)] = offset

    def latest(self, key: bytes) -> ScanRecord | None:
        offset = self._places.get(key)
        return None if offset is None else _record_in(self._file.line_at(offset))

    def append(self, key: bytes, record: ScanRecord) -> None:
        self._places[key] = self._file.append(to_line(record))

    def compact(self, is_kept: Callable[[bytes], bool]) -> None:
        """Replace the file with its latest lines, sorted. They are copied, so unknown keys survive."""
        self._file.replace(self._file.line_at(offset) for key, offset in self._places.items() if is_kept(key))


class KeyTable:
    """Maps bytes to an int. Its file has no name, so it goes with the process however that ends."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        self._run("PRAGMA journal_mode = OFF")
        self._run("CREATE TABLE pairs (key BLOB PRIMARY KEY, value INTEGER) WITHOUT ROWID")

    def __setitem__(self, key: bytes, value: int) -> None:
        self._run("INSERT OR REPLACE INTO pairs VALUES (?, ?)", key, value)

    def __contains__(self, key: bytes) -> bool:
        return self.get(key) is not None

    def get(self, key: bytes) -> int | None:
        row = self._run("SELECT value FROM pairs WHERE key = ?", key).fetchone()
        return None if row is None else int(row[0])

    def add(self, key: bytes) -> bool:
        """Return whether it is new."""
        return self._run("INSERT OR IGNORE INTO pairs VALUES (?, 0)", key).rowcount == 1

    def items(self) -> Iterator[tuple[bytes, int]]:
        return self._run("SELECT key, value FROM pairs ORDER BY key")

    def close(self) -> None:
        self._database.close()

    def _run(self, statement: str, *values: Any) -> sqlite3.Cursor:
        try:
            return self._database.execute(statement, values)
        except sqlite3.OperationalError as error:
            raise temporary_trouble(error) from error


def temporary_trouble(error: sqlite3.OperationalError) -> SetupError:
    return SetupError(f"a temporary file failed ({error}); set TMPDIR to a roomy folder")
