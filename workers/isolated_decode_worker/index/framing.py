"""Checks the bytes between two packets. Demuxers find their way past a break, often without a word."""

import re
from bisect import bisect_left
from collections.abc import Callable

from ..bitstream import Syntax, integrity
from ..bitstream.integrity import BLOCK_HEADER_BYTES
from ..demux.container import AVI, FLV, MATROSKA, TRANSPORT_STREAM
from ..demux.demuxer import Demuxer
from ..demux.packets import UNKNOWN, PacketTable
from ..ffmpeg.input import Input

# Fewer bytes than this after the last whole unit are a stray tail, such as a newline, and hold no frames.
STRAY_BYTES = 100
CHUNK_HEADER_BYTES = 8
TS_PACKET_BYTES = 188

_SYNC = 0x47
_RIFF_HEADER_BYTES = 12
_FOUR_LETTERS = re.compile(rb"[ -~]{4}")
_FLV_HEADER_BYTES, _TAG_HEADER_BYTES = 13, 11
# What can follow a Matroska block: another, a field of its group, a cluster or the cues. Or a zeroed block.
_AFTER_BLOCK = re.compile(
    rb"(?s)[\xa0\xa3](?:[\x80-\xff]|[\x40-\x7f].|[\x20-\x3f]..|\x01.{7})[\x81-\x88\xa1]|[\x9b\xfb][\x81-\x84]"
    rb"|\x75\xa1|\x1f\x43\xb6\x75|\x1c\x53\xbb\x6b|.{0,3}\0{8}|.{0,9}\Z"
)
_LAST_POSITION = re.compile(r"at pos\.? (\d+)")


def breaks(demuxer: Demuxer, packets: PacketTable) -> dict[int, bool]:
    """Return the last packet before each place where bytes are lost or added, after a pass over all packets.

    With it comes `is_in_packet`: whether it does not end where it should, and so holds other bytes.
    """
    placed = [number for number, position in enumerate(packets.position) if position != UNKNOWN]
    if not placed:
        return {}
    file, found = demuxer.file, {}
    judge = _JUDGES.get(demuxer.format, lambda demuxer, first: lambda start, size, stop: None)
    look = judge(demuxer, packets.position[placed[0]])
    lacks_chunks = demuxer.format == AVI and len(packets) < demuxer.stream.frames
    if lacks_chunks and look(_RIFF_HEADER_BYTES, 0, packets.position[placed[0]]) is not None:
        found.append(Break(-1, is_in_packet=False))  # The very first ones are lost.
    for number, following in zip(placed, [*placed[1:], len(packets)], strict=True):
        start, size = packets.position[number], packets.size[number]
        stop = packets.position[following] if following < len(packets) else None
        is_in_packet = look(start, size, stop)
        if is_in_packet is None and (complaint := demuxer.stumbles.get(stop)):
            if stop is None and demuxer.format == MATROSKA and _is_about_stray_bytes(complaint, file):
                continue
            end = start + BLOCK_HEADER_BYTES + size
            is_in_packet = demuxer.format == MATROSKA and not _AFTER_BLOCK.match(file.read_at(end, 12))
        if is_in_packet is not None:
            found[following - 1] = is_in_packet
    return found


def mark_splice(
    demuxer: Demuxer, syntax: Syntax, packets: PacketTable, stop: int, *, is_certain: bool = False
) -> None:
    """In an MP4, flag the packets from the one in which bytes were added or lost, up to `stop`.

    A decoder may not notice that first one, but all after it lie beside their places.
    """

    def is_misplaced(number: int) -> bool:
        data = demuxer.file.read_at(packets.position[number], packets.size[number])
        if not any(data[:8]):  # A zeroed block shifts nothing.
            return False
        return integrity.is_misplaced(data, syntax, demuxer) or not syntax.is_framed(data)

    def is_past_splice(number: int) -> bool:
        """Garbage sometimes passes for a packet, but hardly three times in a row."""
        return any(map(is_misplaced, range(max(number - 2, 0), number + 1)))

    if stop and (is_certain or is_past_splice(stop - 1)):
        spliced = max(bisect_left(range(stop), True, key=is_past_splice) - 1, 0)
        for number in range(spliced, stop):
            packets.mark_broken(number)


