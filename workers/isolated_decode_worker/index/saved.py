"""A frame index as bytes, which may wait in a cache on disk that other processes write to."""

import dataclasses
import operator
import zlib
from array import array
from typing import Any

import av
import msgpack

from ..packets import CompactOrder, PacketTable
from .frame_index import FrameIndex
from .timeline import Timestamps

# Another FFmpeg may split or decode a stream differently. Count up whenever an index gets a new meaning.
_VERSION = f"frame index 5, FFmpeg {av.ffmpeg_version_info}".encode()
_CHECKSUM_BYTES = 4


def save(index: FrameIndex, identity: bytes) -> bytes:
    """`identity` tells this stream of this file from others."""
    content = msgpack.packb(index, default=_plain)
    return _checksum(content, identity) + content


def load(saved: bytes, identity: bytes) -> FrameIndex:
    """Raises ValueError unless these bytes are whole, and were saved by this version with this identity."""
    content = memoryview(saved)[_CHECKSUM_BYTES:]
    if saved[:_CHECKSUM_BYTES] != _checksum(content, identity):
        raise ValueError("the saved index is torn, or belongs to another stream or version")
    try:
        (*columns, is_direct), order, times, checksums, entries, firsts, *rest = msgpack.unpackb(
            content, strict_map_key=False
        )
        ticks, unit, per_second, joins = times
        position, size, pts, dts, flags = map(_array, "qiqqH", columns)
        packets = PacketTable(position, size, pts, dts, flags, is_direct)
        timestamps = Timestamps(_sequence("qd", ticks), operator.index(unit), operator.index(per_second))
        timestamps.joins = {operator.index(frame): float(shift) for frame, shift in dict(joins).items()}
        lists = _array("I", checksums), _array("I", entries), _array("I", firsts)
        packet_of = _sequence("I", order)
        if isinstance(packet_of, range) and packet_of != range(len(packets)):
            raise IndexError
        index = FrameIndex(packets, packet_of, timestamps, *lists, *rest)
        if _is_consistent(index):
            return index
    except (TypeError, ValueError, IndexError, OverflowError):
        pass
    raise ValueError("the saved index contradicts itself")


def _is_consistent(index: FrameIndex) -> bool:
    packets, entries, firsts = index.packets, index.entries, index.first_frames
    count, timed = len(packets), 0 if packets.is_direct else len(packets)
    return (
        list(map(len, packets.columns())) == [count, count, timed, timed, count]
        and len(index) == len(index.timestamps) > 0
        and len(index.checksums) in (0, len(index))
        and len(entries) == len(firsts)
        and entries[0] == firsts[0] == 0
        and entries[-1] < count
        and firsts[-1] <= len(index)
        and all(map(operator.lt, entries, entries[1:]))
        and all(map(operator.le, firsts, firsts[1:]))
        and min(index.timestamps.unit, index.timestamps.per_second) > 0
        and all(
            0 < frame < len(index) and 0 < shift < 1e30 for frame, shift in index.timestamps.joins.items()
        )
        and index.stream_bytes >= 0
        and 0 < index.duration < 1e30 > abs(index.start_time)
        and {type(index.truncated), type(index.lost_frames), type(packets.is_direct)} == {bool}
    )


def _checksum(content: bytes | memoryview, identity: bytes) -> bytes:
    return zlib.crc32(content, zlib.crc32(_VERSION + identity)).to_bytes(_CHECKSUM_BYTES)


def _plain(value: Any) -> list[Any]:
    if isinstance(value, CompactOrder):
        value = array("I", value)
    if isinstance(value, array):
        return [value.typecode, value.tobytes()]
    if isinstance(value, range):
        return [value[0], value[-1], value.step]
    return [getattr(value, field.name) for field in dataclasses.fields(value) if field.init]


def _array(typecodes: str, value: Any) -> "array[Any]":
    typecode, data = value
    if typecode not in list(typecodes) or not isinstance(data, bytes):
        raise TypeError
    return array(typecode, data)


def _sequence(typecodes: str, value: Any) -> "array[Any] | range":
    return range(value[0], value[1] + 1, value[2]) if len(value) == 3 else _array(typecodes, value)
