"""Finds a packet's flags from its first bytes, for the indexes that are made from a container's tables."""

import operator
from collections.abc import Iterator, Sequence

from ..bitstream import Syntax, integrity
from ..bitstream.syntax import OrderCount
from ..demux.direct import AnyDemuxer
from ..ffmpeg.input import Input
from ..packets import BROKEN, DISPOSABLE, HIDDEN, IRREGULAR, PacketTable
from ..wire.ranges import Range

_UNCLEAR = -1
_FIRST_BYTES, _HEAD_BYTES = 64, (1024, 8192)
MARGIN_BYTES = 16


def ranges_of(packets: PacketTable, numbers: Sequence[int]) -> Iterator[Range]:
    """Yield the bytes that are usually enough for a look at each of these packets."""
    return ((at - MARGIN_BYTES, at + _HEAD_BYTES[0]) for at in map(packets.position.__getitem__, numbers))


def glance(demuxer: AnyDemuxer, syntax: Syntax, packets: PacketTable, numbers: Sequence[int]) -> list[int]:
    """Return the flags of these packets, which the file must hold."""
    heads = demuxer.file.read_each(map(packets.position.__getitem__, numbers), syntax.sign.stop)
    return flags_of(heads, demuxer, syntax, packets, numbers)


def flags_of(
    heads: Sequence[bytes], demuxer: AnyDemuxer, syntax: Syntax, packets: PacketTable, numbers: Sequence[int]
) -> list[int]:
    """A stream's packets begin in only a few ways, so each way is parsed once. The rest get a closer look."""
    signs = list(map(operator.itemgetter(syntax.sign), heads))
    meanings = {sign: _UNCLEAR if (found := syntax.glance(sign)) is None else found for sign in set(signs)}
    flags = list(map(meanings.__getitem__, signs))
    place = -1
    for _ in range(flags.count(_UNCLEAR)):
        number = numbers[place := flags.index(_UNCLEAR, place + 1)]
        flags[place] = classify(demuxer, syntax, packets.position[number], packets.size[number])
    return flags


def order_count(file: Input, syntax: Syntax, position: int, size: int) -> OrderCount | None:
    for length in (_FIRST_BYTES, *_HEAD_BYTES, size):
        if (count := syntax.order_count(file.read_at(position, min(length, size)))) or length >= size:
            break
    return count


def has_sequence_end(demuxer: AnyDemuxer, syntax: Syntax, packets: PacketTable, entries: list[int]) -> bool:
    """Whether a recording ends just before one of these open entry points. No packet's start shows it."""
    if not syntax.sequence_ends:
        return False
    length, before = len(syntax.sequence_ends[0]), [entry - 1 for entry in entries if entry]
    ends = (packets.position[number] + packets.size[number] - length for number in before)
    return not set(demuxer.file.read_each(ends, length)).isdisjoint(syntax.sequence_ends)


def classify(demuxer: AnyDemuxer, syntax: Syntax, position: int, size: int) -> int:
    """Read no more of a packet than it takes."""
    is_bundle = syntax.bundle_marks and demuxer.file.read_at(position + size - 1, 1) in syntax.bundle_marks
    for length in (size,) if is_bundle else (*_HEAD_BYTES, size):
        data = demuxer.file.read_at(position, min(length, size))
        if integrity.is_misplaced(data, syntax, demuxer):
            return BROKEN
        flags = syntax.classify(data, True)
        if not flags & (BROKEN | IRREGULAR | HIDDEN):
            return flags & ~DISPOSABLE  # Only the whole packet could tell.
        if length >= size:
            break
    return flags if syntax.is_intact(data) else BROKEN
