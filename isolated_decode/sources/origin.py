"""What a source that is read by ranges gets its bytes from."""

from typing import NamedTuple, Protocol

from ..errors import SourceError
from .remote.calls import Errand


class Version(NamedTuple):
    """What every answer says of the whole object. If two answers differ in it, the object has changed."""

    size: int
    etag: str | None = None  # It is sure to change with the bytes.
    hint: str | None = None  # Without an ETag: something that probably does, such as a time.


class Piece(NamedTuple):
    start: int
    parts: list[bytes]
    version: Version

    @property
    def stop(self) -> int:
        return self.start + sum(map(len, self.parts))


class Origin(Protocol):
    url: str | None  # Under which other processes know the same object.
    is_remote: bool  # Someone else may replace it there.
    at_once: int  # How many calls of `get` may run side by side.

    def prepare(self) -> None:
        """Import what is needed. That can take seconds, which should not count as the server's."""

    def get(self, start: int, stop: int, max_input: float, errand: Errand) -> Piece:
        """Return these bytes, or the first of them. An origin that has no ranges returns all that it has."""


def get_all(origin: Origin, start: int, stop: int, max_input: float, errand: Errand) -> Piece:
    """Return at least these bytes, as far as the object goes. One answer may hold only some of them."""
    pieces: list[Piece] = []
    while True:
        pieces.append(piece := origin.get(start, stop, max_input, errand))
        if piece.version != pieces[0].version:
            raise changed()
        if not piece.start and piece.stop == piece.version.size:
            return piece
        if piece.start != start or (piece.stop == start < piece.version.size):
            raise SourceError(
                f"it was asked for bytes {start} to {stop}, and gave {piece.start} to {piece.stop}"
            )
        if (start := piece.stop) >= min(stop, piece.version.size):
            return pieces[0]._replace(parts=[part for each in pieces for part in each.parts])
        errand.check()


def changed() -> SourceError:
    return SourceError("the object has changed since it was opened")
