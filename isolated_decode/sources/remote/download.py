"""One request's fetching from a ranged source: which bytes, in how many calls, and within which bounds."""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Iterable, Iterator

from isolated_decode_worker.wire.ranges import Ranges

from ..local import Opened
from ..memory import check_input, copying
from ..origin import Piece, changed, get_all
from . import ranged
from .calls import Call, Errand
from .ranged import Copy, RangedSource

# The first call finds out the size. For a small file it is the only one.
FIRST_BYTES, FIRST_BYTES_TO_PROBE = 512 << 10, 64 << 10
_SMALL_FILE_BYTES = 1 << 20
_BRIDGED_BYTES = 128 << 10  # Fetching so many takes less time than another call would.
_CALL_BYTES = 8 << 20
_FIRST_EXTRA_BYTES, _MOST_EXTRA_BYTES = 16 << 10, 256 << 20
_WITNESS_BYTES = 16 << 10


class Download:
    def __init__(
        self,
        source: RangedSource,
        timeout: float,
        max_input: float,
        check_wanted: Callable[[], None] | None = None,
        first_bytes: float = FIRST_BYTES,
    ) -> None:
        self.seconds = 0.0  # That `open` has waited.
        self._source, self._timeout, self._max_input = source, timeout, max_input
        self._check_wanted, self._first_bytes = check_wanted, first_bytes
        self._fetched = 0

    @contextlib.contextmanager
    def open(self) -> Iterator[Opened]:
        source = self._source
        source.origin.prepare()
        started, errand = time.monotonic(), self._errand(self._timeout)
        self._copy: Copy = source.copy or source.new_copy(None if source.stamp else self._first_piece(errand))
        try:
            if self._copy.size <= self._first_bytes:
                self._fill(Ranges([(0, self._copy.size)]).without(self._copy.present), errand)
            self.seconds = time.monotonic() - started
            yield source.opened(self._copy)
        finally:
            ranged.note_use(source)
            del self._copy  # An error's traceback may keep this object for long.

    def keep_whole(self) -> None:
        """Fetch all of the source now, so that no later request has to wait for it."""
        self._first_bytes = math.inf
        with self.open():
            self._source.copy, self._source.is_pinned = self._copy, True

    def fetch(self, asked: Ranges, misses: int, seconds: float) -> Opened:
        """Get what a worker has asked for. It has already asked `misses` times for the same message."""
        copy, (*others, (start, stop)) = self._copy, asked
        # A reader that goes on and on thus needs few calls, and a worker that lies soon gets to the limit.
        extra = min(_FIRST_EXTRA_BYTES << 2 * misses, _MOST_EXTRA_BYTES)
        spare = max(self._max_input - self._fetched - asked.total, 0) / 2
        wanted = Ranges([*others, (start, min(stop + int(min(extra, spare)), copy.size))]).without(
            copy.present
        )
        everything = Ranges([(0, copy.size)]).without(copy.present)
        ample = everything if copy.size <= _SMALL_FILE_BYTES else Ranges(wanted, bridging=_BRIDGED_BYTES)
        self._fill(ample if ample.total <= asked.total + spare else wanted, self._errand(seconds))
        return self._source.opened(copy)

    def _errand(self, seconds: float) -> Errand:
        return Errand(seconds, self._timeout, self._check_wanted)

    def _first_piece(self, errand: Errand) -> Piece:
        source = self._source
        offset, size = source.window or (0, _CALL_BYTES)
        count = max(int(min(self._first_bytes, size, _CALL_BYTES, self._max_input)), 1)
        piece = errand.result(self._call_for(offset, offset + count))
        source.accept(piece)
        self._fetched = piece.stop - piece.start
        source.witness = _bytes_in(piece, offset, min(count, _WITNESS_BYTES))
        return piece

    def _fill(self, ranges: Ranges, errand: Errand) -> None:
        source, offset = self._source, self._source.span[0]
        check_input(fetched := self._fetched + ranges.total, self._max_input)
        self._fetched = fetched
        calls = [
            self._call_for(offset + at, offset + min(at + _CALL_BYTES, stop))
            for start, stop in ranges
            for at in range(start, stop, _CALL_BYTES)
        ]
        with contextlib.closing(errand.results(calls, source.origin.at_once)) as coming:
            pieces: Iterable[Piece] = coming
            if calls and source.origin.is_remote and source.stamp and not source.stamp.etag:
                pieces = list(coming)
                self._check_witness(errand)
            for piece in pieces:
                source.accept(piece)
                with copying():
                    self._copy.write(piece.start - offset, piece.parts)

    def _check_witness(self, errand: Errand) -> None:
        source, offset = self._source, self._source.span[0]
        piece = errand.result(self._call_for(offset, offset + len(source.witness)))
        source.accept(piece)
        if _bytes_in(piece, offset, len(source.witness)) != source.witness:
            raise changed()

    def _call_for(self, start: int, stop: int) -> Call[Piece]:
        """It must not hold the source, whose copy would stay open for as long as a failure is kept."""
        return functools.partial(get_all, self._source.origin, start, stop, self._max_input)


def _bytes_in(piece: Piece, start: int, count: int) -> bytes:
    found, skip = bytearray(), start - piece.start
    for part in piece.parts:
        if len(found) < count:
            found += part[skip : skip + count - len(found)]
            skip = max(skip - len(part), 0)
    return bytes(found)
