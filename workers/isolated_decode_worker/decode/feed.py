"""A stream's packets on their way to a decoder: read in order, checked, and thinned out.

FFmpeg's `skip_frame` cannot do the thinning: libdav1d keeps the first value of that setting, and the HEVC
decoder drops pictures that higher temporal layers need.
"""

import functools
import itertools
import operator
from bisect import bisect_right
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
        # A leading packet was fed in measuring, and a decoder that holds a packed B-frame waits for it.
        if (packet := self.take()) is None or (known & BROKEN and not known & LEADING):
            return None, 0 if self._index.is_measured else known
        if self._index.is_measured:  # Measuring has checked every packet, and skipped none.
            return packet, 0
        flags = integrity.judge(bytes(packet), number, table, self._syntax, self._demuxer.container)
        if flags & NEW_PARAMETERS:
            self.has_new_parameters = True
        return None if flags & BROKEN else packet, flags

    def take_needed(self, last: int, is_wanted: Callable[[int], bool]) -> "list[tuple[int, Packet | None]]":
        """Read some of the packets up to `last`, at least one. Leave out those that no wanted frame needs."""
        first, table, frame_of = self.position, self._index.packets, self._index.frame_of
        stop = min(max(last, first) + 1, first + _BATCH_PACKETS)
        if sum(sizes := table.size[first:stop]) > _BATCH_BYTES:
            stop = first + max(bisect_right(list(itertools.accumulate(sizes)), _BATCH_BYTES), 1)
        known = functools.reduce(operator.or_, table.flags[first:stop])
        if not table.is_direct or known & (BROKEN | ABSENT):
            checked = [(number, *self.take_checked()) for number in range(first, stop)]
            return [
                (n, packet)
                for n, packet, flags in checked
                if not flags & DISPOSABLE or is_wanted(frame_of[n])
            ]
        data = self._demuxer.file.read_whole(table.position[first:stop], table.size[first:stop])
        found = integrity.judge_all(data, first, table, self._syntax, self._demuxer.container)
        self.position = stop
        self.has_new_parameters |= bool(functools.reduce(operator.or_, found, known) & NEW_PARAMETERS)
        return [
            (number, None if flags & BROKEN else packet_of(content))
            for number, content, flags in zip(range(first, stop), data, found, strict=True)
            if not flags & DISPOSABLE or is_wanted(frame_of[number])
        ]
