"""What is known to be damaged in one video, and how far it reaches."""

import re
from array import array
from bisect import bisect_right, insort

from .index import NO_FRAME, FrameIndex
from .packets import ABSENT, BROKEN, DISPOSABLE, MISNUMBERED

CORRUPT = "data is missing or corrupt"


class Damage:
    def __init__(self, index: FrameIndex) -> None:
        self._index = index
        self._frames = bytearray(len(index))
        self.bad_references: list[int] = []
        self.cause: str | None = None
        flags = index.packets.flags
        for packet in index.packets.having(BROKEN | ABSENT):
            cut_off = index.truncated and (flags[packet] & ABSENT or packet == len(flags) - 1)
            cause = "the file is cut off" if cut_off else CORRUPT
            self.add(packet, cause, disposable=bool(flags[packet] & DISPOSABLE))
        for packet in index.packets.having(MISNUMBERED):
            self.add_frame(index.frame_of[packet], "frames before it are lost")

    def __contains__(self, frame: int) -> bool:
        return bool(self._frames[frame])

    def add(self, packet: int, cause: str, *, disposable: bool) -> None:
        """Record a bad packet. Unless it is disposable, all up to the next entry point may depend on it."""
        index = self._index
        self.cause = self.cause or cause
        if disposable:
            if index.frame_of[packet] != NO_FRAME:
                self._frames[index.frame_of[packet]] = True
            return
        following = bisect_right(index.entries, packet)
        earlier = bisect_right(self.bad_references, packet)
        if earlier and self.bad_references[earlier - 1] >= index.entries[following - 1]:
            return  # Already within the reach of another.
        insort(self.bad_references, packet)
        # The next entry point's leading frames come before its first frame, so they are included.
        start = index.first_frames[following - 2] if following > 1 else 0
        stop = index.first_frames[following] if following < len(index.entries) else len(index)
        for frame in range(start, stop):
            if index.packet_of[frame] >= packet:
                self._frames[frame] = True

    def add_frame(self, frame: int, cause: str) -> None:
        self.cause = self.cause or cause
        self._frames[frame] = True

    def ranges(self) -> bytes:
        if self.cause is None:
            return b""
        return array(
            "q", [end for run in re.finditer(rb"\x01+", self._frames) for end in run.span()]
        ).tobytes()
