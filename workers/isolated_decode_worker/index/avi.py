"""Numbers a damaged AVI's packets by its index. FFmpeg passes over lost chunks, and then miscounts."""

import struct
from typing import NamedTuple

from ..demux.demuxer import Demuxer
from ..demux.packets import (
    ABSENT,
    AFTER_LOSS,
    BROKEN,
    ENTRY,
    HIDDEN,
    IRREGULAR,
    MISNUMBERED,
    UNKNOWN,
    PacketTable,
)
from ..ffmpeg.input import Input
from ..refusal import check_frames
from .framing import CHUNK_HEADER_BYTES

_HEADER, _ENTRY = struct.Struct("<4sI4s"), struct.Struct("<4sIII")
_MOST_CHUNKS_BEFORE_MOVIE, _KEYFRAME = 64, 0x10


class Chunk(NamedTuple):
    position: int  # Of its content.
    size: int
    time: int
    is_key: bool


def ffmpegs_chunks(demuxer: Demuxer) -> list[Chunk]:
    """Call it before the pass: without an index, FFmpeg lists the chunks as it meets them."""
    entries = demuxer.stream.index_entries
    return [
        Chunk(entry.pos + CHUNK_HEADER_BYTES, entry.size, entry.timestamp, entry.is_keyframe)
        for entry in entries
        if entry.size
    ]


def renumbered(found: PacketTable, demuxer: Demuxer, known: list[Chunk]) -> PacketTable:
    """Return the packets with a place for each that is lost, and with doubtful numbers flagged."""
    index, shift = _find_index(demuxer.source)
    back = next((n for n in range(1, len(found)) if found.position[n] <= found.position[n - 1]), None)
    if (
        back and index and not ends_in_index(demuxer.source)
    ):  # FFmpeg follows an index with bytes added to it.
        found.doubt_numbers(back)
        return found
    if not shift and not found.having(AFTER_LOSS):
        return found
    listed, is_whole = _chunks_in(index, demuxer)
    if (
        len(known) > len(listed)
        and known[-1].time + 1 == demuxer.stream.frames
        and known == sorted(set(known))
    ):  # From OpenDML's indexes.
        listed, is_whole = known, True
    numbers = {(chunk.position, chunk.size): number for number, chunk in enumerate(listed)}
    delay = 0 if UNKNOWN in (found.pts[0], found.dts[0]) else found.pts[0] - found.dts[0]
    table, expected, shifts, is_astray = PacketTable(), 0, [0, shift], False

    def add(chunk: Chunk, position: int | None, flags: int) -> None:
        table.append(position, chunk.size, chunk.time + delay, chunk.time, flags)

    for position, size, pts, dts, flags in zip(*found.columns(), strict=True):
        is_astray |= bool(flags & AFTER_LOSS)
        moved = next((by for by in shifts if numbers.get((position - by, size), -1) >= expected), None)
        if moved is not None:
            number, shifts = numbers[position - moved, size], shifts[shifts.index(moved) :]
            for chunk in listed[expected:number]:
                add(chunk, None, ABSENT)
            if flags & IRREGULAR and listed[number].is_key:  # FFmpeg's marks are miscounted too.
                flags |= ENTRY
            add(listed[number], position, flags & ~AFTER_LOSS)
            expected, is_astray = number + 1, False
        elif is_whole and (is_astray or shift):  # A repeat, or garbage that looks like a chunk.
            table.append(position, size, None, None, HIDDEN | BROKEN)
        else:
            # A recording that was never finished states no count, and so promises no numbers.
            table.append(
                position, size, pts, dts, flags | (MISNUMBERED if is_astray and demuxer.stream.frames else 0)
            )
    for chunk in listed[expected:]:
        add(chunk, None, ABSENT)
    if len(found) != len(listed) and shift in shifts[1:] and not found.having(AFTER_LOSS | BROKEN):
        table.doubt_numbers(0)  # Whole chunks of one size have come or gone, and nothing says where.
    return table


class _Index(NamedTuple):
    movie: int  # Where the chunks' list has its name, from which most writers count.
    start: int
    size: int


def ends_in_index(source: Input) -> bool:
    index, _ = _find_index(source)
    return index is not None and index.start + index.size == source.size


def _find_index(source: Input) -> tuple[_Index | None, int]:
    """Return `idx1`, and how far it lies from its place: as far as the file has grown or shrunk."""
    at, growth = 12, source.size - CHUNK_HEADER_BYTES - _header(source, 0)[1]
    for _ in range(_MOST_CHUNKS_BEFORE_MOVIE):
        name, size, kind = _header(source, at)
        following = at + CHUNK_HEADER_BYTES + size + size % 2
        if (name, kind) == (b"LIST", b"movi"):
            for shift in (0, growth):
                name, size, _ = _header(source, following + shift)
                if name == b"idx1":
                    return _Index(
                        at + CHUNK_HEADER_BYTES, following + shift + CHUNK_HEADER_BYTES, size
                    ), shift
            break
        at = following
    return None, 0


def _header(source: Input, at: int) -> tuple[bytes, int, bytes]:
    return _HEADER.unpack(source.read_at(at, _HEADER.size).ljust(_HEADER.size, b"\0"))


def _chunks_in(index: _Index | None, demuxer: Demuxer) -> tuple[list[Chunk], bool]:
    """Return the stream's chunks up to any damage in the index itself, and whether those are all."""
    if index is None:
        return [], False
    data, prefix = demuxer.source.read_at(index.start, index.size), b"%02d" % demuxer.stream.index
    chunks: list[Chunk] = []
    origin, time = None, 0
    for name, marks, offset, size in _ENTRY.iter_unpack(data[: len(data) - len(data) % _ENTRY.size]):
        if not offset or size >> 31 or not (name[:2].isdigit() or name in (b"rec ", b"7Fxx")):
            break
        origin = (index.movie if offset < index.movie else 0) if origin is None else origin
        if name.startswith(prefix) and not name.endswith(b"pc"):  # A change of palette.
            if size and chunks and origin + offset < chunks[-1].position:
                break
            if size:
                chunks.append(
                    Chunk(origin + offset + CHUNK_HEADER_BYTES, size, time, bool(marks & _KEYFRAME))
                )
            time += 1
            check_frames(time, demuxer.setup)
    return chunks, time >= demuxer.stream.frames > 0
