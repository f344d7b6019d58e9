"""What a source that is read by ranges gets its bytes from."""

from typing import NamedTuple, Protocol

from ...errors import SourceError
from ..stamp import Stamp
from .calls import CallGroup


class Piece(NamedTuple):
    start: int
    parts: list[bytes]
    stamp: Stamp  # What the answer says of the whole object.

    @property
    def object_size(self) -> int:
        return self.stamp.size or 0

    @property
    def stop(self) -> int:
        return self.start + sum(map(len, self.parts))


class Origin(Protocol):
    url: str | None  # Under which other processes know the same object.
    is_remote: bool  # Someone else may replace it there.
    at_once: int  # How many calls of `get` may run side by side.

    def prepare(self) -> None:
        """Import what is needed. That can take seconds, which should not count as the server's."""

    def get(self, start: int, stop: int, max_input: float, group: CallGroup) -> Piece:
        """Return these bytes, or the first of them. An origin that has no ranges returns all that it has."""


def get_all(origin: Origin, start: int, stop: int, max_input: float, group: CallGroup) -> Piece:
    """Return at least these bytes, as far as the object goes. One answer may hold only some of them."""
    pieces: list[Piece] = []
    while True:
        pieces.append(piece := origin.get(start, stop, max_input, group))
        if piece.stamp.differs_from(pieces[0].stamp):
            raise changed()
        if not piece.start and piece.stop == piece.object_size:
            return piece
        if piece.start != start or (piece.stop == start < piece.object_size):
            raise SourceError(
                f"it was asked for bytes {start} to {stop}, and gave {piece.start} to {piece.stop}"
            )
        if (start := piece.stop) >= min(stop, piece.object_size):
            return pieces[0]._replace(parts=[part for each in pieces for part in each.parts])
        group.check()


def changed() -> SourceError:
    return SourceError("the object has changed since it was opened")
