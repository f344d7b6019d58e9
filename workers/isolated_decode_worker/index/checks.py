"""Holds what a container says of display order and keyframes against what the pictures say.

Sorted times are nearly always the display order, but a muxer can leave some out of place, and a read that
skips B-frames would never notice. So the codec has the last word: H.264 and HEVC by their order counts, and
MPEG-1, 2 and 4 by their pictures' types. The times themselves stay sorted; only the packets change places.

A pass has seen every packet, and mends all GOPs at once. An index from tables is checked where a read touches
it. Counts usually rise in even steps, so one look at a wanted frame shows that it is as far from its keyframe
as the index says. Only where that fails is the whole GOP looked at.
"""

import itertools
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence

from ..bitstream import Syntax
from ..bitstream.syntax import DisplayOrder, OrderCount
from ..containers import integrity
from ..containers.base import Container
from ..packets import (
    ABSENT,
    AFTER_LOSS,
    BROKEN,
    DEEPEST_REORDERING,
    HAS_PARAMETERS,
    MISNUMBERED,
    NEW_PARAMETERS,
    OPEN,
    UNKNOWN,
    PacketTable,
)
from ..wire.ranges import Range
from .frame_index import NO_FRAME, FrameIndex

_DAMAGED = BROKEN | ABSENT | AFTER_LOSS | MISNUMBERED
_WIDEST_GAP = 4  # In steps. Encoders leave gaps for dropped frames, but a wider one suggests a damaged count.


def mend_all(index: FrameIndex, ranks: Sequence[int]) -> None:
    """`ranks` has a number for each packet, which rises in display order within a GOP."""
    for gop in range(len(index.entries)):
        numbers = index.packets_of_gop(gop)
        if order := _other_order(index, numbers, ranks[numbers.start : numbers.stop]):
            index.reorder(gop, order)


