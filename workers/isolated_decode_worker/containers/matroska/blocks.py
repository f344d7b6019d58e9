"""Lists a Matroska file's packets from the headers of its blocks, which bring each packet's first bytes.

Cues cannot replace that walk: they do not say how many frames lie between two keyframes. Anything unusual is
left to FFmpeg.
"""

import re
import struct
from array import array
from typing import NamedTuple

import av

from ...bitstream import Syntax
from ...ffmpeg.decoder import Packet
from ...ffmpeg.input import Input
from ...packets import BROKEN, ENTRY, FARTHEST_REORDERING, OPEN, PacketTable
from .. import integrity
from ..base import Container, Listing

# FFmpeg gives a packet the position of its block, whose header usually has this size.
BLOCK_HEADER_BYTES = 4
_USUAL_TICKS = re.compile("1/10*")  # A track that scales its times has others.
_EBML, _SEGMENT, _CLUSTER, _TIME = 0x1A45DFA3, 0x18538067, 0x1F43B675, 0xE7
_SIMPLE_BLOCK, _GROUP, _BLOCK, _DURATION = 0xA3, 0xA0, 0xA1, 0x9B
# Padding, checksums, the segment's other parts, and those fields of a cluster or group that move no picture.
_PASSED_OVER = {_EBML, 0xEC, 0xBF, 0x114D9B74, 0x1549A966, 0x1654AE6B, 0x1C53BB6B, 0x1941A469, 0x1043A770,
                0x1254C367, 0xA7, 0xAB, 0xFA, 0xFB, 0x75A1, 0x75A2}  # fmt: skip
_LACING = 0x06
# By a number's first byte: its width, and the bits that hold its value.
_WIDTHS = [9 - byte.bit_length() for byte in range(256)]
_MASKS = [(1 << 7 * width) - 1 for width in _WIDTHS]
_HEAD_BYTES = 8
_BLOCK_HEADER = struct.Struct(f">BhB{_HEAD_BYTES}s")
_USUAL_BLOCK = struct.Struct(f">BHBhB{_HEAD_BYTES}s")  # With its id, and a size of two bytes.
_LONGEST_HEADER = 9 + 9 + _BLOCK_HEADER.size
_READ_BYTES = 8192  # They cost little more than a few, and often hold the next headers too.


class Blocks(NamedTuple):
    position: list[int]
    size: list[int]
    time: list[int]
    head: list[bytes]  # Each packet's first bytes.
    tail: bytearray  # Each packet's last byte, if they were asked for.
    durations: dict[int, int]  # Of those that state one.


def list_packets(
    container: Container, stream: av.VideoStream, syntax: Syntax, first: Packet, most: int
) -> Listing | None:
    file, data = container.file, bytes(first)
    if not syntax.needs_only_bytes or first.pos is None or not _USUAL_TICKS.fullmatch(str(stream.time_base)):
        return None
    block = file.read_at(first.pos, BLOCK_HEADER_BYTES + len(data))
    if block[BLOCK_HEADER_BYTES:] != data or block[0] < 0x80:
        return None  # The track is compressed, or has a long number.
    marks = syntax.bundle_marks
    found = read(file, block[0], len(stream.container.streams), most, with_tails=bool(marks))
    if not found or not found.size:
        return None
    position, size, pts, starts, tails, _ = found
    for bundle in re.finditer(b"[%b]" % re.escape(marks), tails) if marks else ():
        starts[bundle.start()] = b""  # So that it gets more than a glance.
    if (position[0], pts[0]) != (first.pos + BLOCK_HEADER_BYTES, first.pts):
        return None
    # FFmpeg takes a negative time for none. Only the leading frames of a cut stream may have one.
    if (
        min(pts[:1] + pts[FARTHEST_REORDERING:]) < 0
        or min(size) <= syntax.placeholder_bytes
        or max(size) >> 31
    ):
        return None
    packets = PacketTable.direct(array("q", position), array("i", size), pts)
    opening = syntax.classify(data, True)  # It may bring parameters that change what a glance can tell.
    was_progressive = syntax.one_frame_per_sample
    packets.flags = array("H", integrity.flags_of(starts, container, syntax, packets, range(len(packets))))
    if packets.has(BROKEN) or not opening & ENTRY:
        return None
    if min(pts[:FARTHEST_REORDERING]) < 0 and not opening & OPEN:
        return None
    packets.flags[0] = opening
    # FFmpeg knows the track's usual duration, which counts for the blocks that state none.
    durations = array("q", [0 if 0 in found.durations else first.duration or 0]) * len(packets)
    for number, duration in found.durations.items():
        durations[number] = duration
    if (not durations[-1] and first.duration) or was_progressive != syntax.one_frame_per_sample:
        return None
    return Listing(packets, durations)


