"""A stream's packets on their way to a decoder: read in order, checked, and thinned out."""

from collections.abc import Callable

from ..bitstream import Syntax
from ..containers import integrity
from ..containers.demuxer import AnyDemuxer
from ..ffmpeg.decoder import Packet, packet_of
from ..index.frame_index import FrameIndex
from ..packets import ABSENT, BROKEN, DISPOSABLE, LEADING, NEW_PARAMETERS

# Many are read at a time: between two decodes, the code for that finds its caches cold.
_BATCH_PACKETS, _BATCH_BYTES = 64, 4 << 20


class Feed:
    def __init__(self, demuxer: AnyDemuxer, index: FrameIndex, syntax: Syntax) -> None:
        self.position = 0  # The number of the next packet.
        self.has_new_parameters = False  # Whether any packet taken brought some.
        self._demuxer = demuxer
        self._index = index
        self._syntax = syntax

    def take(self) -> "Packet | None":
        """Return the next packet whatever its state, or None if the file does not give it."""
        number, table = self.position, self._index.packets
        self.position += 1
        if table.flags[number] & NEW_PARAMETERS:
            self.has_new_parameters = True
        return self._demuxer.fetch(table, number)

    def take_checked(self) -> "tuple[Packet | None, int]":
        """Return the next packet, or None if it is bad, and its flags.

        An index made from a container's tables has not seen most packets, so each is looked at here.
        """
        number, table = self.position, self._index.packets
        known = table.flags[number]
        if table.is_direct and not known & (BROKEN | ABSENT):
            self.position += 1
            data = self._demuxer.file.read_at(table.position[number], table.size[number])
            packet = packet_of(data)
        # A leading packet was fed in measuring, and a decoder that holds a packed B-frame waits for it.
        elif (taken := self.take()) is None or (known & BROKEN and not known & LEADING):
            return None, 0 if self._index.is_measured else known
        elif self._index.is_measured:  # Measuring has checked every packet, and skipped none.
            return taken, 0
        else:
            packet, data = taken, bytes(taken)
        flags = integrity.judge(data, number, table, self._syntax, self._demuxer.container)
        if (flags | known) & NEW_PARAMETERS:
            self.has_new_parameters = True
        return None if flags & BROKEN else packet, flags

    def take_needed(self, last: int, is_wanted: Callable[[int], bool]) -> "list[tuple[int, Packet | None]]":
        """Read some of the packets up to `last`, at least one. Leave out those that no wanted frame needs."""
        first, index = self.position, self._index
        frame_of, sizes = index.frame_of, index.packets.size
        needed, room = [], _BATCH_BYTES
        for number in range(first, min(max(last, first) + 1, first + _BATCH_PACKETS)):
            packet, flags = self.take_checked()
            if not flags & DISPOSABLE or is_wanted(frame_of[number]):
                needed.append((number, packet))
                if (room := room - sizes[number]) < 0:
                    break
        return needed
