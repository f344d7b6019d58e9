"""Lists a Matroska file's packets from the headers of its blocks, which bring each packet's first bytes.

Cues cannot replace that walk: they do not say how many frames lie between two keyframes. Anything unusual is
left to FFmpeg.
"""

import re
import struct
from array import array
from typing import NamedTuple

from ...bitstream import Syntax
from ...ffmpeg.input import Input
from ...packets import DEEPEST_REORDERING, FARTHEST_REORDERING, OPEN, PacketTable
from .. import integrity, mpeg4
from ..base import DURATION_SLACK_SECONDS, Container, Listing
from ..header import Doubt
from .header import Tracks

# FFmpeg gives a packet the position of its block, whose header usually has this size.
BLOCK_HEADER_BYTES = 4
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
_READ_BYTES = 4096  # They cost little more than a few, and often hold the next headers too.


class Blocks(NamedTuple):
    position: list[int]
    size: list[int]
    time: list[int]
    head: list[bytes]  # Each packet's first bytes.
    tail: bytearray  # Each packet's last byte, if they were asked for.
    durations: dict[int, int]  # Of those that state one.


def list_packets(container: Container, tracks: Tracks, syntax: Syntax, most: int) -> Listing:
    file, marks = container.file, syntax.bundle_marks
    found = read(file, 0x80 + tracks.number, tracks.total, most, with_tails=bool(marks))
    if not found or not found.size:
        raise Doubt("its blocks are damaged or unusual")
    position, size, pts, starts, tails, _ = found
    for bundle in re.finditer(b"[%b]" % re.escape(marks), tails) if marks else ():
        starts[bundle.start()] = b""  # So that it gets more than a glance.
    # A recording that states no size may be cut off between two blocks.
    missing_seconds = (tracks.duration - pts[-1]) * float(tracks.header.time_base)
    if missing_seconds > DURATION_SLACK_SECONDS and not container.stated_size():
        raise Doubt("it is shorter than it states")
    packets = PacketTable.direct(array("q", position), array("i", size), pts)
    if tracks.header.tag or min(size) <= syntax.placeholder_bytes:
        return _as_in_an_avi(file, packets, tracks, found.durations)
    # It may bring parameters that change what a glance can tell.
    opening = integrity.classify(container, syntax, position[0], size[0])
    was_progressive = syntax.one_frame_per_sample
    packets.flags = array("H", integrity.flags_of(starts, container, syntax, packets, range(len(packets))))
    packets.flags[0] = opening
    # FFmpeg takes a negative time for none. Only the leading frames of a cut stream may have one.
    if min(pts[:1] + pts[FARTHEST_REORDERING:] if opening & OPEN else pts) < 0:
        raise Doubt("a block's time is negative")
    if 0 in found.durations.values() or was_progressive != syntax.one_frame_per_sample:
        raise Doubt("its blocks are damaged or unusual")
    durations = array("q", [tracks.frame_duration]) * len(packets)
    for number, duration in found.durations.items():
        durations[number] = duration
    return Listing(packets, durations)


def _as_in_an_avi(file: Input, blocks: PacketTable, tracks: Tracks, durations: dict[int, int]) -> Listing:
    """A track that keeps an AVI's tag keeps its times too."""
    step, header = tracks.frame_duration, tracks.header
    last_steps = {durations.get(number, step) for number in range(len(blocks))[-DEEPEST_REORDERING:]}
    if not step or last_steps != {step} or min(blocks.pts) < 0:
        raise Doubt("its blocks' times are unusual")
    heads = file.read_each(blocks.position, mpeg4.HEAD_BYTES)
    starts = [head[:size] for head, size in zip(heads, blocks.size, strict=True)]
    packets = mpeg4.pictures(blocks, starts, file, header.extradata, step=step if header.tag else None)
    if not packets:
        raise Doubt("the order of its pictures is not certain")
    unlisted = sum(blocks.size) - sum(packets.size)
    return Listing(
        packets, array("q", [step]) * len(packets), has_display_order=True, unlisted_bytes=unlisted
    )


def read(file: Input, track: int, tracks: int, most: int, *, with_tails: bool) -> Blocks | None:
    """Return a track's blocks, or None unless whole elements fill the file and there are at `most` so many.

    `track` is the byte with which its blocks begin, and the file has so many `tracks`. The inner loop takes
    plain blocks, and is written for speed: it is most of an open. The outer one takes any other element.
    """
    read_at, unpack, number = file.read_at, _USUAL_BLOCK.unpack_from, int.from_bytes
    positions, sizes, times, heads, tails, durations = found = Blocks([], [], [], [], bytearray(), {})
    data, data_at, data_stop, at = b"", 0, -1, 0
    time: int | None = None
    ends = [file.size]  # Of the elements that the walk is within. Those of unknown size are left out.
    group_start, group_duration, others = 0, None, set[int]()
    while ends and len(sizes) <= most:
        end = ends[-1]
        while at < end:
            if at > data_stop:
                data_at = at and at - 1  # That may be a packet's last byte.
                data, data_stop = read_at(data_at, _READ_BYTES), data_at + _READ_BYTES - _LONGEST_HEADER
                if len(data) < _READ_BYTES:
                    data = data.ljust(_READ_BYTES, b"\0")
            if with_tails and len(tails) < len(sizes):
                tails.append(data[at - data_at - 1])
            kind, size, owner, offset, marks, head = unpack(data, at - data_at)
            if kind != _SIMPLE_BLOCK:
                break
            if not 0x4004 < size < 0x7FFF:  # Its size does not take two bytes.
                if not 0x8400 < size < 0xFF00 or size & 0xFF not in others:
                    break
                at += (size >> 8) - 0x7E
            elif owner == track and not marks & _LACING and time is not None:
                positions.append(at + 7)
                sizes.append(size - 0x4004)
                times.append(time + offset)
                heads.append(head)
                at += size - 0x3FFD
            elif owner in others:
                at += size - 0x3FFD
            else:
                break
        if at < end:
            # A browser may stop just after a block's id.
            if end - at < BLOCK_HEADER_BYTES and len(ends) == 1:
                ends.clear()
                break
            size_at = at - data_at + _WIDTHS[kind]
            kind, lead = number(data[at - data_at : size_at]), data[size_at]
            content = size_at + _WIDTHS[lead]
            size, start = number(data[size_at:content]) & _MASKS[lead], data_at + content
            at = start + size
            if kind in (_SIMPLE_BLOCK, _BLOCK):
                owner, offset, marks, head = _BLOCK_HEADER.unpack_from(data, content)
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
                    if at > end:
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
