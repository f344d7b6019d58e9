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

from ..bitstream import Syntax
from ..demux import boxes, samples
from ..demux.demuxer import Demuxer
from ..ffmpeg.decoder import Packet
from ..packets import ABSENT, DEEPEST_REORDERING, HEADERS_ONLY, HIDDEN, PacketTable
from . import breaks, fragments, heads
from .listing import Listing
from .presumed import Presumed
from .shifted import Shifted

# Parameter sets, a delimiter or a short message fit in so many bytes. So do many pictures.
_SMALL_BYTES, _FEW_GOPS, _FEW_PICTURES = 256, 8, 4
_REACH = 33  # A mini-GOP of this length is the longest that encoders make.


def list_packets(demuxer: Demuxer, syntax: Syntax, first: Packet, most: int) -> Listing | None:
    file, entries = demuxer.file, demuxer.stream.index_entries
    if not syntax.one_frame_per_sample or first.pts is None or abs(first.pts) >> 62 or not len(entries):
        return None
    if not (track := samples.read(file, demuxer.stream.id, most)):
        return None
    if track.is_fragmented and fragments.first_fault(file, demuxer.stream.id):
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
    odd = {0, len(packets) - 1, *_may_lack_pictures(demuxer, syntax, packets, keyframes, present)}
    presumed = _mark_or_presume(demuxer, syntax, packets, odd, keyframes, present)
    if not boxes.fill_file(file):
        breaks.mark_splice(demuxer, syntax, packets, present)
    if not syntax.one_frame_per_sample:  # A keyframe brought parameters that say otherwise.
        return None
    is_cut = present < len(packets)
    return Listing(packets, duration, demuxer, every_packet_seen=False, truncated=is_cut, presumed=presumed)


def _may_lack_pictures(
    demuxer: Demuxer, syntax: Syntax, packets: PacketTable, keyframes: set[int], present: int
) -> list[int]:
    """Return the samples that need a look. One without a picture would shift the numbers of all later frames.

    Those are the small ones. But the order counts of a GOP's first and last frame tell how many pictures it
    has. That is cheaper than fetching its small samples, and in a short video it finds a sample of any size.
    """
    file, size, pts = demuxer.file, packets.size, packets.pts

    def small(numbers: range) -> list[int]:
        return list(itertools.compress(numbers, map(_SMALL_BYTES.__ge__, size[numbers.start : numbers.stop])))

    is_short = len(keyframes) <= _FEW_GOPS
    if not syntax.has_order_counts or (file.present is None and not is_short):
        return small(range(present))
    starts = sorted({0, *filter(range(present).__contains__, keyframes), present})
    gops = [gop for gop in itertools.starmap(range, itertools.pairwise(starts)) if is_short or small(gop)]
    ends = [_first_and_last_shown(pts, gop) for gop in gops]
    file.require(heads.ranges_of(packets, list(itertools.chain(*ends))))
    suspects: list[int] = []
    for gop, pair in zip(gops, ends, strict=True):
        first, last = (heads.order_count(file, syntax, packets.position[n], size[n]) for n in pair)
        if not first or not last:
            suspects += gop if is_short else small(gop)
        elif short_by := (first.low_bits + first.usual_step * (len(gop) - 1) - last.low_bits) % first.modulus:
            suspects += gop if is_short and short_by <= _FEW_PICTURES * first.usual_step else small(gop)
    return suspects


def _first_and_last_shown(pts: Sequence[int], gop: range) -> tuple[int, int]:
    start, end = gop[: DEEPEST_REORDERING + 1], gop[-DEEPEST_REORDERING - 1 :]
    early, late = pts[start.start : start.stop], pts[end.start : end.stop]
    return start[early.index(min(early))], end[late.index(max(late))]


def _mark_or_presume(
    demuxer: Demuxer, syntax: Syntax, packets: PacketTable, odd: set[int], keyframes: set[int], present: int
) -> Presumed | None:
    is_present = range(present).__contains__
    if demuxer.file.present is None:
        mark(demuxer, syntax, packets, sorted(filter(is_present, odd | keyframes)))
        return None
    demuxer.file.require(heads.ranges_of(packets, looked_at := sorted(filter(is_present, odd))))
    mark(demuxer, syntax, packets, looked_at)
    others = sorted(filter(is_present, keyframes - odd))
    # HEVC drops a keyframe's leading frames after the end of a recording, which changes the count.
    pts = packets.pts
    may_drop = syntax.sequence_ends and any(pts[n + 1] < pts[n] for n in others if n + 1 < present)
    if (
        Presumed.is_possible(packets)
        and not may_drop
        and not demuxer.file.has(heads.ranges_of(packets, others))
    ):
        return Presumed(packets, others)
    demuxer.file.require(heads.ranges_of(packets, others))
    mark(demuxer, syntax, packets, others)
    return None


def mark(demuxer: Demuxer, syntax: Syntax, packets: PacketTable, numbers: Sequence[int]) -> None:
    flags, found = packets.flags, heads.glance(demuxer, syntax, packets, numbers)
    for number, new in itertools.compress(zip(numbers, found, strict=True), found):
        flags[number] |= new if new & HEADERS_ONLY else new & ~HIDDEN  # Garbage can look hidden.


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
    return Shifted.of(dts, delays) or list(map(operator.add, dts, delays))


def _hidden(entries: av.index.IndexEntries) -> Iterator[int]:
    """Yield the samples that are shown before the edit starts or after it ends. They lie near either end."""
    starts = range(0, len(entries), _REACH)
    for inwards in (starts, itertools.chain([max(len(entries) - _REACH, 0)], reversed(starts[:-1]))):
        for start in inwards:
            marks = list(map(operator.attrgetter("is_discard"), entries[start : start + _REACH]))
            if not any(marks):
                break
            yield from itertools.compress(itertools.count(start), marks)
