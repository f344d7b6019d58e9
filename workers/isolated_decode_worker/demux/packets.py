"""What is known about each packet of a video stream, in decode order."""

import itertools
from array import array

UNKNOWN = -(1 << 63)
_DEEPEST_REORDERING = 16

# Flags. Plain ints, because IntFlag arithmetic would be most of the cost of indexing.
ENTRY = 1 << 0  # Decoding can start here.
OPEN = 1 << 1  # An entry whose leading frames (shown before it) need earlier packets.
HIDDEN = 1 << 2  # Shows no frame.
DISPOSABLE = 1 << 3  # Leaving it out changes nothing in how later packets decode.
B_FRAME = 1 << 4
HAS_PARAMETERS = 1 << 5  # Brings its own parameter sets.
NEW_PARAMETERS = 1 << 6  # Brings parameter sets that the stream's header lacks.
IRREGULAR = 1 << 7  # Only decoding can tell what it shows.
BROKEN = 1 << 8
ABSENT = 1 << 9  # The container lists it, but the file does not hold it.
AFTER_LOSS = 1 << 10  # Packets just before it are lost.
MISNUMBERED = 1 << 11  # It is intact, but frames shown just before it are lost.
REPEATED = 1 << 12  # An edit list plays its bytes more than once.
OTHER_COLOURS = 1 << 13  # Its parameter sets have other colour tags than the stream's first.
HEADERS_ONLY = 1 << 14  # It holds no picture, of which a decoder may complain.


class PacketTable:
    """Columns of machine integers: a long video must not cost a Python object for each packet."""

    def __init__(self) -> None:
        self.position = array("q")
        self.size = array("i")
        self.pts = array("q")
        self.dts = array("q")
        self.flags = array("H")
        self.is_direct = False  # Whether a packet is just the bytes at its position, and needs no demuxer.

    def __len__(self) -> int:
        return len(self.flags)

    def append(self, position: int | None, size: int, pts: int | None, dts: int | None, flags: int) -> None:
        self.position.append(UNKNOWN if position is None else position)
        self.size.append(size)
        self.pts.append(UNKNOWN if pts is None else pts)
        self.dts.append(UNKNOWN if dts is None else dts)
        self.flags.append(flags)

    def mark_broken(self, number: int) -> None:
        """What its bytes seemed to say no longer counts."""
        said = HIDDEN | HEADERS_ONLY if self.flags[number] & HEADERS_ONLY else 0
        self.flags[number] = self.flags[number] & ~(said | IRREGULAR) | BROKEN

    def doubt_numbers(self, first: int) -> None:
        """Flag all from this packet on, and those before it that may be shown after it."""
        for number in range(max(first - _DEEPEST_REORDERING, 0), len(self)):
            self.flags[number] |= MISNUMBERED

    def having(self, flag: int) -> list[int]:
        flagged = itertools.compress(itertools.count(), self.flags)  # In an MP4's table, only the keyframes.
        return [number for number in flagged if self.flags[number] & flag]

    def columns(self) -> "list[array[int]]":
        return [self.position, self.size, self.pts, self.dts, self.flags]
