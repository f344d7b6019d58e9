"""Reads the boxes of an MP4 (ISO/IEC 14496-12)."""

import itertools
import operator
import struct
import sys
from array import array
from collections.abc import Iterator

from ..ffmpeg.input import Input

_Children = dict[bytes, list[memoryview]]  # The contents of the boxes of each name.
_MOST_CHILDREN, _LARGEST_MOVIE_BYTES = 256, 256 << 20
_SMALL_MOVIE_BYTES = 1 << 20
_HEADER = struct.Struct(">I4s")


def sample_timing(file: Input, track_id: int, count: int) -> "tuple[array[int], array[int]] | None":
    """Return each sample's composition offset and duration, or None unless the track is plain."""
    try:
        table = _sample_table(children(_movie(file)), track_id)
        (settings,) = struct.unpack_from(">I", only(table, b"stsd"), 4)
        if settings != 1:  # With several, the decoder's settings change on the way.
            return None
        offsets = _expand(only(table, b"ctts"), count) if b"ctts" in table else array("i", [0]) * count
        return offsets, _expand(only(table, b"stts"), count)
    except (KeyError, ValueError, struct.error):
        return None


def fill_file(file: Input) -> bool:
    """Whether the outermost boxes end where the file does."""
    try:
        return max((end for _, _, end in _outermost(file)), default=0) == file.size
    except (ValueError, struct.error):
        return False


def announces_fragments(file: Input) -> bool:
    try:
        defaults = children(only(children(_movie(file)), b"mvex"))[b"trex"]
        return all(any(track[4:8]) for track in defaults)  # A zeroed id sends samples to another track.
    except (KeyError, ValueError, struct.error):
        return False


def count_samples(file: Input) -> int:
    """Return how many samples the tables of all tracks list one by one. A small movie counts as none."""
    try:
        start, end = _movie_span(file)
        tracks = children(_movie(file))[b"trak"] if end - start > _SMALL_MOVIE_BYTES else []
        return sum(len(only(_table_of(children(track)), b"stsz")) // 4 for track in tracks)
    except (KeyError, ValueError, struct.error):
        return 0


def _outermost(file: Input) -> Iterator[tuple[bytes, int, int]]:
    at = 0
    for _ in range(_MOST_CHILDREN):
        if at >= file.size:
            return
        head = file.read_at(at, 16)
        name, start, end = header(head, 0, 1 << 63 if any(head[:4]) else file.size - at)
        yield name, at + start, at + end
        at += end


def _movie_span(file: Input) -> tuple[int, int]:
    for name, start, end in _outermost(file):
        if name == b"moov":
            return start, min(end, file.size)
    raise ValueError("there is no movie box")


def _movie(file: Input) -> memoryview:
    start, end = _movie_span(file)
    if end - start > _LARGEST_MOVIE_BYTES:
        raise ValueError("the movie box is too large")
    return memoryview(file.read_at(start, end - start))


def _sample_table(movie: _Children, track_id: int) -> _Children:
    if b"mvex" in movie:
        raise ValueError("fragments follow, with tables of their own")
    (track,) = (track for track in map(children, movie[b"trak"]) if _track_id(track) == track_id)
    return _table_of(track)


def _table_of(level: _Children) -> _Children:
    for name in (b"mdia", b"minf", b"stbl"):
        level = children(only(level, name))
    return level


def _track_id(track: _Children) -> int:
    header = only(track, b"tkhd")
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


def only(children: _Children, name: bytes) -> memoryview:
    (box,) = children[name]
    return box


def children(parent: memoryview) -> _Children:
    at, length, children = 0, len(parent), _Children()
    for _ in range(_MOST_CHILDREN):
        if at + 8 > length:
            return children
        name, start, at = header(parent, at, length)
        children.setdefault(name, []).append(parent[start:at])
    raise ValueError("there are too many boxes")


def header(data: bytes | memoryview, at: int, limit: int) -> tuple[bytes, int, int]:
    """Return the name of the box at `at`, and where its content starts and ends."""
    (size, name), start = _HEADER.unpack_from(data, at), at + 8
    if size == 1:
        (size,), start = struct.unpack_from(">Q", data, start), start + 8
    end = min(at + size, limit) if size else limit
    if end < start:
        raise ValueError("a box is shorter than its header")
    return name, start, end