def _is_about_stray_bytes(complaint: str, file: Input) -> bool:
    place = _LAST_POSITION.search(complaint)
    return place is not None and file.size - int(place[1]) <= BLOCK_HEADER_BYTES


# From a packet's position and size, and the next one's position: None if all is well, else `is_in_packet`.
_Look = Callable[[int, int, int | None], bool | None]


def _chunks(demuxer: Demuxer, first: int) -> _Look:
    file, ours = demuxer.file, demuxer.file.read_at(first - CHUNK_HEADER_BYTES, 4)

    def look(start: int, size: int, stop: int | None) -> bool | None:
        at = end = start + size + size % 2
        goal = file.size if stop is None else stop - CHUNK_HEADER_BYTES
        if goal <= start + size:  # A writer that does not pad, or a parser that splits chunks.
            return None
        while at < goal:
            header = file.read_at(at, CHUNK_HEADER_BYTES)
            name, length = header[:4], int.from_bytes(header[4:], "little")
            if stop is None and (name == b"idx1" or goal - at < STRAY_BYTES):
                return None
            if name == ours and length:  # FFmpeg has passed over it.
                return False
            following = at + (12 if name in (b"LIST", b"RIFF") else CHUNK_HEADER_BYTES + length + length % 2)
            if not _FOUR_LETTERS.match(name) or following > goal + 1:
                is_cut = stop is None and name[:2].isdigit()
                return at == end and not is_cut and any(file.read_at(at - 1, CHUNK_HEADER_BYTES))
            at = following
        return None

    return look


def _tags(demuxer: Demuxer, first: int) -> _Look:
    file = demuxer.file

    def tag_at(at: int) -> tuple[int, bool]:
        """Return where the next tag starts, and whether this one ends in its own length, as it should."""
        header = file.read_at(at, 4)
        if header.startswith(b"FLV"):  # Recordings are often joined whole.
            return at + _FLV_HEADER_BYTES, True
        length = _TAG_HEADER_BYTES + int.from_bytes(header[1:])
        return at + length + 4, file.read_at(at + length, 4) == length.to_bytes(4)

    _, states_lengths = tag_at(first)

    def look(start: int, size: int, stop: int | None) -> bool | None:
        at, goal = start, file.size if stop is None else stop
        while at < goal:
            following, is_whole = tag_at(at)
            if following > goal or (states_lengths and not is_whole):
                is_stray = stop is None and (goal - at if at > start else following - goal) <= 4
                return None if is_stray else at == start
            at = following
        return None

    return look


def _units(demuxer: Demuxer, first: int) -> _Look:
    """A transport stream states no length for a video packet, but comes in units of one size."""
    file, head = demuxer.file, demuxer.file.read_at(first, 4 * 204)
    layouts = [(unit, sync) for unit in (TS_PACKET_BYTES, 192, 204) for sync in {0, unit - TS_PACKET_BYTES}]
    unit, sync = next((each for each in layouts if set(head[each[1] :: each[0]]) == {_SYNC}), layouts[0])
    lead = sync if unit == 204 else 0  # Its extra bytes come last, and FFmpeg counts them as the next unit's.

    def look(start: int, size: int, stop: int | None) -> bool | None:
        if stop is not None:
            return True if (stop - start) % unit else None
        count = (file.size - start - lead) % unit
        rest = file.read_at(file.size - count, count)
        is_cut = rest[sync - lead] == _SYNC if count > sync - lead else bool(rest.strip(b"\0\r\n\x1a "))
        return True if is_cut or count >= STRAY_BYTES else None

    return look


_JUDGES: dict[str, Callable[[Demuxer, int], _Look]] = {AVI: _chunks, FLV: _tags, TRANSPORT_STREAM: _units}
