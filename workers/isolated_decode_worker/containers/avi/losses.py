"""Numbers a damaged AVI's packets by its index. FFmpeg passes over lost chunks, and then miscounts."""

import struct
from typing import NamedTuple

import av

from ...ffmpeg.input import Input
from ...packets import ABSENT, AFTER_LOSS, BROKEN, ENTRY, HIDDEN, IRREGULAR, MISNUMBERED, UNKNOWN, PacketTable
from ...refusal import check_frames
from ...wire.messages import Setup
from ..riff import CHUNK_HEADER_BYTES, chunk_at

_ENTRY = struct.Struct("<4sIII")
_MOST_CHUNKS_BEFORE_MOVIE, _KEYFRAME = 64, 0x10


class Chunk(NamedTuple):
    position: int  # Of its content.
    size: int
    time: int
    is_key: bool


def ffmpegs_chunks(stream: av.VideoStream) -> list[Chunk]:
    """Call it before the pass: without an index, FFmpeg lists the chunks as it meets them."""
    entries = stream.index_entries
    return [
        Chunk(entry.pos + CHUNK_HEADER_BYTES, entry.size, entry.timestamp, entry.is_keyframe)
        for entry in entries
        if entry.size
    ]


def renumbered(
    found: PacketTable, file: Input, stream: av.VideoStream, setup: Setup, known: list[Chunk]
) -> PacketTable:
    """Return the packets with a place for each that is lost, and with doubtful numbers flagged."""
    movie, index, shift = _find_index(file)
    back = next((n for n in range(1, len(found)) if found.position[n] <= found.position[n - 1]), None)
    if back and index and not ends_in_index(file):  # FFmpeg follows an index with added bytes.
        found.doubt_numbers(back)
        return found
    if not shift and not found.having(AFTER_LOSS):
        return found
    listed, is_whole = _chunks_in(index, movie, file, stream, setup)
    is_longer = len(known) > len(listed) and known[-1].time + 1 == stream.frames
    if is_longer and known == sorted(set(known)):  # From OpenDML's indexes.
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
            doubt = MISNUMBERED if is_astray and stream.frames else 0
            table.append(position, size, pts, dts, flags | doubt)
    for chunk in listed[expected:]:
        add(chunk, None, ABSENT)
    if len(found) != len(listed) and shift in shifts[1:] and not found.having(AFTER_LOSS | BROKEN):
        table.doubt_numbers(0)  # Whole chunks of one size have come or gone, and nothing says where.
    return table


def ends_in_index(file: Input) -> bool:
    _, index, _ = _find_index(file)
    return index.stop == file.size


def _find_index(file: Input) -> tuple[int, range, int]:
    """Return the place from which `idx1` counts, its bytes (none if it is lost), and how far it has moved."""
    at, growth = 12, file.size - CHUNK_HEADER_BYTES - chunk_at(file, 0)[1]
    for _ in range(_MOST_CHUNKS_BEFORE_MOVIE):
        name, size = chunk_at(file, at)
        following = at + CHUNK_HEADER_BYTES + size + size % 2
        if name == b"LIST" and file.read_at(at + CHUNK_HEADER_BYTES, 4) == b"movi":
            for shift in (0, growth):
                name, size = chunk_at(file, following + shift)
                if name == b"idx1":
                    start = following + shift + CHUNK_HEADER_BYTES
                    return at + CHUNK_HEADER_BYTES, range(start, start + size), shift
            break
        at = following
    return 0, range(0), 0


def _chunks_in(
    index: range, movie: int, file: Input, stream: av.VideoStream, setup: Setup
) -> tuple[list[Chunk], bool]:
    """Return the stream's chunks up to any damage in the index itself, and whether those are all."""
    data, prefix = file.read_at(index.start, len(index)), b"%02d" % stream.index
    chunks: list[Chunk] = []
    origin, time = None, 0
    for name, marks, offset, size in _ENTRY.iter_unpack(data[: len(data) - len(data) % _ENTRY.size]):
        if not offset or size >> 31 or not (name[:2].isdigit() or name in (b"rec ", b"7Fxx")):
            break
        origin = (movie if offset < movie else 0) if origin is None else origin
        if name.startswith(prefix) and not name.endswith(b"pc"):  # A change of palette.
            if size and chunks and origin + offset < chunks[-1].position:
                break
            if size:
                position = origin + offset + CHUNK_HEADER_BYTES
                chunks.append(Chunk(position, size, time, bool(marks & _KEYFRAME)))
            time += 1
            check_frames(time, setup)
    return chunks, time >= stream.frames > 0
