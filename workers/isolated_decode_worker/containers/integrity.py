"""Looks at packets without decoding them.

An index from a container's tables takes a packet's flags from its first bytes. The whole packet is judged
only when it is fed, for the damage that decoders accept without a word: above all the zeroed blocks of a
broken download.
"""

import itertools
import operator
from collections.abc import Iterator, Sequence

from ..bitstream import Syntax
from ..bitstream.syntax import OrderCount
from ..ffmpeg.input import Input
from ..packets import BROKEN, DISPOSABLE, HEADERS_ONLY, HIDDEN, IRREGULAR, UNKNOWN, PacketTable
from ..wire.ranges import Range
from .base import Container

MARGIN_BYTES = 16
_ZEROS = bytes(8)
_NEIGHBOURS = 64
_UNCLEAR = -1
_FIRST_BYTES, _HEAD_BYTES = 64, (1024, 8192)


def judge(data: bytes, number: int, table: PacketTable, syntax: Syntax, container: Container) -> int:
    """Return the flags that matter when feeding a packet."""
    if is_misplaced(data, syntax, container):
        return BROKEN
    flags = syntax.judge(data)
    may_end_in_hole = data.endswith(b"\0\0") and syntax.needs_only_bytes
    return (
        flags | BROKEN if may_end_in_hole and _ends_in_hole(data, number, table, syntax, container) else flags
    )


def judge_all(
    packets: list[bytes], first: int, table: PacketTable, syntax: Syntax, container: Container
) -> list[int]:
    """Like `judge` for the packets from `first` on. Most need only the codec's word."""
    are_placed = container.marks_packets or all(
        map(bytes.startswith, packets, itertools.repeat(syntax.openings))
    )
    if are_placed and not any(map(bytes.endswith, packets, itertools.repeat(b"\0\0"))):
        return list(map(syntax.judge, packets))
    return [judge(data, number, table, syntax, container) for number, data in enumerate(packets, first)]


def is_misplaced(data: bytes, syntax: Syntax, container: Container) -> bool:
    """Whether these bytes lie beside a packet, in a container that would not show it."""
    is_strange = not data.startswith(syntax.openings)
    return is_strange and not container.marks_packets and len(data) > syntax.placeholder_bytes


def _ends_in_hole(data: bytes, number: int, table: PacketTable, syntax: Syntax, container: Container) -> bool:
    """Zeros at the end of a packet are either padding or the start of a zeroed block."""
    if container.packet_header_bytes is None:
        return False
    file, header = container.file, 0 if table.is_direct else container.packet_header_bytes
    runs_on = _surroundings_of_end(file, table, number, header).endswith(_ZEROS)
    end = table.position[number] + table.size[number]
    if runs_on and (header or end in table.position[number + 1 : number + 2]):  # Else it may be silent PCM.
        return True
    length = len(_ZEROS) if runs_on else syntax.odd_padding
    if length is None or not data.endswith(bytes(length)):
        return False
    # An encoder that pads does so more than once.
    for other in range(max(number - _NEIGHBOURS, 0), min(number + _NEIGHBOURS, len(table))):
        around = _surroundings_of_end(file, table, other, header)
        if other != number and around.startswith(_ZEROS) and not around.endswith(_ZEROS):
            return False
    return True


def _surroundings_of_end(file: Input, table: PacketTable, number: int, header: int) -> bytes:
    if table.position[number] == UNKNOWN:
        return b""
    end = table.position[number] + header + table.size[number]
    around = file.read_at(end - len(_ZEROS), 2 * len(_ZEROS))
    return around.ljust(2 * len(_ZEROS), b"\xff")


def ranges_of(packets: PacketTable, numbers: Sequence[int]) -> Iterator[Range]:
    """Yield the bytes that are usually enough for a look at each of these packets."""
    return ((at - MARGIN_BYTES, at + _HEAD_BYTES[0]) for at in map(packets.position.__getitem__, numbers))


def mark(container: Container, syntax: Syntax, packets: PacketTable, numbers: Sequence[int]) -> None:
    """Add to these packets' flags what their first bytes say."""
    container.file.require(ranges_of(packets, numbers))
    flags, found = packets.flags, glance(container, syntax, packets, numbers)
    for number, new in itertools.compress(zip(numbers, found, strict=True), found):
        flags[number] |= new if new & HEADERS_ONLY else new & ~HIDDEN  # Garbage can look hidden.


def glance(container: Container, syntax: Syntax, packets: PacketTable, numbers: Sequence[int]) -> list[int]:
    """Return the flags of these packets, which the file must hold."""
    heads = container.file.read_each(map(packets.position.__getitem__, numbers), syntax.sign.stop)
    return flags_of(heads, container, syntax, packets, numbers)


def flags_of(
    heads: Sequence[bytes], container: Container, syntax: Syntax, packets: PacketTable, numbers: Sequence[int]
) -> list[int]:
    """A stream's packets begin in only a few ways, so each way is parsed once. The rest get a closer look."""
    signs = list(map(operator.itemgetter(syntax.sign), heads))
    meanings = {sign: _UNCLEAR if (found := syntax.glance(sign)) is None else found for sign in set(signs)}
    flags = list(map(meanings.__getitem__, signs))
    place = -1
    for _ in range(flags.count(_UNCLEAR)):
        number = numbers[place := flags.index(_UNCLEAR, place + 1)]
        flags[place] = classify(container, syntax, packets.position[number], packets.size[number])
    return flags


def order_count(file: Input, syntax: Syntax, position: int, size: int) -> OrderCount | None:
    for length in (_FIRST_BYTES, *_HEAD_BYTES, size):
        if (count := syntax.order_count(file.read_at(position, min(length, size)))) or length >= size:
            break
    return count


def has_sequence_end(container: Container, syntax: Syntax, packets: PacketTable, entries: list[int]) -> bool:
    """Whether a recording ends just before one of these open entry points. No packet's start shows it."""
    if not syntax.sequence_ends:
        return False
    length, before = len(syntax.sequence_ends[0]), [entry - 1 for entry in entries if entry]
    ends = (packets.position[number] + packets.size[number] - length for number in before)
    return not set(container.file.read_each(ends, length)).isdisjoint(syntax.sequence_ends)


def classify(container: Container, syntax: Syntax, position: int, size: int) -> int:
    """Read no more of a packet than it takes."""
    is_bundle = syntax.bundle_marks and container.file.read_at(position + size - 1, 1) in syntax.bundle_marks
    for length in (size,) if is_bundle else (*_HEAD_BYTES, size):
        data = container.file.read_at(position, min(length, size))
        if is_misplaced(data, syntax, container):
            return BROKEN
        flags = syntax.classify(data, True)
        if not flags & (BROKEN | IRREGULAR | HIDDEN):
            return flags & ~DISPOSABLE  # Only the whole packet could tell.
        if length >= size:
            break
    return flags if syntax.is_intact(data) else BROKEN
