"""Reads interlaced frames together with the frames before and after them, which deinterlacing needs."""

import contextlib
import weakref
from array import array
from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

import av

from ..wire.messages import ReadFrames
from .cursor import Cursor
from .stream import IndexedStream


class Neighbourhood(NamedTuple):
    number: int
    frame: av.VideoFrame
    # None where there is no such frame, where it is damaged, and where it is not needed.
    before: av.VideoFrame | None = None
    after: av.VideoFrame | None = None


# The last frames that each cursor gave, and whether they are drafts. Without them, each read of a loop would
# have to go back for a neighbour, and so decode its GOP again.
_last_frames = weakref.WeakKeyDictionary[Cursor, tuple[bool, dict[int, av.VideoFrame]]]()


class NeighbourRead:
    """One request's frames. The interlaced ones get their neighbours, if an output is to deinterlace them."""

    def __init__(self, stream: IndexedStream, cursor: Cursor, request: ReadFrames) -> None:
        self._stream = stream
        self._cursor = cursor
        self._request = request
        deinterlaced = (output.frames for output in request.outputs if output.picture.deinterlace)
        self._candidates = set(array("q", b"".join(deinterlaced)))
        self._interlaced: list[int] = []

    def frames(self, frames: Sequence[int]) -> Iterator[Neighbourhood]:
        """Yield what `IndexedStream.read` would. A progressive video costs no more than it does there."""
        waiting = set(frames)
        if not (self._stream.has_interlaced_frames or self._stream.first.info.interlaced):
            with contextlib.closing(self._decode(frames, is_held=False)) as pictures:
                for number, frame in pictures:
                    if self._needs_neighbours(number, frame):
                        self._stream.has_interlaced_frames = True
                        break
                    waiting.remove(number)
                    yield Neighbourhood(number, frame)
                else:
                    return
        yield from self._read_with_neighbours(waiting)

    def beside_damage(self) -> list[int]:
        """Return the intact frames that were to be deinterlaced with a damaged one. Ask after reading."""
        damage = self._stream.damage
        intact = (number for number in self._interlaced if damage.cause and number not in damage)
        return [number for number in intact if any(other in damage for other in self._around(number))]

    def _read_with_neighbours(self, waiting: set[int]) -> Iterator[Neighbourhood]:
        needed = sorted(waiting.union(*map(self._around, waiting & self._candidates)))
        were_drafts, kept = _last_frames.pop(self._cursor, (False, {}))
        held = kept if were_drafts == self._request.draft else {}
        to_keep = needed[-2:] if self._request.more_to_come else []
        for number, frame in self._decode([each for each in needed if each not in held], is_held=True):
            held[number] = frame
            yield from self._take_complete(held, waiting, to_keep)
        yield from self._take_complete(held, waiting, to_keep)
        _last_frames[self._cursor] = self._request.draft, held

    def _take_complete(
        self, held: dict[int, av.VideoFrame], waiting: set[int], to_keep: list[int]
    ) -> Iterator[Neighbourhood]:
        """Yield the frames whose neighbours have come or never will. Then drop what no frame waits for."""
        damage = self._stream.damage
        for number in sorted(waiting.intersection(held)):
            is_needy = self._needs_neighbours(number, held[number])
            around = self._around(number) if is_needy and number not in damage else []
            intact = {other: held.get(other) for other in around if other not in damage}
            if None not in intact.values():
                waiting.remove(number)
                self._interlaced += [number] * is_needy
                yield Neighbourhood(number, held[number], intact.get(number - 1), intact.get(number + 1))
        for number in list(held):
            is_awaited = any(other in waiting and other not in damage for other in self._around(number))
            if number in damage or not (number in waiting or number in to_keep or is_awaited):
                del held[number]

    def _decode(
        self, frames: Sequence[int], *, is_held: bool
    ) -> Generator[tuple[int, av.VideoFrame], None, None]:
        request = self._request
        yield from self._stream.read(
            self._cursor,
            frames,
            salvage=request.salvage,
            stay_ready=request.more_to_come,
            draft=request.draft,
            is_held=is_held,
        )

    def _needs_neighbours(self, number: int, frame: av.VideoFrame) -> bool:
        return frame.interlaced_frame and number in self._candidates

    def _around(self, number: int) -> list[int]:
        return [other for other in (number - 1, number + 1) if 0 <= other < len(self._stream.index)]
