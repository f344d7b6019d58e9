"""Reads the timing tables of a plain MP4 (ISO/IEC 14496-12)."""

import itertools
import operator
import struct
import sys
from array import array

from ..input import Input

_Children = dict[bytes, list[memoryview]]  # The contents of the boxes of each name.
_MOST_CHILDREN, _LARGEST_MOVIE_BYTES = 256, 256 << 20
_HEADER = struct.Struct(">I4s")


def sample_timing(source: Input, track_id: int, count: int) -> "tuple[array[int], array[int]] | None":
    """Return each sample's composition offset and duration, or None unless the track is plain."""
    try:
        table = _sample_table(_children(_movie(source)), track_id)
        (descriptions,) = struct.unpack_from(">I", _only(table, b"stsd"), 4)
        if descriptions != 1:  # With several, the decoder's settings change on the way.
            return None
        offsets = _expand(_only(table, b"ctts"), count) if b"ctts" in table else array("i", [0]) * count
        return offsets, _expand(_only(table, b"stts"), count)
    except (KeyError, ValueError, struct.error):
        return None


def _movie(source: Input) -> memoryview:
    at = 0
    for _ in range(_MOST_CHILDREN):
        name, start, end = _box(source.read_at(at, 16), 0, source.size - at)
        if name == b"moov" and end <= _LARGEST_MOVIE_BYTES:
            return memoryview(source.read_at(at + start, end - start))
        if name == b"moov":
            break
        at += end
    raise ValueError("there is no movie box of a sensible size")


def _sample_table(movie: _Children, track_id: int) -> _Children:
    if b"mvex" in movie:
        raise ValueError("fragments follow, with tables of their own")
    (level,) = (track for track in map(_children, movie[b"trak"]) if _track_id(track) == track_id)
    for name in (b"mdia", b"minf", b"stbl"):
        level = _children(_only(level, name))
    return level


def _track_id(track: _Children) -> int:
    header = _only(track, b"tkhd")
    return int(struct.unpack_from(">i", header, 20 if bytes(header[:1]) == b"\1" else 12)[0])


def _expand(box: memoryview, count: int) -> "array[int]":
    """Unpack a table of (repeats, value), which must cover just the samples that FFmpeg kept."""
    if len(box) > 8 + 8 * count or len(box) % 8:
        raise ValueError("the table covers other samples")
    repeats = _big_endian("I", box[8:])[::2]
    if sum(repeats) != count:
        raise ValueError("the table covers other samples")
    return _big_endian("i", b"".join(itertools.starmap(operator.mul, struct.iter_unpack(">I4s", box[8:]))))


def _big_endian(typecode: str, data: bytes | memoryview) -> "array[int]":
    numbers = array(typecode)
    numbers.frombytes(data)
    if sys.byteorder == "little":
        numbers.byteswap()
    return numbers


def _only(children: _Children, name: bytes) -> memoryview:
    (box,) = children[name]
    return box


def _children(parent: memoryview) -> _Children:
    at, length, children = 0, len(parent), _Children()
    for _ in range(_MOST_CHILDREN):
        if at + 8 > length:
            return children
        name, start, at = _box(parent, at, length)
        children.setdefault(name, []).append(parent[start:at])
    raise ValueError("there are too many boxes")


def _box(data: bytes | memoryview, at: int, limit: int) -> tuple[bytes, int, int]:
    """Return the name of the box at `at`, and where its content starts and ends."""
    (size, name), start = _HEADER.unpack_from(data, at), at + 8
    if size == 1:
        (size,), start = struct.unpack_from(">Q", data, start), start + 8
    end = min(at + size, limit) if size else limit
    if end < start:
        raise ValueError("a box is shorter than its header")
    return name, start, end
