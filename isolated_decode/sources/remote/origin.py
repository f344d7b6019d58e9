"""What a source that is read by ranges gets its bytes from."""

import re
from typing import NamedTuple, Protocol

from isolated_decode_worker.wire.ranges import Ranges

from ...errors import SourceError
from ..stamp import Stamp
from .calls import CallGroup

PAST_THE_END = 416
CONTENT_RANGE = re.compile(r"bytes[ =]\s*(?:(\d{1,18})-(\d{1,18})|\*)/(\d{1,18})", re.I)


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
        """Return these bytes, or some of them. An origin that has no ranges returns all that it has."""


def get_all(origin: Origin, start: int, stop: int, max_input: float, group: CallGroup) -> Piece:
    """Return these bytes as far as the object goes, or all of it. An answer may hold more or fewer."""
    pieces: list[Piece] = []
    missing = Ranges([(start, stop := max(stop, start + 1))])
    while missing:
        group.check()
        first, last = next(iter(missing))
        pieces.append(piece := origin.get(first, last, max_input, group))
        if piece.stamp.differs_from(pieces[0].stamp):
            raise changed()
        if not piece.start and piece.stop == piece.object_size:
            return piece
        rest = missing.without(Ranges([(piece.start, piece.stop), (piece.object_size, stop)]))
        if rest.total == missing.total:
            raise SourceError(
                f"it was asked for bytes {first} to {last}, and gave {piece.start} to {piece.stop}"
            )
        missing = rest
    parts, reached = [], start
    for piece in sorted(pieces, key=lambda each: each.start):
        at = piece.start
        for part in piece.parts:
            if kept := part[max(reached - at, 0) : max(stop - at, 0)]:
                parts.append(kept)
            at, reached = at + len(part), reached + len(kept)
    return Piece(start, parts, pieces[0].stamp)


def checked_length(parts: list[bytes], expected: int) -> int:
    if (length := sum(map(len, parts))) < expected:
        raise ConnectionError(f"the download ended after {length} of {expected} bytes")
    return length


def changed() -> SourceError:
    return SourceError("the object has changed since it was opened")