def _other_order(index: FrameIndex, numbers: range, ranks: Sequence[int]) -> list[int] | None:
    """Return a GOP's shown packets by their ranks, if those contradict the index and can be believed."""
    frame_of, flags = index.frame_of, index.packets.flags
    shown = sorted(pair for pair in zip(ranks, numbers, strict=True) if frame_of[pair[1]] != NO_FRAME)
    frames = [frame_of[number] for _, number in shown]
    if frames == sorted(frames) or shown[0][0] == UNKNOWN or any(flags[n] & _DAMAGED for n in numbers):
        return None
    steps = [b - a for (a, _), (b, _) in itertools.pairwise(shown) if b - a < DisplayOrder.SEQUENCE // 2]
    is_even = min(steps, default=0) > 0 and max(steps) <= _WIDEST_GAP * min(steps)
    return [number for _, number in shown] if is_even else None


class OrderCheck:
    """Checks and mends an index whose packets can be read from their offsets."""

    def __init__(self, index: FrameIndex, container: Container, syntax: Syntax) -> None:
        self._index, self._container, self._syntax = index, container, syntax
        self._settled: set[int] = set()  # The GOPs that have been looked at whole.
        # The latest GOP that was checked, and the count that frame 0 would have by its keyframe's.
        self._origin: tuple[int, int | None] = -1, None

    @staticmethod
    def is_needed(index: FrameIndex, syntax: Syntax) -> bool:
        is_reordered = (
            syntax.can_reorder and not syntax.orders_by_type and not isinstance(index.packet_of, range)
        )
        return is_reordered and index.packets.is_direct and not index.is_measured

    def confirm(self, frames: Sequence[int]) -> None:
        """Make the index right about these rising frames. A decoder vouches for those between two others."""
        index = self._index
        for place, frame in enumerate(frames):
            if 0 < place < len(frames) - 1 and frames[place + 1] - frames[place - 1] == 2:
                continue
            packet = index.packet_of[frame]
            gop = bisect_right(index.entries, packet) - 1
            if gop not in self._settled and not self._is_in_step(gop, packet):
                self._settle(gop)

    def mend_around(self, packets: Iterable[int]) -> bool:
        """Look at the whole GOPs of these packets, and return whether any was in another order."""
        gops = {bisect_right(self._index.entries, packet) - 1 for packet in packets}
        return sum(map(self._settle, gops - self._settled)) > 0

    def _is_in_step(self, gop: int, packet: int) -> bool:
        index = self._index
        if packet == index.entries[gop]:
            is_first = (
                not index.packets.flags[packet] & OPEN and index.frame_of[packet] == index.first_frames[gop]
            )
            if is_first or len(index.packets_of_gop(gop)) == 1:
                return True
            packet += 1  # A keyframe among leading frames is checked by its distance from one of them.
        if self._origin[0] != gop:
            self._origin = gop, self._origin_of(gop)
        origin, frame, count = self._origin[1], index.frame_of[packet], self._count(packet)
        if origin is None or count is None or frame == NO_FRAME:
            return False
        return (origin + count.usual_step * frame - count.low_bits) % count.modulus == 0

    def _origin_of(self, gop: int) -> int | None:
        index, entry = self._index, self._index.entries[gop]
        if (frame := index.frame_of[entry]) == NO_FRAME:  # An edit list hides the start of the GOP.
            frame = index.first_frames[gop]
            near = index.packet_of[min(frame, len(index) - 1)] + DEEPEST_REORDERING
            frame -= index.frame_of[entry:near].count(NO_FRAME)
        count = self._count(entry)
        return count and count.low_bits - count.usual_step * frame

    def _count(self, number: int) -> OrderCount | None:
        packets = self._index.packets
        if packets.flags[number] & (BROKEN | ABSENT):
            return None
        if packets.flags[number] & NEW_PARAMETERS:  # They say how to read the count.
            integrity.classify(self._container, self._syntax, packets.position[number], packets.size[number])
        return integrity.order_count(
            self._container.file, self._syntax, packets.position[number], packets.size[number]
        )

    def _settle(self, gop: int) -> bool:
        packets, file = self._index.packets, self._container.file
        numbers, display = self._index.packets_of_gop(gop), DisplayOrder()
        file.require(integrity.ranges_of(packets, numbers))
        ranks = [display.rank(count) if count else UNKNOWN for count in map(self._count, numbers)]
        order = _other_order(self._index, numbers, ranks)
        if order:
            file.require((packets.position[n], packets.position[n] + packets.size[n]) for n in order)
            if any(
                self._syntax.judge(file.read_at(packets.position[n], packets.size[n])) & BROKEN for n in order
            ):
                order = None  # Damage must not renumber frames.
        if order:
            self._index.reorder(gop, order)
        self._settled.add(gop)
        return bool(order)


class UncheckedKeyframes:
    """Takes an MP4's word for its keyframes, where a look at each would cost a request to a server.

    Each counts as an open entry point like the first packet, which is safe for a closed one too. A read
    confirms those that it is about to decode, and all earlier ones where these may have brought new parameter
    sets. At any doubt it asks for the first bytes of them all, and the stream is then indexed again as a
    local file would be.
    """

    def __init__(
        self, packets: PacketTable, numbers: Sequence[int], container: Container, syntax: Syntax
    ) -> None:
        self._packets, self._numbers, self._container, self._syntax = packets, numbers, container, syntax
        self._model = packets.flags[0] | OPEN
        self._confirmed: set[int] = set()
        for number in numbers:
            packets.flags[number] |= self._model

    def evidence(self) -> Iterator[Range]:
        """Yield the bytes that a look at them all takes."""
        return integrity.ranges_of(self._packets, self._numbers)

    def confirm(self, spans: Sequence[tuple[int, int]], wanted: list[Range]) -> None:
        """Look at the keyframes that these spans of packets rely on. They come with the `wanted` bytes."""
        container, syntax = self._container, self._syntax
        if spans and syntax.keeps_parameters and not self._model & HAS_PARAMETERS:
            spans = [(0, spans[-1][1])]
        known = self._numbers
        touched = {
            n for first, last in spans for n in known[bisect_left(known, first) : bisect_right(known, last)]
        }
        numbers = sorted(touched - self._confirmed)
        container.file.require([*wanted, *integrity.ranges_of(self._packets, numbers)])
        found = integrity.glance(container, syntax, self._packets, numbers)
        opened = [number for number, flags in zip(numbers, found, strict=True) if flags & OPEN]
        is_as_listed = all(flags | OPEN == self._model for flags in found)
        if not is_as_listed or integrity.has_sequence_end(container, syntax, self._packets, opened):
            container.file.require(self.evidence())
        self._confirmed.update(numbers)
