"""Reads the boxes of an MP4 (ISO/IEC 14496-12)."""

import contextlib
import itertools
import struct
from collections.abc import Iterator

from ...ffmpeg.input import Input

Children = dict[bytes, list[memoryview]]  # The contents of the boxes of each name.
_MOST_BOXES_TO_FOLLOW, _LARGEST_MOVIE_BYTES = 256, 256 << 20
_SMALL_MOVIE_BYTES = 1 << 20
_LEAST_TAIL_BYTES, _MOST_TAIL_BYTES = 8 << 10, 256 << 10
_HEADER = struct.Struct(">I4s")


def fill_file(file: Input) -> bool:
    """Whether the outermost boxes end where the file does."""
    try:
        ends = (end for _, _, end in itertools.islice(_outermost(file), _MOST_BOXES_TO_FOLLOW))
        return max(ends, default=0) == file.size
    except (ValueError, struct.error):
        return False


def announces_fragments(file: Input) -> bool:
    try:
        defaults = children(only(children(movie(file)), b"mvex"))[b"trex"]
        return all(any(track[4:8]) for track in defaults)  # A zeroed id sends samples to another track.
    except (KeyError, ValueError, struct.error):
        return False


def require_movie(file: Input) -> None:
    """Ask for the movie box and for the last packets, which indexing looks at, in as few steps as can be."""
    near_end = min(max(file.size >> 11, _LEAST_TAIL_BYTES), _MOST_TAIL_BYTES)
    with contextlib.suppress(ValueError, struct.error):
        for name, start, end in itertools.islice(_outermost(file), _MOST_BOXES_TO_FOLLOW):
            if name == b"moov":
                file.require(
                    [
                        (start, min(end, start + _LARGEST_MOVIE_BYTES) + near_end),
                        (file.size - near_end, file.size),
                    ]
                )
                return
            if name == b"mdat" and file.size - end <= _LARGEST_MOVIE_BYTES:
                file.require([(end - near_end, file.size)])


def count_samples(file: Input) -> int:
    """Return how many samples the tables of all tracks list one by one. A small movie counts as none."""
    if file.size <= _SMALL_MOVIE_BYTES:
        return 0
    try:
        start, end = _movie_span(file)
        tracks = children(movie(file))[b"trak"] if end - start > _SMALL_MOVIE_BYTES else []
        return sum(len(only(sample_table(children(track)), b"stsz")) // 4 for track in tracks)
    except (KeyError, ValueError, struct.error):
        return 0


def _outermost(file: Input) -> Iterator[tuple[bytes, int, int]]:
    at = 0
    while file.size - at >= _HEADER.size:
        head = file.read_at(at, 16)
        name, start, end = header(head, 0, 1 << 63 if any(head[:4]) else file.size - at)
        yield name, at + start, at + end
        at += end


def _movie_span(file: Input) -> tuple[int, int]:
    for name, start, end in _outermost(file):
        if name == b"moov":
            return start, min(end, file.size)
    raise ValueError("there is no movie box")


def movie(file: Input) -> memoryview:
    return _content(file, *_movie_span(file))


def only_movie(file: Input) -> memoryview:
    """Like `movie`, for a file that whole boxes fill. Those after the first fragment are not looked at."""
    spans, end = [], 0
    for name, start, end in itertools.islice(_outermost(file), _MOST_BOXES_TO_FOLLOW):
        if name in (b"moov", b"meta"):  # The second holds the pictures of a HEIF or an AVIF.
            spans.append((start, end))
        elif name == b"moof":
            end = file.size
            break
    if end != file.size or len(spans) != 1:
        raise ValueError("its boxes are not one whole movie")
    return _content(file, *spans[0])


def count_movies(file: Input) -> int:
    count = 0
    with contextlib.suppress(ValueError, struct.error):
        for name, _, _ in _outermost(file):
            count += name == b"moov"
    return count


def fragments(file: Input) -> Iterator[tuple[int, memoryview]]:
    """Yield where each fragment's box starts, and its content."""
    at = 0
    for name, start, end in _outermost(file):
        if name == b"moof":
            yield at, _content(file, start, end)
        at = end


def _content(file: Input, start: int, end: int) -> memoryview:
    if end - start > _LARGEST_MOVIE_BYTES:
        raise ValueError("the box is too large")
    return memoryview(file.read_at(start, end - start))


def sample_table(track: Children) -> Children:
    for name in (b"mdia", b"minf", b"stbl"):
        track = children(only(track, name))
    return track


def only(children: Children, name: bytes) -> memoryview:
    (box,) = children[name]
    return box


def children(parent: memoryview) -> Children:
    at, last, children, unpack = 0, len(parent) - 8, Children(), _HEADER.unpack_from
    while at <= last:
        size, name = unpack(parent, at)
        start, at = at + 8, at + size
        if size < 8:
            name, start, at = header(parent, start - 8, last + 8)
        if name in children:
            children[name].append(parent[start:at])
        else:
            children[name] = [parent[start:at]]
    return children


def header(data: bytes | memoryview, at: int, limit: int) -> tuple[bytes, int, int]:
    """Return the name of the box at `at`, and where its content starts and ends."""
    (size, name), start = _HEADER.unpack_from(data, at), at + 8
    if size == 1:
        (size,), start = struct.unpack_from(">Q", data, start), start + 8
    end = min(at + size, limit) if size else limit
    if end < start:
        raise ValueError("a box is shorter than its header")
    return name, start, end
