"""Answers from a scan file whether a source is known to be bad, so that training can leave it out."""

import collections
import functools
import os
from collections.abc import Callable, Iterable
from typing import TypeAlias

from .. import Client, SourceError
from ..common.interruptions import suppress
from ..default_client import default_client
from ..internal import capacity_of
from ..sources import Location, SourceLike, Stamp, is_url
from .entries import key_of
from .records import ScanRecord, from_fields, is_lasting, stamp_in, to_line
from .remote import public
from .scan_file import checked_lines, every_record, raw_source

# Which video of a file: all of it, an offset and a size, or a member's or a column's name and a row.
_Part: TypeAlias = tuple[int, int] | tuple[str, int | None] | None


def known_bad(
    scan_file: str | os.PathLike[str], client: Client | None = None
) -> Callable[[SourceLike], bool]:
    """Return a test for paths, URLs, ByteRanges, videos in archives, and Segments of these.

    Records that are stale or not lasting do not count. Only bad records are kept, and only a source with a
    bad file's name costs a call to the system or to a server.
    """
    return _KnownBad(scan_file, client or default_client())


class _KnownBad:
    def __init__(self, scan_file: str | os.PathLike[str], client: Client) -> None:
        self._storage = capacity_of(client).storage
        self._names: set[tuple[str, _Part]] = set()
        self._files: set[tuple[int, int, _Part]] = set()  # By device and inode, however a path is spelled.
        self._urls: dict[tuple[str, _Part], Stamp] = {}
        for record in _bad_records(scan_file):
            name = record.member or record.column
            parts: list[_Part] = [None if name is None else (name, record.row)]
            parts += [] if record.offset is None else [(record.offset, record.size or 0)]
            for part in parts:
                if is_url(record.source):
                    self._urls[record.source, part] = stamp_in(record)
                else:
                    self._add_file(record, part)

    def __call__(self, source: SourceLike) -> bool:
        if (located := located_in(source)) is None:
            return False
        name, part = located
        if is_url(name):
            return self._is_bad_url(name, part)
        if (name.rpartition("/")[2], part) in self._names and (found := _file_at(name)):
            return (*found[0], part) in self._files
        return False

    def _add_file(self, record: ScanRecord, part: _Part) -> None:
        if (found := _file_at(record.source)) and found[1].vouches_for(stamp_in(record)):
            self._names.add((os.path.basename(record.source), part))
            self._files.add((*found[0], part))

    def _is_bad_url(self, url: str, part: _Part) -> bool:
        stamp = self._urls.get((public(url), part))
        try:
            return stamp is not None and self._storage.stamp_of(url).vouches_for(stamp)
        except SourceError:
            return False


def knows_any(scan_file: str | os.PathLike[str], sources: Iterable[SourceLike]) -> bool:
    """Say whether any of the sources has a record that is not stale. A URL is taken to be unchanged."""
    by_name = collections.defaultdict(list)
    for path, _ in filter(None, map(located_in, sources)):
        by_name[public(path) if is_url(path) else os.path.basename(path)].append(path)

    @functools.cache
    def files_named(name: str) -> set[tuple[int, int] | None]:
        return {found and found[0] for found in map(_file_at, by_name[name])}

    for fields in every_record([scan_file]):
        if is_url(source := fields["source"]):
            if source in by_name:
                return True
        elif (name := os.path.basename(source)) in by_name and (found := _file_at(source)):
            identity, stamp = found
            if stamp.vouches_for(stamp_in(from_fields(fields))) and identity in files_named(name):
                return True
    return False


def _file_at(path: str) -> tuple[tuple[int, int], Stamp] | None:
    """Return its device and inode, and its stamp."""
    with suppress(OSError, ValueError):  # The second: no file can have that name.
        status = os.stat(path)
        return (status.st_dev, status.st_ino), Stamp.of_stat(status)
    return None


def located_in(source: SourceLike) -> tuple[str, _Part] | None:
    """Return the path or the URL of the file that holds a source, and which part of it the source is."""
    if (location := Location.of(source)) is None:
        return None
    if location.offset is not None:
        return location.file, (location.offset, location.size or 0)
    name = location.member or location.column
    return location.file, None if name is None else (name, location.row)


def _bad_records(scan_file: str | os.PathLike[str]) -> list[ScanRecord]:
    bad: dict[bytes, ScanRecord] = {}
    suspects: set[bytes | None] = {None}

    def is_needless(line: bytes) -> bool:
        """Most lines are sound and overrule nothing, and parsing them would take most of the time."""
        is_ok = line.partition(b',"status":')[2].startswith(b'"ok",')  # What was measured may have one too.
        return is_ok and raw_source(line) not in suspects

    with open(scan_file, "rb") as file:
        for _, fields in checked_lines(file, scan_file, is_needless):
            if fields["status"] == "ok" or not is_lasting(fields["status"], fields.get("error")):
                bad.pop(key_of(fields), None)
            else:
                bad[key_of(fields)] = record = from_fields({**fields, "info": None})
                suspects.add(raw_source(to_line(record)))
    return list(bad.values())
