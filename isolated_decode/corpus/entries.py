"""A video that is yet to be checked."""

from dataclasses import dataclass
from typing import Any

from .. import VideoError
from ..sources import Location, masked_url


@dataclass(frozen=True, slots=True)
class Entry:
    location: Location  # With the archive's stamp, as it was when it was listed.
    row_group: int | None = None
    content: bytes | None = None  # Of a video that cannot be read in place, once it is unpacked.
    failure: VideoError | None = None  # Then there is nothing to check.

    def __post_init__(self) -> None:
        if isinstance(self.location, str):
            object.__setattr__(self, "location", Location(self.location))

    def __getattr__(self, name: str) -> Any:
        if name == "public_source":
            return masked_url(self.location.file)
        if name in ("location", "__setstate__"):
            raise AttributeError(name)
        return getattr(self.location, {"source": "file", "archive": "stamp"}.get(name, name))

    @property
    def key(self) -> bytes:
        return self.location.key


def key_of(fields: dict[str, Any]) -> bytes:
    return Location(*map(fields.get, ("source", "member", "column", "row", "offset", "size", "position"))).key  # type: ignore[arg-type]


def source_in(key: bytes) -> str:
    return key.partition(b"\0")[0].decode(errors="surrogatepass")
