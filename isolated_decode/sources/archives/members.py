from collections.abc import Iterator
from typing import NamedTuple, Protocol

from ...errors import VideoError


class Member(NamedTuple):
    name: str
    size: int
    offset: int | None = None  # Where its own bytes lie, if it can be read in place.
    position: int | None = None  # Otherwise, where `Archive.unpack` finds it.
    obstacle: VideoError | None = None  # Why it cannot be read at all.


class Archive(Protocol):
    def members(self) -> Iterator[Member]:
        """Yield every file in it. If some may be missing, then raise a VideoError."""

    def unpack(self, position: int, size: int) -> bytes:
        """It is quickest to ask for members in their order."""
