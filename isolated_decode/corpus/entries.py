"""A video that is yet to be checked."""

from dataclasses import dataclass
from typing import Any

from .. import VideoError
from ..sources import Stamp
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
    def key(self) -> bytes:
        return _key(self.public_source, self.member or self.column, self.row, self.offset, self.position)


def key_of(fields: dict[str, Any]) -> bytes:
    name = fields.get("member") or fields.get("column")
    return _key(fields["source"], name, *map(fields.get, ("row", "offset", "position")))


def source_in(key: bytes) -> str:
    return key.partition(b"\0")[0].decode(errors="surrogatepass")


def _key(source: str, name: str | None, *places: int | None) -> bytes:
    """Identifies a video, and sorts it in its archive's order. An archive can hold one name twice."""
    if name is not None or places != (None, None, None):
        source += f"\0{next(filter(None, places), 0):016x}{name or ''}"
    return source.encode(errors="surrogatepass")
