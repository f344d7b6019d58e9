"""A video's shots, as a scan stores them and as `--where` judges them.

A record lists each shot with its measures. It also holds a packed `frame_log` of each frame's time and what
was seen in it, so that a piece of a shot gets exact times and measures of its own without another decode.
"""

import base64
import math
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .records import Fields, checks_in, location_in

Shot = dict[str, Any]

_TICKS_PER_SECOND = 1_000_000
_TICK = 1.5 / _TICKS_PER_SECOND  # With room for rounding.
_BLACK, _FROZEN, _SILENT = 1, 2, 4  # The first two are as the worker sends them.
_STEPS_FROM_BLACK_TO_WHITE = 4 * 255
_LONGEST_SECONDS = 1e12
_DIGITS = 4


class FrameLog(NamedTuple):
    """Packed, it is zlib's compression of the differences of the times in microseconds, as little-endian
    int64, then the marks, then the steps, all in base64.
    """

    times: NDArray[np.float64]  # When each frame starts, and then when the last one ends.
    marks: NDArray[np.uint8]
    steps: NDArray[np.uint8]  # How far each frame is from the one before, in quarters of a grey level.

    @classmethod
    def of(cls, timestamps: bytes, duration: float, marks: bytes, steps: bytes, sounds: bytes) -> Self:
        """`sounds` holds the times at which a sound starts and ends, in turn."""
        times = np.maximum.accumulate(np.append(np.frombuffer(timestamps), duration))
        times = times.clip(0, _LONGEST_SECONDS).round(6)
        is_silent = np.searchsorted(np.frombuffer(sounds), (times[:-1] + times[1:]) / 2) % 2 == 0
        all_marks = np.frombuffer(marks, np.uint8) & (_BLACK | _FROZEN) | is_silent * _SILENT
        return cls(times, all_marks.astype(np.uint8), np.frombuffer(steps, np.uint8))

    @classmethod
    def unpacked(cls, text: str, count: int) -> Self:
        data = zlib.decompressobj().decompress(base64.b64decode(text), 10 * count + 8)
        times = np.frombuffer(data, "<i8", count + 1).cumsum() / _TICKS_PER_SECOND
        marks, steps = np.frombuffer(data, np.uint8, offset=times.nbytes).reshape(2, count)
        return cls(times, marks, steps)

    def packed(self) -> str:
        ticks = np.diff((self.times * _TICKS_PER_SECOND).round(), prepend=0).astype("<i8")
        data = ticks.tobytes() + self.marks.tobytes() + self.steps.tobytes()
        return base64.b64encode(zlib.compress(data)).decode()

    def shot(self, start: int, stop: int, has_sound: bool) -> Shot:
        times, marks = self.times[[start, stop - 1, stop]].tolist(), self.marks[start:stop]
        black, frozen, silent = (
            round(int(np.count_nonzero(marks & mark)) / len(marks), _DIGITS)
            for mark in (_BLACK, _FROZEN, _SILENT)
        )
        change = int(self.steps[start + 1 : stop].sum()) / _STEPS_FROM_BLACK_TO_WHITE
        return {
            "start": times[0],
            "end": times[2],
            "start_frame": start,
            "end_frame": stop,
            "black": black,
            "frozen": frozen,
            "silent": silent if has_sound else None,
            "motion": round(change / max(times[1] - times[0], _TICK), _DIGITS),
        }

    def pieces(self, start: int, stop: int, longest: float) -> Iterator[tuple[int, int]]:
        """Split into pieces of about one length, so that no stub is left. Each has at least one frame."""
        while start < stop:
            now, left = self.times[start], self.times[stop] - self.times[start]
            even = now + left / max(math.ceil((left - _TICK) / longest), 1)
            latest = np.searchsorted(self.times, now + longest + _TICK, "right") - 1
            end = int(min(max(min(np.searchsorted(self.times, even - _TICK), latest), start + 1), stop))
            yield start, end
            start = end

    def frames_in(self, span: tuple[float, float | None] | slice | None) -> range:
        """Return the frames of a list's row. Of times, they are those whose middle lies in the span."""
        if not isinstance(span, tuple):
            return range(len(self.marks))[span or slice(None)]
        bounds = span[0], math.inf if span[1] is None else span[1]
        return range(*np.searchsorted((self.times[:-1] + self.times[1:]) / 2, bounds).tolist())


class Shots:
    """Those of one record, which may have none."""

    def __init__(self, fields: Fields) -> None:
        self._spans: list[tuple[int, int, bool]] = []
        if not (stored := (checks := checks_in(fields)).get("shots")):
            return
        try:
            self._log = FrameLog.unpacked(checks["frame_log"], count := fields["info"]["num_frames"])
            for shot in stored:
                start, stop, _ = slice(shot["start_frame"], shot["end_frame"]).indices(count)
                self._spans.append((start, stop, shot["silent"] is not None))
        except (KeyError, TypeError, ValueError, OverflowError, zlib.error):
            name = location_in(fields).label
            raise ValueError(f"the shots of {name!r} are corrupt; scan again with --retry ok") from None

    def within(self, span: tuple[float, float | None] | slice | None, longest: float) -> Iterator[Shot]:
        """Yield what lies in the span, in pieces of at most so many seconds."""
        frames = self._log.frames_in(span) if self._spans else range(0)
        for number, (start, stop, has_sound) in enumerate(self._spans):
            for piece in self._log.pieces(max(start, frames.start), min(stop, frames.stop), longest):
                shot = self._log.shot(*piece, has_sound)
                duration, count = round(shot["end"] - shot["start"], 6), piece[1] - piece[0]
                fps = round(count / duration, _DIGITS) if duration else None
                yield shot | {"shot": number, "duration": duration, "num_frames": count, "fps": fps}
