"""Turns the sample tables of an MP4, and those of its fragments, into columns.

Nothing here runs Python code for each sample. Whatever is out of the ordinary is left to FFmpeg.
"""

import collections
import itertools
import operator
import struct
import sys
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from ...ffmpeg.input import Input
from ...packets import Coded
from . import boxes
from .boxes import Children, children, only
from .header import Track

# The fields that a track fragment's header may have, and those of a run of samples.
_BASE_OFFSET, _SETTINGS, _DEFAULTS, _BASE_IS_FRAGMENT = 0x1, 0x2, (0x8, 0x10, 0x20), 0x20000
_DATA_OFFSET, _FIRST_MARKS, _COLUMNS = 0x1, 0x4, (0x100, 0x200, 0x400, 0x800)
_FEW_CHUNKS = 16  # With so many samples in each, a step of Python for each chunk costs less.
_NO_KEYFRAME = 0x1010000
_SMOOTH_TIME = bytes.fromhex("6d1d9b0542d544e680e2141daff757b2")


@dataclass
class Samples:
    position: "array[int]" = field(default_factory=partial(array, "q"))
    size: "array[int]" = field(default_factory=partial(array, "i"))
    duration: "array[int]" = field(default_factory=partial(array, "i"))
    delay: Sequence[int] = field(default_factory=list)  # From decoding to showing.
    keyframes: list[int] = field(default_factory=list)
    start: int = 0  # The time at which the first is decoded.
    is_fragmented: bool = False


def read(file: Input, movie: Children, track: Track, most: int) -> Samples:
    """Return a track's samples before any edit. Raises if it is unusual, or has more than `most`."""
    samples = _from_table(track.table, most)
    if b"mvex" in movie:
        samples.is_fragmented = True
        if samples.size and track.edit:
            raise ValueError("its edit list covers only the samples before the fragments")
        if any(jump for _, jump in _read_fragments(samples, file, movie, track.id, most)):
            raise ValueError("the time jumps between two fragments")
    if not samples.size:
        raise ValueError("its track has no samples")
    return samples


def ticks_of(file: Input, movie: Children, track: Track) -> int:
    """Return how long a track lasts, as FFmpeg reckons it."""
    if b"mvex" in movie:
        samples = _from_table(track.table, file.size)
        collections.deque(_read_fragments(samples, file, movie, track.id, file.size, only_times=True), 0)
        return samples.start + sum(samples.duration)
    runs = _entries("I", only(track.table, b"stts"), width=2)
    ticks = min(track.duration, sum(map(operator.mul, runs[::2], runs[1::2])))
    return min(ticks, track.edit.pause + track.edit.duration) if track.edit else ticks


def _from_table(table: Children, most: int) -> Samples:
    sizes = only(table, b"stsz")
    fixed_size, count = struct.unpack_from(">iI", sizes, 4)
    if not count:
        return Samples()
    if count > most or (not fixed_size and len(sizes) != 12 + 4 * count):
        raise ValueError("there are too many samples, or too few sizes")
    size = array("i", [fixed_size]) * count if fixed_size else _numbers("i", sizes[12:])
    delay = _expand(only(table, b"ctts")[4:], count) if b"ctts" in table else Coded(bytes(count), [0])
    duration = _durations(only(table, b"stts")[4:], count)
    return Samples(_positions(table, size), size, duration, delay, _keyframes(table, count))


