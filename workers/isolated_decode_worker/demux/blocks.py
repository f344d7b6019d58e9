"""Walks the headers of a Matroska file's blocks (RFC 9559). Anything unusual is left to FFmpeg."""

import struct
from typing import NamedTuple

from ..ffmpeg.input import Input

_EBML, _SEGMENT, _CLUSTER, _TIME = 0x1A45DFA3, 0x18538067, 0x1F43B675, 0xE7
_SIMPLE_BLOCK, _GROUP, _BLOCK, _DURATION = 0xA3, 0xA0, 0xA1, 0x9B
# Padding, checksums, the segment's other parts, and those fields of a cluster or group that move no picture.
_PASSED_OVER = {_EBML, 0xEC, 0xBF, 0x114D9B74, 0x1549A966, 0x1654AE6B, 0x1C53BB6B, 0x1941A469, 0x1043A770,
                0x1254C367, 0xA7, 0xAB, 0xFA, 0xFB, 0x75A1, 0x75A2}  # fmt: skip
_LACING = 0x06
# By a number's first byte: its width, and the bits that hold its value.
_WIDTHS = [9 - byte.bit_length() for byte in range(256)]
_MASKS = [(1 << 7 * width) - 1 for width in _WIDTHS]
HEAD_BYTES = 8
_BLOCK_HEADER = struct.Struct(f">BhB{HEAD_BYTES}s")
_LONGEST_HEADER = 4 + 9 + _BLOCK_HEADER.size
_READ_BYTES = 1024  # They cost no more than a few, and often hold the next header too.


class Blocks(NamedTuple):
    rows: list[tuple[int, int, int, bytes]]  # Each packet's position, size, time and first bytes.
    durations: dict[int, int]  # Of those that state one.


def read(file: Input, track: int, most: int) -> Blocks | None:
    """Return a track's blocks, or None unless whole elements fill the file and there are at `most` so many.

    `track` is the byte with which its blocks begin. The loop is written for speed: it is most of an open.
    """
    found, read_at, unpack, number = Blocks([], {}), file.read_at, _BLOCK_HEADER.unpack_from, int.from_bytes
    rows, data, data_at, data_stop, at = found.rows, b"", 0, 0, 0
    time: int | None = None
    ends = [file.size]  # Of the elements that the walk is within. Those of unknown size are left out.
    group_start, group_duration = 0, None
    while ends and len(rows) <= most:
        if at + _LONGEST_HEADER > data_stop:
            data, data_at = read_at(at, _READ_BYTES).ljust(_READ_BYTES, b"\0"), at
            data_stop = at + _READ_BYTES
        kind, within = data[at - data_at], at - data_at + 1
        if kind < 0x80:
            within += _WIDTHS[kind] - 1
            kind = number(data[at - data_at : within])
        lead = data[within]
        content = within + _WIDTHS[lead]
        size = number(data[within:content]) & _MASKS[lead]
        start = data_at + content
        at = start + size
        if kind in (_SIMPLE_BLOCK, _BLOCK):
            owner, offset, marks, head = unpack(data, content)
            if owner == track:
                if time is None or marks & _LACING or size <= 4:
                    return None
                rows.append((start + 4, size - 4, time + offset, head))
        elif kind in (_SEGMENT, _CLUSTER, _GROUP):
            if kind == _GROUP:
                group_start, group_duration = len(rows), None
            elif kind == _SEGMENT and (rows or len(ends) > 1):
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
            if group_duration and len(rows) > group_start:
                found.durations[group_start] = group_duration
            group_duration = None
    return None if ends else found
