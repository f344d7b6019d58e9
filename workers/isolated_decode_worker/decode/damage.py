"""What is known to be damaged in one video, and how far it reaches."""

import re
from array import array
from bisect import bisect_right, insort

from ..index.frame_index import NO_FRAME, FrameIndex
from ..packets import ABSENT, AFTER_LOSS, BROKEN, DISPOSABLE, MISNUMBERED

CORRUPT = "data is missing or corrupt"
_RUN = re.compile(rb"\x01+")


class Damage:
    def __init__(self, index: FrameIndex) -> None:
        self._index = index
        self._frames = bytearray(len(index))
        self._earliest_bad: dict[int, int] = {}  # For each span of frames that shares an entry point.
        self.barriers: list[int] = []  # The entry points of the spans with a bad reference, in order.
        self.cause: str | None = None
        all_flags = index.packets.flags
        for packet in index.packets.having(BROKEN | ABSENT | AFTER_LOSS | MISNUMBERED):
            flags = all_flags[packet]
            if flags & (BROKEN | ABSENT):
                cut_off = index.truncated and (flags & ABSENT or packet == len(all_flags) - 1)
                cause = "the file is cut off" if cut_off else CORRUPT
                self.add(packet, cause, disposable=bool(flags & DISPOSABLE))
            if flags & AFTER_LOSS:
                self._spread(packet - 1, packet, CORRUPT)
            if flags & MISNUMBERED:
                self.add_frame(index.frame_of[packet], "frames before it are lost")

    def __contains__(self, frame: int) -> bool:
        return bool(self._frames[frame])

    def add(self, packet: int, cause: str, *, disposable: bool) -> None:
        """Record a bad packet. Unless it is disposable, all up to the next entry point may depend on it."""
        if not disposable:
            self._spread(packet, packet, cause)
        if self._index.frame_of[packet] != NO_FRAME:
            self.add_frame(self._index.frame_of[packet], cause)

    def _spread(self, bad: int, packet: int, cause: str) -> None:
        """Mark the frames from `packet` on that may depend on `bad`: that packet, or the one before it."""
        index = self._index
        span = bisect_right(index.entries, bad) - 1
        is_leading = NO_FRAME < index.frame_of[packet] < index.first_frames[span]
        if span and (is_leading or bad == index.entries[span]):
            self._mark_span(span - 1, packet, cause)
        if not is_leading:  # Only leading frames may refer to a leading frame.
            self._mark_span(span, packet, cause)

    def _mark_span(self, span: int, packet: int, cause: str) -> None:
        """A span is the frames that are read from one entry point, the next one's leading frames included."""
        index = self._index
        if self._earliest_bad.get(span, packet + 1) <= packet:
            return
        self._earliest_bad[span] = packet
        insort(self.barriers, index.entries[span])
        stop = index.first_frames[span + 1] if span + 1 < len(index.entries) else len(index)
        for frame in range(index.first_frames[span], stop):
            if index.packet_of[frame] >= packet:
                self.add_frame(frame, cause)

    def add_frame(self, frame: int, cause: str) -> None:
        self.cause = self.cause or cause
        self._frames[frame] = True

    def ranges(self, first: int = 0, last: int = -1) -> bytes:
        """Return the start and stop of each whole range of damaged frames that reaches into [first, last]."""
        if self.cause is None:
            return b""
        start, stop = self._frames.rfind(0, 0, first + 1) + 1, self._frames.find(0, last)
        runs = _RUN.finditer(self._frames, start, len(self._frames) if stop < 0 else stop)
        return array("q", [end for run in runs for end in run.span()]).tobytes()
