"""A video that is yet to be checked."""

from dataclasses import dataclass
from typing import Any

from .. import VideoError
from ..sources import Location, Stamp
from .remote import public


@dataclass(frozen=True, slots=True)
class Entry:
    source: str  # With its password, if it has one.
    member: str | None = None
    size: int | None = None
    offset: int | None = None
    position: int | None = None
    column: str | None = None
    row: int | None = None
    row_group: int | None = None
    archive: Stamp | None = None  # The archive or Parquet file, as it was when it was listed.
    content: bytes | None = None  # Of a video that cannot be read in place, once it is unpacked.
    failure: VideoError | None = None  # Then there is nothing to check.

    @property
    def public_source(self) -> str:
        return public(self.source)

    @property
    def location(self) -> Location:
        part = self.member, self.column, self.row, self.offset, self.size, self.position
        return Location(self.source, *part, self.archive)

    @property
    def key(self) -> bytes:
        return self.location.key


def key_of(fields: dict[str, Any]) -> bytes:
    return Location(*map(fields.get, ("source", "member", "column", "row", "offset", "size", "position"))).key  # type: ignore[arg-type]


def source_in(key: bytes) -> str:
    return key.partition(b"\0")[0].decode(errors="surrogatepass")
