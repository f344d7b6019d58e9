"""Finds a place in a file without an index, by the times that its frames, pages or packets state.

Bisection could land in any of several joined recordings. So the search comes from the start, in steps that
grow with the way so far: a clock that starts again then seems to go back.
"""

from collections.abc import Callable
from typing import NamedTuple

from ..ffmpeg.input import Input

HEAD_BYTES = 188  # Enough for each kind of header.
_FIRST_READ_BYTES, _FARTHEST_BYTES, _NEAR_ENOUGH_BYTES = 16 << 10, 4 << 20, 512
_RETREAT_SECONDS = 5.0


class Landmark(NamedTuple):
    position: int
    pts: int


class Landmarks:
    """The headers from `start` on that begin with `prefix`, and in which `pts_of` finds a time.

    A step is `growth` times the way so far. `spacing` is the ticks between landmarks, if that is constant.
    """

    def __init__(
        self,
        file: Input,
        start: int,
        prefix: bytes,
        pts_of: Callable[[bytes], int | None],
        *,
        growth: float = 0.25,
        spacing: int = 0,
    ) -> None:
        self._file, self._start, self._prefix, self._pts_of = file, start, prefix, pts_of
        self._growth, self._spacing = growth, spacing

    def start_for(self, pts: float, time_base: float, is_whole_frames: Callable[[int], bool]) -> int | None:
        """Return the position from which to read on to this time."""
        found = self.last_before(pts, is_whole_frames)
        if found and not found[1]:  # To tell a repeat from a new recording takes the packets before it.
            found = self.last_before(found[0].pts - _RETREAT_SECONDS / time_base, is_whole_frames)
        return None if found is None else found[0].position

    def last_before(self, pts: float, is_whole_frames: Callable[[int], bool]) -> tuple[Landmark, bool] | None:
        """Return the last landmark up to this time that the stream reaches on one clock.

        With it comes whether the clock runs on past this time. If not, the file ends, breaks or starts
        another recording first.
        """
        if (first := self.next(self._start, self._file.size)) is None:
            return None
        found, stop, runs_on, may_guess = first, self._file.size, False, False
        while stop - found.position > _NEAR_ENOUGH_BYTES and not (
            runs_on and pts - found.pts < self._spacing
        ):
            way, room = found.position - first.position, stop - found.position
            step = min(int(way * self._growth), room // 2)
            # Every other step aims by the bit rate so far. The others bound the search.
            if may_guess and way:
                aim = (pts - found.pts - self._spacing) * way / (found.pts - first.pts)
                step = max(min(int(aim), int(way * self._growth), room - 2), 0)
            may_guess = bool(self._spacing) and not may_guess
            mark = self.next(at := found.position + 1 + step, stop)
            is_regular = mark and mark.pts > found.pts and is_whole_frames(mark.pts - first.pts)
            if mark and is_regular and mark.pts <= pts:
                found = mark
            else:
                stop, runs_on = at, bool(is_regular) if mark else runs_on
        return found, runs_on

    def next(self, at: int, stop: int) -> Landmark | None:
        stop, length = min(stop, at + _FARTHEST_BYTES), _FIRST_READ_BYTES
        while at < stop:
            length = min(length, stop - at)
            data, found = self._file.read_at(at, length + HEAD_BYTES), -1
            while 0 <= (found := data.find(self._prefix, found + 1)) < length:
                if (
                    pts := self._pts_of(data[found : found + HEAD_BYTES].ljust(HEAD_BYTES, b"\0"))
                ) is not None:
                    return Landmark(at + found, pts)
            at, length = at + length, min(2 * length, 8 * _FIRST_READ_BYTES)
        return None


def head_at(file: Input, position: int) -> bytes:
    return file.read_at(position, HEAD_BYTES).ljust(HEAD_BYTES, b"\0")
