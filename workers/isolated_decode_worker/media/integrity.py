"""Finds damage that decoders accept without a word, above all the zeroed blocks of a broken download."""

from .bitstream import Syntax
from .container import MATROSKA, MP4
from .demuxer import Demuxer
from .input import Input
from .packets import BROKEN, UNKNOWN, PacketTable

_ZEROS = bytes(8)
_NEIGHBOURS = 64
# A Matroska packet's position is that of its block, whose header usually has this size.
_BLOCK_HEADER_BYTES = 4


def judge(data: bytes, number: int, table: PacketTable, syntax: Syntax, demuxer: Demuxer) -> int:
    """Return the flags that matter when feeding a packet: BROKEN, DISPOSABLE and NEW_PARAMETERS."""
    flags = syntax.judge(data)
    ends_well = data[-1] or not syntax.ends_in_data or _is_padded(data, number, table, demuxer)
    return flags if ends_well else flags | BROKEN


def _is_padded(data: bytes, number: int, table: PacketTable, demuxer: Demuxer) -> bool:
    if data[-2:] != b"\0\0" or demuxer.format not in (MP4, MATROSKA):
        return True
    # Zeros at the end are either padding or the start of a zeroed block.
    source, header = demuxer.source, _BLOCK_HEADER_BYTES if demuxer.format == MATROSKA else 0
    if _surroundings_of_end(source, table, number, header).endswith(bytes(2) + _ZEROS):
        return False
    if not data.endswith(_ZEROS):
        return True
    # An encoder that pads does so more than once.
    for other in range(max(number - _NEIGHBOURS, 0), min(number + _NEIGHBOURS, len(table))):
        around = _surroundings_of_end(source, table, other, header)
        if other != number and around.startswith(_ZEROS) and not around.endswith(_ZEROS):
            return True
    return False


def _surroundings_of_end(source: Input, table: PacketTable, number: int, header: int) -> bytes:
    if table.position[number] == UNKNOWN:
        return b""
    end = table.position[number] + header + table.size[number]
    around = source.read_at(end - len(_ZEROS), 2 * len(_ZEROS))
    return around.ljust(2 * len(_ZEROS), b"\xff")
