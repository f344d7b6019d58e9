"""Takes an MP4's word for its keyframes, where a look at each would cost a request to a server.

A read confirms those that it is about to decode, and all earlier ones where these may have brought new
parameter sets. At any doubt, it asks for the first bytes of them all. With those at hand,
the stream is indexed again as a local file would be.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

from ..bitstream import Syntax
from ..demux.direct import AnyDemuxer
from ..packets import ENTRY, HAS_PARAMETERS, OPEN, PacketTable
from ..wire.ranges import Range
from . import heads

_ORDINARY = ENTRY | OPEN | HAS_PARAMETERS


class Presumed:
    """Each counts as an open entry point, which is safe for a closed one too."""

    def __init__(self, packets: PacketTable, numbers: Sequence[int]) -> None:
        self._packets, self._numbers = packets, numbers
        self._model = packets.flags[0] | OPEN
        self._confirmed: set[int] = set()
        for number in numbers:
            packets.flags[number] |= self._model

    @staticmethod
    def is_possible(packets: PacketTable) -> bool:
        """The first packet, which has been looked at, is the model for the others."""
        return bool(packets.flags[0] & ENTRY and not packets.flags[0] & ~_ORDINARY)

    def evidence(self) -> Iterator[Range]:
        """Yield the bytes that would do away with presuming."""
        return heads.ranges_of(self._packets, self._numbers)

    def confirm(
        self, spans: Sequence[tuple[int, int]], wanted: list[Range], demuxer: AnyDemuxer, syntax: Syntax
    ) -> None:
        """Look at the keyframes that these spans of packets rely on. They come with the `wanted` bytes."""
        if spans and syntax.keeps_parameters and not self._model & HAS_PARAMETERS:
            spans = [(0, spans[-1][1])]
        known = self._numbers
        touched = {
            n for first, last in spans for n in known[bisect_left(known, first) : bisect_right(known, last)]
        }
        numbers = sorted(touched - self._confirmed)
        demuxer.file.require([*wanted, *heads.ranges_of(self._packets, numbers)])
        found = heads.glance(demuxer, syntax, self._packets, numbers)
        opened = [number for number, flags in zip(numbers, found, strict=True) if flags & OPEN]
        is_as_presumed = all(flags | OPEN == self._model for flags in found)
        if not is_as_presumed or heads.has_sequence_end(demuxer, syntax, self._packets, opened):
            demuxer.file.require(self.evidence())
        self._confirmed.update(numbers)
