"""Lists an MP4's packets from its sample tables (ISO/IEC 14496-12), without a pass over the file.

FFmpeg's index has each sample's place and decode time, with the edit list applied. It does not show the
composition offsets that give the display order, so those are read here.
"""

import itertools
import operator
import struct
import sys
from array import array
from collections.abc import Iterator

import av.index

from ..bitstream import Syntax
from ..container import MP4
from ..demuxer import Demuxer
from ..description import FirstPicture
from ..input import Input
from ..packets import ABSENT, BROKEN, HIDDEN, IRREGULAR, PacketTable
from ..refusal import check_frames
from .listing import Listing

_Box = tuple[int, int]  # Where its content starts and ends.
_HEAD_BYTES = (128, 4096)
_ENTRIES_AT_A_TIME = 4096


class _Unusual(Exception):
    """The file is not a plain MP4."""


def list_packets(demuxer: Demuxer, syntax: Syntax, first: FirstPicture) -> Listing | None:
    if demuxer.format != MP4 or not syntax.one_frame_per_sample or first.pts is None:
        return None
    stream, source = demuxer.stream, demuxer.source
    count = len(stream.index_entries)
    check_frames(count, demuxer.setup)
    try:
        offsets, durations = _timing(source, stream.id, count)
    except (_Unusual, struct.error, ValueError):
        return None

    packets, keyframes = _from_ffmpegs_index(stream.index_entries)
    position, size, flags = packets.position, packets.size, packets.flags
    shift = first.pts - packets.dts[0] - offsets[0]
    # As many as the tables have, and in order: so an edit list has neither dropped nor repeated one.
    is_in_order = all(map(operator.lt, position, itertools.islice(position, 1, None)))
    if (
        not is_in_order
        or min(size) <= syntax.placeholder_bytes
        or abs(shift) + max(map(abs, packets.dts)) >> 62
    ):
        return None
    packets.pts.extend(map(shift.__add__, map(operator.add, packets.dts, offsets)))
    present = count
    while present and position[present - 1] + size[present - 1] > source.size:
        present -= 1
        flags[present] |= ABSENT
    for number in dict.fromkeys([0, *keyframes]):
        if number < present:
            flags[number] |= _classify(source, position[number], size[number], syntax)
    if not syntax.one_frame_per_sample:  # A keyframe brought parameters that say otherwise.
        return None
    return Listing(
        packets,
        durations,
        MP4,
        demuxer.time_base,
        stream.average_rate,
        every_packet_seen=False,
        truncated=present < count,
        lost_frames=False,
    )


def _from_ffmpegs_index(entries: av.index.IndexEntries) -> tuple[PacketTable, list[int]]:
    """Return all but the pts, and the keyframes. It goes by columns: a loop would be most of an open."""
    packets, keyframes = PacketTable(), []
    for start in range(0, len(entries), _ENTRIES_AT_A_TIME):
        some = list(map(entries.__getitem__, range(start, min(start + _ENTRIES_AT_A_TIME, len(entries)))))
        packets.position.extend([entry.pos for entry in some])
        packets.size.extend([entry.size for entry in some])
        packets.dts.extend([entry.timestamp for entry in some])
        packets.flags.extend([HIDDEN if entry.is_discard else 0 for entry in some])
        keyframes += [number for number, entry in enumerate(some, start) if entry.is_keyframe]
    return packets, keyframes


def _classify(source: Input, position: int, size: int, syntax: Syntax) -> int:
    """Read no more of a packet than it takes."""
    for length in (*(length for length in _HEAD_BYTES if length < size), size):
        flags = syntax.classify(source.read_at(position, length), True)
        if not flags & (BROKEN | IRREGULAR):
            break
    return flags


def _timing(source: Input, track_id: int, count: int) -> "tuple[array[int], array[int]]":
    """Return each sample's composition offset and duration."""
    table = _sample_table(source, track_id)
    (descriptions,) = struct.unpack_from(">I", _content(source, _child(source, table, b"stsd"), 8), 4)
    if descriptions != 1 or not count:  # With several, the decoder's settings change on the way.
        raise _Unusual
    offsets = next(_children(source, table, b"ctts"), None)
    return (
        _expand(source, offsets, count) if offsets else array("i", [0]) * count,
        _expand(source, _child(source, table, b"stts"), count),
    )


def _sample_table(source: Input, track_id: int) -> _Box:
    movie = _child(source, (0, source.size), b"moov")
    if next(_children(source, movie, b"mvex"), None):  # Fragments follow, with tables of their own.
        raise _Unusual
    matches = []
    for track in _children(source, movie, b"trak"):
        header = _content(source, _child(source, track, b"tkhd"), 24)
        if struct.unpack_from(">i", header, 20 if header[:1] == b"\1" else 12) == (track_id,):
            matches.append(track)
    if len(matches) != 1:
        raise _Unusual
    return _child(source, _child(source, _child(source, matches[0], b"mdia"), b"minf"), b"stbl")


def _expand(source: Input, box: _Box, count: int) -> "array[int]":
    """Unpack a table of (repeats, value), which must cover just the samples that FFmpeg kept."""
    table = array("i", _content(source, box, 8 + 8 * count)[8:])
    if sys.byteorder == "little":
        table.byteswap()
    repeats, values = table[::2], table[1::2]
    if box[1] - box[0] > 8 + 8 * count or sum(repeats) != count or min(repeats) < 0:
        raise _Unusual
    return array("i", itertools.chain.from_iterable(map(itertools.repeat, values, repeats)))


def _content(source: Input, box: _Box, at_most: int) -> bytes:
    return source.read_at(box[0], min(box[1] - box[0], at_most))


def _child(source: Input, parent: _Box, name: bytes) -> _Box:
    for box in _children(source, parent, name):
        return box
    raise _Unusual


def _children(source: Input, parent: _Box, name: bytes) -> Iterator[_Box]:
    at, end = parent
    while at + 8 <= end:
        header = source.read_at(at, 16)
        size, found = struct.unpack_from(">I4s", header)
        header_size = 8
        if size == 1:
            (size,), header_size = struct.unpack_from(">Q", header, 8), 16
        size = size or end - at
        if size < header_size:
            raise _Unusual
        if found == name:
            yield at + header_size, min(at + size, end)
        at += size