def read(file: Input, track: int, tracks: int, most: int, *, with_tails: bool) -> Blocks | None:
    """Return a track's blocks, or None unless whole elements fill the file and there are at `most` so many.

    `track` is the byte with which its blocks begin, and the file has so many `tracks`.
    The loop is written for speed: it is most of an open.
    """
    read_at, unpack, number = file.read_at, _BLOCK_HEADER.unpack_from, int.from_bytes
    positions, sizes, times, heads, tails, durations = found = Blocks([], [], [], [], bytearray(), {})
    data, data_at, data_stop, at = b"", 0, -1, 0
    time: int | None = None
    ends = [file.size]  # Of the elements that the walk is within. Those of unknown size are left out.
    group_start, group_duration, others = 0, None, set[int]()
    while ends and len(sizes) <= most:
        if at > data_stop:
            data_at = at and at - 1  # That may be a packet's last byte.
            data, data_stop = read_at(data_at, _READ_BYTES), data_at + _READ_BYTES - _LONGEST_HEADER
            if len(data) < _READ_BYTES:
                data = data.ljust(_READ_BYTES, b"\0")
        within = at - data_at
        if with_tails and len(tails) < len(sizes):
            tails.append(data[within - 1])
        kind, size, owner, offset, marks, head = _USUAL_BLOCK.unpack_from(data, within)
        if kind == _SIMPLE_BLOCK and 0x4000 <= size < 0x7FFF:
            size, start = size - 0x4000, at + 3
        else:
            size_at = within + _WIDTHS[kind]
            kind, lead = number(data[within:size_at]), data[size_at]
            content = size_at + _WIDTHS[lead]
            size, start = number(data[size_at:content]) & _MASKS[lead], data_at + content
            owner, offset, marks, head = unpack(data, content)
        at = start + size
        if kind in (_SIMPLE_BLOCK, _BLOCK):
            if owner == track:
                if time is None or marks & _LACING or size <= 4:
                    return None
                positions.append(start + 4)
                sizes.append(size - 4)
                times.append(time + offset)
                heads.append(head)
            elif owner not in others:  # Or it is one of ours, and damaged.
                others.add(owner)
                if owner <= 0x80 or len(others) >= tracks:
                    return None
        elif kind in (_SEGMENT, _CLUSTER, _GROUP):
            if kind == _GROUP:
                group_start, group_duration = len(sizes), None
            elif kind == _SEGMENT and (sizes or len(ends) > 1):
                return None
            else:
                time = None
            if size != _MASKS[lead]:
                if at > ends[-1]:
                    return None
                ends.append(at)
            at = start
        elif kind == _TIME and size <= 7:
            time = number(data[content : content + size])
        elif kind == _DURATION and size <= 7:
            group_duration = number(data[content : content + size])
        elif kind not in _PASSED_OVER:
            return None
        while ends and at >= ends[-1]:
            if at > ends.pop():
                return None
            if group_duration and len(sizes) > group_start:
                durations[group_start] = group_duration
            group_duration = None
    if with_tails and len(tails) < len(sizes):
        tails += read_at(at - 1, 1)
    return None if ends else found