def _positions(table: Children, size: "array[int]") -> "array[int]":
    """Samples lie in chunks, and follow one another within each."""
    chunks = _entries("q", only(table, b"co64")) if b"co64" in table else _entries("I", only(table, b"stco"))
    layouts = _entries("I", only(table, b"stsc"), width=3)
    firsts, lengths = layouts[::3], layouts[1::3]
    repeats = list(map(operator.sub, [*firsts[1:], len(chunks) + 1], firsts))
    is_whole = firsts[0] == 1 and min(repeats) > 0 and sum(map(operator.mul, repeats, lengths)) == len(size)
    if not is_whole or not min(lengths) or not all(map(operator.lt, chunks, chunks[1:])):
        raise ValueError("the chunks do not hold the samples")
    if len(chunks) == len(size):
        return array("q", chunks)
    if len(chunks) * _FEW_CHUNKS < len(size):
        position: list[int] = []
        for chunk, length in zip(
            chunks, itertools.chain(*map(itertools.repeat, lengths, repeats)), strict=True
        ):
            position += itertools.accumulate(size[len(position) : len(position) + length - 1], initial=chunk)
        return array("q", position)
    bounds = [
        0,
        *itertools.accumulate(itertools.chain.from_iterable(map(itertools.repeat, lengths, repeats))),
    ]
    all_but_last = map(size.__getitem__, map(slice, bounds, map((-1).__add__, bounds[1:])))
    parts = map(itertools.accumulate, map(itertools.chain, zip(chunks), all_but_last))
    return array("q", list(itertools.chain.from_iterable(parts)))


def _keyframes(table: Children, count: int) -> list[int]:
    if b"stss" not in table or not (marked := _entries("I", only(table, b"stss"))):
        return list(range(count))
    for partial_keyframes in table.get(b"stps", ()):
        marked += _entries("I", partial_keyframes)
    keyframes = set(map((-1).__add__, marked))
    for group in table.get(b"sbgp", ()):
        if bytes(group[4:8]) == b"rap ":
            keyframes.update(itertools.compress(range(count), _expand(group[12 if group[0] else 8 :], count)))
    if min(keyframes) < 0 or max(keyframes) >= count:
        raise ValueError("a keyframe is no sample")
    return sorted(keyframes)


def time_jumps(file: Input, track_id: int) -> list[tuple[int, int | None]]:
    """Return where each of a track's fragments lies, and how long after the one before it ends it begins."""
    movie = children(boxes.movie(file))
    return list(_read_fragments(Samples(), file, movie, track_id, file.size, only_times=True))


def _read_fragments(
    samples: Samples, file: Input, movie: Children, track_id: int, most: int, *, only_times: bool = False
) -> Iterator[tuple[int, int | None]]:
    """Add each fragment's samples, and yield its position and the jump in its time, if it states one."""
    tracks = (_numbers("i", track) for track in children(only(movie, b"mvex"))[b"trex"])
    (track_defaults,) = (track[3:6] for track in tracks if track[1] == track_id)
    time, samples.delay = sum(samples.duration) if samples.size else None, list(samples.delay)
    for at, fragment in boxes.fragments(file):
        for place, track in enumerate(map(children, children(fragment).get(b"traf", ()))):
            header = only(track, b"tfhd")
            if _numbers("i", header[:8])[1] != track_id:
                continue
            base, defaults = _fragment_header(header, at, track_defaults, is_first=only_times or not place)
            start = _start_of(track, is_like_ffmpeg=not only_times)
            yield at, None if start is None or time is None else start - time
            if time is None:
                samples.start = start or 0
            known = len(samples.size)
            for order, run in enumerate(track.get(b"trun", ())):
                if order and not run[3] & _DATA_OFFSET and not only_times:
                    raise ValueError("FFmpeg has its own idea of where such a run begins")
                _add_run(samples, run, base, defaults, most)
            time = (time or 0 if start is None else start) + sum(samples.duration[known:])


def _start_of(track: Children, *, is_like_ffmpeg: bool) -> int | None:
    """Smooth Streaming states a fragment's time in a box of its own, which FFmpeg passes over."""
    if b"tfdt" in track:
        return int.from_bytes(only(track, b"tfdt")[4:])
    for box in () if is_like_ffmpeg else track.get(b"uuid", ()):
        if box[:16] == _SMOOTH_TIME:
            return int.from_bytes(box[20 : 28 if box[16] else 24], signed=bool(box[16]))
    return None


