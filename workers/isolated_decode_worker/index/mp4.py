"""Lists an MP4's packets from its sample tables, without a pass over the file.

FFmpeg's index has each sample's place and decode time, with the edit list applied. It does not show the
composition offsets that give the display order, so `boxes` reads those.
"""

import itertools
import operator

import av.index

from ..bitstream import Syntax, integrity
from ..demux import boxes
from ..demux.container import MP4
from ..demux.demuxer import Demuxer
from ..demux.packets import ABSENT, BROKEN, DISPOSABLE, HEADERS_ONLY, HIDDEN, IRREGULAR, PacketTable
from ..refusal import check_frames
from . import breaks
from .first_picture import FirstPicture
from .listing import Listing

_HEAD_BYTES = (128, 1024, 4096)
_TINY_BYTES = 7
_ENTRIES_AT_A_TIME = 4096


def list_packets(demuxer: Demuxer, syntax: Syntax, first: FirstPicture) -> Listing | None:
    if demuxer.format != MP4 or not syntax.one_frame_per_sample or first.pts is None:
        return None
    stream, file = demuxer.stream, demuxer.file
    count = len(stream.index_entries)
    check_frames(count, demuxer.setup)
    if not count or (timing := boxes.sample_timing(file, stream.id, count)) is None:
        return None
    offsets, durations = timing

    packets, keyframes = _from_ffmpegs_index(stream.index_entries)
    position, size, flags = packets.position, packets.size, packets.flags
    shift = first.pts - packets.dts[0] - offsets[0]
    # As many as the tables have, and in order: so an edit list has neither dropped nor repeated one.
    is_in_order = all(map(operator.lt, position, itertools.islice(position, 1, None)))
    if not is_in_order or min(size) <= syntax.placeholder_bytes:
        return None
    try:
        packets.pts.fromlist([dts + offset + shift for dts, offset in zip(packets.dts, offsets, strict=True)])
    except OverflowError:
        return None
    present = count
    while present and position[present - 1] + size[present - 1] > file.size:
        present -= 1
        flags[present] |= ABSENT
    # A muxer writes headers without a picture at either end, and an end of sequence is too short for one.
    tiny = itertools.compress(range(count), map(_TINY_BYTES.__ge__, size)) if min(size) <= _TINY_BYTES else []
    for number in dict.fromkeys([0, *keyframes, *tiny, count - 1]):
        if number < present:
            flags[number] |= _classify(demuxer, position[number], size[number], syntax)
    if not boxes.fill_file(file):
        breaks.mark_splice(demuxer, syntax, packets, present)
    if not syntax.one_frame_per_sample:  # A keyframe brought parameters that say otherwise.
        return None
    packets.is_direct = syntax.needs_only_bytes
    return Listing(
        packets,
        durations,
        MP4,
        demuxer.time_base,
        stream.average_rate,
        every_packet_seen=False,
        truncated=present < count,
        lost_frames=False,
    )


def _from_ffmpegs_index(entries: av.index.IndexEntries) -> tuple[PacketTable, list[int]]:
    """Return all but the pts, and the keyframes. It goes by columns: a loop would be most of an open."""
    packets, keyframes = PacketTable(), []
    for start in range(0, len(entries), _ENTRIES_AT_A_TIME):
        some = entries[start : start + _ENTRIES_AT_A_TIME]
        packets.position.fromlist([entry.pos for entry in some])
        packets.size.fromlist([entry.size for entry in some])
        packets.dts.fromlist([entry.timestamp for entry in some])
        packets.flags.frombytes(bytes(len(some) * packets.flags.itemsize))
        for number, entry in [(number, entry) for number, entry in enumerate(some, start) if entry.flags]:
            packets.flags[number] = HIDDEN if entry.is_discard else 0
            if entry.is_keyframe:
                keyframes.append(number)
    return packets, keyframes


def _classify(demuxer: Demuxer, position: int, size: int, syntax: Syntax) -> int:
    """Read no more of a packet than it takes."""
    for length in (*(length for length in _HEAD_BYTES if length < size), size):
        data = demuxer.file.read_at(position, length)
        if integrity.is_misplaced(data, syntax, demuxer):
            return BROKEN
        flags = syntax.classify(data, True)
        if not flags & (BROKEN | IRREGULAR | HIDDEN):
            return flags & ~DISPOSABLE  # Only the whole packet could tell.
    if not syntax.is_intact(data):
        return BROKEN
    return flags if flags & HEADERS_ONLY else flags & ~HIDDEN  # Garbage can look like a hidden frame.
