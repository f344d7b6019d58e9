"""Lists the packets of an intact AVI from its index.

An AVI does not store the order in which frames are shown, so that comes from each packet's first bytes. The
times are those that FFmpeg would make up.
"""

import itertools
import operator
import struct
from array import array

from ...bitstream import Syntax
from ...bitstream.h264 import H264
from ...bitstream.syntax import DisplayOrder
from ...ffmpeg.input import Input
from ...packets import BROKEN, HIDDEN, IRREGULAR, PacketTable
from .. import integrity, mpeg4
from ..base import Container, Listing
from ..header import Doubt
from ..riff import CHUNK_HEADER_BYTES, chunk_at
from .header import Entries

_HEAD_BYTES, _LAST_FRAMES = mpeg4.HEAD_BYTES, 3
_CHUNK_HEADER = struct.Struct("<2s2xI")  # The stream's number, and the size.
_AFTER_CHUNKS = (b"idx1", b"ix", b"JUNK", b"LIST", b"RIFF")


def list_packets(
    container: Container, entries: Entries, stream: int, syntax: Syntax, delay: int | None = None
) -> Listing:
    """`delay` is how long after its decoding FFmpeg shows the first picture, if that is known."""
    file, (chunks, size, dts, stated_count, data_start) = container.file, entries
    position, name = array("q", map(CHUNK_HEADER_BYTES.__add__, chunks)), b"%02d" % stream
    end = position[-1] + size[-1] + size[-1] % 2
    if end > file.size or not all(map(operator.lt, chunks, chunks[1:])):
        raise Doubt("its index is out of order")
    starts = file.read_each(chunks, CHUNK_HEADER_BYTES + _HEAD_BYTES)
    if list(map(_CHUNK_HEADER.unpack_from, starts)) != list(zip(itertools.repeat(name), size)):
        raise Doubt("a chunk is not where its index says")
    # A gap in the times should be a dropped frame, but a damaged index entry also leaves one.
    gaps = map((1).__ne__, map(operator.sub, dts[1:], dts)) if dts[-1] - dts[0] >= len(dts) else ()
    between = [
        (position[n] + size[n] + size[n] % 2, chunks[n + 1])
        for n in itertools.compress(itertools.count(), gaps)
    ]
    if _empty_chunks(file, name, end) != stated_count - dts[-1] - 1 or any(
        _has_unlisted_chunk(file, name, *span) for span in [(data_start, chunks[0]), *between]
    ):
        raise Doubt("its index lacks a chunk")
    starts = list(map(operator.itemgetter(slice(CHUNK_HEADER_BYTES, None)), starts))
    if min(size) < _HEAD_BYTES:
        starts = [start[:length] for start, length in zip(starts, size, strict=True)]
    listed = PacketTable.direct(position, array("i", size), dts)
    if isinstance(syntax, H264):
        packets = _h264_pictures(listed, starts, container, syntax, delay)
    else:
        packets = mpeg4.pictures(listed, starts, file, syntax.extradata, step=1)
    if not packets:
        raise Doubt("the order of its pictures is not certain")
    durations, unlisted = array("q", [1]) * len(packets), sum(size) - sum(packets.size)
    return Listing(packets, durations, has_display_order=True, unlisted_bytes=unlisted)


def _empty_chunks(file: Input, name: bytes, at: int) -> int | None:
    """Count the dropped frames from here on, which the entries leave out.

    Return None at a break, and at a frame that the index should have listed.
    """
    count = 0
    while (chunk := chunk_at(file, at))[0][:2].isdigit():
        if chunk[0].startswith(name) and chunk[1]:
            return None
        count += chunk[0].startswith(name)
        at += CHUNK_HEADER_BYTES + chunk[1] + chunk[1] % 2
    return count if chunk[0].startswith(_AFTER_CHUNKS) else None


def _has_unlisted_chunk(file: Input, name: bytes, at: int, stop: int) -> bool:
    """Whether a frame, or garbage that may have been one, lies between these two places."""
    while stop - at > CHUNK_HEADER_BYTES:  # Less has no room for data.
        chunk_name, size = chunk_at(file, at)
        if (size and chunk_name.startswith(name)) or not chunk_name[:2].isalnum():
            return True
        at += CHUNK_HEADER_BYTES + (4 if chunk_name in (b"RIFF", b"LIST") else size + size % 2)
    return False


def _h264_pictures(
    packets: PacketTable, starts: list[bytes], container: Container, syntax: H264, delay: int | None
) -> PacketTable | None:
    """Flag the packets, and replace their decoding times with those at which they are shown."""
    # The first may bring the parameter sets.
    integrity.classify(container, syntax, packets.position[0], packets.size[0])
    was_progressive = syntax.one_frame_per_sample
    packets.flags = array("H", integrity.flags_of(starts, container, syntax, packets, range(len(packets))))
    has_hole = any(map(operator.contains, starts, itertools.repeat(bytes(8))))
    if has_hole or packets.has(BROKEN | HIDDEN | IRREGULAR) or was_progressive != syntax.one_frame_per_sample:
        return None
    if not syntax.states_delay:
        times = [*packets.pts[1:], packets.pts[-1] + 1]
    elif delay is None:
        raise Doubt("its times come from messages in its packets")
    else:
        times = list(map(delay.__add__, packets.pts))
    packets.pts = times
    if not syntax.can_reorder:
        return packets
    order, ranks = DisplayOrder(), []
    for start, position, size in zip(starts, packets.position, packets.size, strict=True):
        if not (
            count := syntax.order_count(start)
            or integrity.order_count(container.file, syntax, position, size)
        ):
            return None
        ranks.append(order.rank(count))
    shown = sorted(range(len(ranks)), key=ranks.__getitem__)
    leading = shown.index(0)  # If the stream was cut at an open GOP, these are lost, and so are their times.
    rising = [*range(times[0] - leading, times[0] + 1), *times[leading + 1 :]]
    for number, time in zip(shown, rising, strict=True):
        times[number] = time
    # Counts rise in even steps, unless one is damaged. A cut may take B-frames from the end.
    steps = [b - a for a, b in itertools.pairwise(sorted(ranks)) if b - a < order.SEQUENCE // 2]
    return packets if 0 not in steps and len(set(steps[:-_LAST_FRAMES])) <= 1 else None
