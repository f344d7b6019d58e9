"""Finds damage that decoders accept without a word, above all the zeroed blocks of a broken download."""

from ..demux.container import MATROSKA, MP4
from ..demux.direct import AnyDemuxer
from ..demux.framing import BLOCK_HEADER_BYTES
from ..ffmpeg.input import Input
from ..packets import BROKEN, UNKNOWN, PacketTable
from . import Syntax

_ZEROS = bytes(8)
_NEIGHBOURS = 64


def judge(data: bytes, number: int, table: PacketTable, syntax: Syntax, demuxer: AnyDemuxer) -> int:
    """Return the flags that matter when feeding a packet."""
    if is_misplaced(data, syntax, demuxer):
        return BROKEN
    flags = syntax.judge(data)
    may_end_in_hole = data.endswith(b"\0\0") and syntax.needs_only_bytes
    return (
        flags | BROKEN if may_end_in_hole and _ends_in_hole(data, number, table, syntax, demuxer) else flags
    )


def is_misplaced(data: bytes, syntax: Syntax, demuxer: AnyDemuxer) -> bool:
    """An MP4 has nothing between its samples, so bytes that are added or lost shift all later ones unseen."""
    is_strange = not data.startswith(syntax.openings)
    return is_strange and demuxer.format == MP4 and len(data) > syntax.placeholder_bytes


def _ends_in_hole(data: bytes, number: int, table: PacketTable, syntax: Syntax, demuxer: AnyDemuxer) -> bool:
    """Zeros at the end of a packet are either padding or the start of a zeroed block."""
    if demuxer.format not in (MP4, MATROSKA):
        return False
    file, header = (
        demuxer.file,
        BLOCK_HEADER_BYTES if demuxer.format == MATROSKA and not table.is_direct else 0,
    )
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
