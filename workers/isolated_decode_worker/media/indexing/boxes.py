"""Reads the timing tables of a plain MP4 (ISO/IEC 14496-12)."""

import itertools
import struct
import sys
from array import array

from ..input import Input

_Box = tuple[int, int]  # Where its content starts and ends.
_Children = dict[bytes, list[_Box]]
_MOST_CHILDREN = 256


def sample_timing(source: Input, track_id: int, count: int) -> "tuple[array[int], array[int]] | None":
    """Return each sample's composition offset and duration, or None unless the track is plain."""
    try:
        table = _sample_table(source, track_id)
        (descriptions,) = struct.unpack_from(">I", _content(source, _only(table, b"stsd"), 8), 4)
        if descriptions != 1:  # With several, the decoder's settings change on the way.
            return None
        offsets = (
            _expand(source, _only(table, b"ctts"), count) if b"ctts" in table else array("i", [0]) * count
        )
        return offsets, _expand(source, _only(table, b"stts"), count)
    except (KeyError, ValueError, struct.error):
        return None


def _sample_table(source: Input, track_id: int) -> _Children:
    movie = _children(source, _only(_children(source, (0, source.size), until=b"moov"), b"moov"))
    if b"mvex" in movie:
        raise ValueError("fragments follow, with tables of their own")
    tracks = [_children(source, track) for track in movie[b"trak"]]
    (level,) = (track for track in tracks if _track_id(source, track) == track_id)
    for name in (b"mdia", b"minf", b"stbl"):
        level = _children(source, _only(level, name))
    return level


def _track_id(source: Input, track: _Children) -> int:
    header = _content(source, _only(track, b"tkhd"), 24)
    return int(struct.unpack_from(">i", header, 20 if header[:1] == b"\1" else 12)[0])


def _expand(source: Input, box: _Box, count: int) -> "array[int]":
    """Unpack a table of (repeats, value), which must cover just the samples that FFmpeg kept."""
    table = array("i", _content(source, box, 8 + 8 * count)[8:])
    if sys.byteorder == "little":
        table.byteswap()
    repeats, values = table[::2], table[1::2]
    is_whole = box[1] - box[0] <= 8 + 8 * count and len(repeats) == len(values)
    if not is_whole or sum(repeats) != count or min(repeats) < 0:
        raise ValueError("the table covers other samples")
    if len(values) == 1:
        return values * count
    return array("i", itertools.chain.from_iterable(map(itertools.repeat, values, repeats)))


def _content(source: Input, box: _Box, at_most: int) -> bytes:
    return source.read_at(box[0], min(box[1] - box[0], at_most))


def _only(children: _Children, name: bytes) -> _Box:
    (box,) = children[name]
    return box


def _children(source: Input, parent: _Box, until: bytes | None = None) -> _Children:
    (at, end), children = parent, _Children()
    for _ in range(_MOST_CHILDREN):
        if at + 8 > end or until in children:
            return children
        header = source.read_at(at, 16)
        (size, name), header_size = struct.unpack_from(">I4s", header), 8
        if size == 1:
            (size,), header_size = struct.unpack_from(">Q", header, 8), 16
        size = size or end - at
        if size < header_size:
            break
        children.setdefault(name, []).append((at + header_size, min(at + size, end)))
        at += size
    raise ValueError("the boxes make no sense")
