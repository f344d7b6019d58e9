"""A video that is yet to be checked, and how to tell whether it has changed since it last was."""

import os
from dataclasses import dataclass
from typing import Any, NamedTuple

from .. import VideoError
from ..sources import as_source_errors, is_url
from . import storage
from .records import ScanRecord


class Stamp(NamedTuple):
    """A file's size and modification time. A server may not tell."""

    size: int | None
    mtime_ns: int | None

    def vouches_for(self, record: ScanRecord) -> bool:
        return None not in self and self == stamp_in(record)


@dataclass(frozen=True, slots=True)
class Entry:
    source: str  # With its password, if it has one.
    member: str | None = None
    offset: int | None = None
    size: int | None = None
    column: str | None = None
    row: int | None = None
    row_group: int | None = None
    archive: Stamp | None = None  # The tar or Parquet file, as it was when it was listed.
    content: bytes | None = None  # A row's, once it is loaded.
    failure: VideoError | None = None  # Then there is nothing to check.

    @property
    def public_source(self) -> str:
        return storage.public(self.source)

    @property
    def key(self) -> bytes:
        return _key(self.public_source, self.member, self.offset, self.column, self.row)


def stamp_in(record: ScanRecord) -> Stamp:
    is_inside = record.member is not None or record.row is not None
    return Stamp(record.archive_size if is_inside else record.size, record.mtime_ns)


def entry_of(record: ScanRecord) -> Entry:
    return Entry(record.source, record.member, record.offset, record.size, record.column, record.row)


def key_of(fields: dict[str, Any]) -> bytes:
    return _key(fields["source"], *map(fields.get, ("member", "offset", "column", "row")))


def source_in(key: bytes) -> str:
    return key.partition(b"\0")[0].decode(errors="surrogatepass")


def _key(source: str, member: str | None, offset: int | None, column: str | None, row: int | None) -> bytes:
    """Identifies a video, and sorts it in its archive's order. A tar can hold one name twice."""
    place = offset if row is None else row
    if place is not None or member is not None:
        source += f"\0{place or 0:016x}{member or column or ''}"
    return source.encode(errors="surrogatepass")


def stamp_of(source: str) -> Stamp:
    if is_url(source):
        return Stamp(*storage.size_and_mtime(source))
    with as_source_errors():
        status = os.stat(source)
    return Stamp(status.st_size, status.st_mtime_ns)