def _fragment_header(
    header: memoryview, base: int, track_defaults: "array[int]", *, is_first: bool
) -> tuple[int, list[int]]:
    """Return where a fragment's offsets count from, and its usual duration, size, marks and delay."""
    fields, words = int.from_bytes(header[1:4]), iter(_numbers("i", header[8:]))
    if fields & _BASE_OFFSET:
        base, words = int.from_bytes(header[8:16]), iter(_numbers("i", header[16:]))
    elif not is_first and not fields & _BASE_IS_FRAGMENT:
        raise ValueError("the offsets count from the end of another track's samples")
    if fields & _SETTINGS and next(words, 0) != 1:
        raise ValueError("the decoder's settings change")
    pairs = zip(_DEFAULTS, track_defaults, strict=True)
    return base, [*(next(words, 0) if fields & bit else default for bit, default in pairs), 0]


def _add_run(samples: Samples, run: memoryview, base: int, defaults: list[int], most: int) -> None:
    words, known = _numbers("i", run), len(samples.size)
    fields, count = words[:2]
    rows, width = (
        words[2 + (fields & (_DATA_OFFSET | _FIRST_MARKS)).bit_count() :],
        (fields & sum(_COLUMNS)).bit_count(),
    )
    if not 0 <= count <= most - known or len(rows) != count * width:
        raise ValueError("a run of samples is not whole")
    if not count:
        return
    offset = words[2] if fields & _DATA_OFFSET else 0
    given = (rows[column::width] for column in range(width))
    duration, size, marks, delay = (
        next(given) if fields & bit else array("i", [default]) * count
        for bit, default in zip(_COLUMNS, defaults, strict=True)
    )
    if fields & _FIRST_MARKS and not fields & _COLUMNS[2]:
        marks[0] = words[2 + (fields & _DATA_OFFSET)]
    samples.position.extend(itertools.accumulate(size[:-1], initial=base + offset))
    samples.size += size
    samples.duration += duration
    assert isinstance(samples.delay, list)
    samples.delay += delay
    samples.keyframes += itertools.compress(
        itertools.count(known), map(operator.not_, map(_NO_KEYFRAME.__and__, marks))
    )


def _expand(table: memoryview, count: int) -> Sequence[int]:
    """Unpack a counted list of (repeats, value), which must cover all the samples."""
    pairs = array("Q", bytes(table[4:])).tolist()  # Few differ, so only those are taken apart.
    runs = {pair: struct.unpack(">Ii", pair.to_bytes(8, sys.byteorder)) for pair in set(pairs)}
    most = max(repeats for repeats, _ in runs.values())
    # The sum is taken first only where a false table could take much memory.
    is_short = most * len(pairs) <= _FEW_CHUNKS * count or sum(runs[pair][0] for pair in pairs) == count
    if len(pairs) == int.from_bytes(table[:4]) and is_short:
        codes = dict(zip({value for _, value in runs.values()}, itertools.count()))
        # Strings are joined much faster than bytes.
        texts = {pair: chr(codes[value]) * repeats for pair, (repeats, value) in runs.items()}
        if len(text := "".join(map(texts.__getitem__, pairs))) == count:
            values = list(codes)
            return (
                Coded(text.encode("latin-1"), values)
                if len(values) <= 256
                else [values[ord(c)] for c in text]
            )
    raise ValueError("the table covers other samples")


def _durations(table: memoryview, count: int) -> "array[int]":
    if len(table) in (12, 20):  # A constant rate, perhaps but for the last sample.
        stated, repeats, value, *last = _numbers("i", table)
        if stated == 1 + len(last) // 2 and last[:1] in ([], [1]) and repeats + len(last) // 2 == count:
            return array("i", [value]) * repeats + array("i", last[1:])
    return array("i", list(_expand(table, count)))


def _entries(typecode: str, box: memoryview, width: int = 1) -> "array[int]":
    entries = _numbers(typecode, box[8:])
    if len(entries) != width * int.from_bytes(box[4:8]):
        raise ValueError("the table has another length than it states")
    return entries


def _numbers(typecode: str, big_endian: bytes | memoryview) -> "array[int]":
    numbers = array(typecode)
    numbers.frombytes(big_endian)
    if sys.byteorder == "little":
        numbers.byteswap()
    return numbers
