"""Lists an MP4's packets from its sample tables, and looks only at the first bytes of its keyframes.

FFmpeg has read the same tables and applied the edit list. The two ends of its index say which samples the
edit shows, and confirm our reading.
"""

import itertools
import operator
from array import array
from bisect import bisect_left
from collections.abc import Iterator, Sequence

import av.index

from ...bitstream import Syntax
from ...ffmpeg.decoder import Packet
from ...packets import (
    ABSENT,
    DEEPEST_REORDERING,
    ENTRY,
    HAS_PARAMETERS,
    HIDDEN,
    OPEN,
    CompactOrder,
    PacketTable,
)
from .. import integrity
from ..base import Container, Listing
from . import boxes, fragments, samples

# Parameter sets, a delimiter or a short message fit in so many bytes. So do many pictures.
_SMALL_BYTES, _FEW_GOPS, _FEW_PICTURES = 256, 8, 4
_REACH = 33  # A mini-GOP of this length is the longest that encoders make.


def list_packets(
    container: Container, stream: av.VideoStream, syntax: Syntax, first: Packet, most: int
) -> Listing | None:
    file, entries = container.file, stream.index_entries
    if not syntax.one_frame_per_sample or first.pts is None or abs(first.pts) >> 62 or not len(entries):
        return None
    if not (track := samples.read(file, stream.id, most)):
        return None
    if track.is_fragmented and fragments.first_fault(file, stream.id):
        return None
    # An edit list drops the GOPs before and after those that it shows.
    start = bisect_left(track.position, entries[0].pos)
    stop = len(track.size) if track.is_fragmented else start + len(entries)
    position, size, duration, delay = (
        column[start:stop] for column in (track.position, track.size, track.duration, track.delay)
    )
    if len(size) < len(entries) or min(size) <= syntax.placeholder_bytes:
        return None
    if (dts := _decode_times(entries[0].timestamp, duration)) is None:
        return None
    for number in (0, len(entries) // 2, len(entries) - 1):
        entry = entries[number]
        if (entry.pos, entry.size, entry.timestamp) != (position[number], size[number], dts[number]):
            return None
    pts = _display_times(dts, delay, first.pts)
    packets = PacketTable.direct(position, size, pts)
    if not syntax.needs_only_bytes:
        packets.dts, packets.is_direct = array("q", dts), False
    flags, present = packets.flags, len(packets)
    for number in _hidden(entries):
        flags[number] = HIDDEN
    while present and position[present - 1] + size[present - 1] > file.size:
        present -= 1
        flags[present] |= ABSENT

    keyframes = set(map((-start).__add__, track.keyframes))
    # A muxer writes headers without a picture at either end.
    odd = {0, len(packets) - 1, *_may_lack_pictures(container, syntax, packets, keyframes, present)}
    unchecked = _mark_or_leave(container, syntax, packets, odd, keyframes, present)
    if not boxes.fill_file(file):
        mark_splice(container, syntax, packets, present)
    if not syntax.one_frame_per_sample:  # A keyframe brought parameters that say otherwise.
        return None
    return Listing(
        packets,
        duration,
        every_packet_seen=False,
        truncated=present < len(packets),
        unchecked_keyframes=unchecked,
    )


def _may_lack_pictures(
    container: Container, syntax: Syntax, packets: PacketTable, keyframes: set[int], present: int
) -> list[int]:
    """Return the samples that need a look. One without a picture would shift the numbers of all later frames.

    Those are the small ones. But the order counts of a GOP's first and last frame tell how many pictures it
    has. That is cheaper than fetching its small samples, and in a short video it finds a sample of any size.
    """
    file, size, pts = container.file, packets.size, packets.pts

    def small(numbers: range) -> list[int]:
        return list(itertools.compress(numbers, map(_SMALL_BYTES.__ge__, size[numbers.start : numbers.stop])))

    is_short = len(keyframes) <= _FEW_GOPS
    if not syntax.has_order_counts or (file.present is None and not is_short):
        return small(range(present))
    starts = sorted({0, *filter(range(present).__contains__, keyframes), present})
    gops = [gop for gop in itertools.starmap(range, itertools.pairwise(starts)) if is_short or small(gop)]
    ends = [_first_and_last_shown(pts, gop) for gop in gops]
    file.require(integrity.ranges_of(packets, list(itertools.chain(*ends))))
    suspects: list[int] = []
    for gop, pair in zip(gops, ends, strict=True):
        first, last = (integrity.order_count(file, syntax, packets.position[n], size[n]) for n in pair)
        if not first or not last:
            suspects += gop if is_short else small(gop)
        elif short_by := (first.low_bits + first.usual_step * (len(gop) - 1) - last.low_bits) % first.modulus:
            suspects += gop if is_short and short_by <= _FEW_PICTURES * first.usual_step else small(gop)
    return suspects


def _first_and_last_shown(pts: Sequence[int], gop: range) -> tuple[int, int]:
    start, end = gop[: DEEPEST_REORDERING + 1], gop[-DEEPEST_REORDERING - 1 :]
    early, late = pts[start.start : start.stop], pts[end.start : end.stop]
    return start[early.index(min(early))], end[late.index(max(late))]


def _mark_or_leave(
    container: Container,
    syntax: Syntax,
    packets: PacketTable,
    odd: set[int],
    keyframes: set[int],
    present: int,
) -> Sequence[int]:
    """Look at these samples, but return the keyframes instead if they would have to be fetched."""
    file, is_present = container.file, range(present).__contains__
    if file.present is None:
        integrity.mark(container, syntax, packets, sorted(filter(is_present, odd | keyframes)))
        return ()
    integrity.mark(container, syntax, packets, sorted(filter(is_present, odd)))
    others, model, pts = sorted(filter(is_present, keyframes - odd)), packets.flags[0], packets.pts
    is_ordinary = model & ENTRY and not model & ~(ENTRY | OPEN | HAS_PARAMETERS)
    # HEVC drops a keyframe's leading frames after the end of a recording, which changes the count.
    may_drop = syntax.sequence_ends and any(pts[n + 1] < pts[n] for n in others if n + 1 < present)
    if is_ordinary and not may_drop and not file.has(integrity.ranges_of(packets, others)):
        return others
    integrity.mark(container, syntax, packets, others)
    return ()


def mark_splice(
    container: Container, syntax: Syntax, packets: PacketTable, stop: int, *, is_certain: bool = False
) -> None:
    """Flag the packets from the one in which bytes were added or lost, up to `stop`.

    A decoder may not notice that first one, but all after it lie beside their places.
    """

    def is_misplaced(number: int) -> bool:
        data = container.file.read_at(packets.position[number], packets.size[number])
        if not any(data[:8]):  # A zeroed block shifts nothing.
            return False
        return integrity.is_misplaced(data, syntax, container) or not syntax.is_framed(data)

    def is_past_splice(number: int) -> bool:
        """Garbage sometimes passes for a packet, but hardly three times in a row."""
        return any(map(is_misplaced, range(max(number - 2, 0), number + 1)))

    if stop and (is_certain or is_past_splice(stop - 1)):
        spliced = max(bisect_left(range(stop), True, key=is_past_splice) - 1, 0)
        for number in range(spliced, stop):
            packets.mark_broken(number)


def _decode_times(first: int, durations: "array[int]") -> Sequence[int] | None:
    """Return None for times that go back, or that might not fit in 64 bits."""
    step, count = durations[0], len(durations)
    if abs(first) >> 62:
        return None
    if step > 0 and durations[:-1] == array("i", [step]) * (count - 1):
        return range(first, first + step * count, step)
    return None if min(durations) < 0 else array("q", itertools.accumulate(durations[:-1], initial=first))


def _display_times(dts: Sequence[int], delays: "array[int]", first: int) -> Sequence[int]:
    shift = first - delays[0] - dts[0]
    if not isinstance(dts, range):
        return list(map(operator.add, map(shift.__add__, dts), delays))
    dts = range(dts.start + shift, dts.stop + shift, dts.step)
    if delays == delays[:1] * len(delays):
        return range(first, first + len(dts) * dts.step, dts.step)
    return CompactOrder.of(dts, delays) or list(map(operator.add, dts, delays))


def _hidden(entries: av.index.IndexEntries) -> Iterator[int]:
    """Yield the samples that are shown before the edit starts or after it ends. They lie near either end."""
    starts = range(0, len(entries), _REACH)
    for inwards in (starts, itertools.chain([max(len(entries) - _REACH, 0)], reversed(starts[:-1]))):
        for start in inwards:
            marks = list(map(operator.attrgetter("is_discard"), entries[start : start + _REACH]))
            if not any(marks):
                break
            yield from itertools.compress(itertools.count(start), marks)
