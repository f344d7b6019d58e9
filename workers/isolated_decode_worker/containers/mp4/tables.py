"""Lists an MP4's packets from its sample tables, and looks only at the first bytes of its keyframes.

An edit list chooses the samples that are shown. It is applied here as FFmpeg applies it, so that both ways
through a worker give a video the same frames and times.
"""

import itertools
import operator
import re
import sys
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence

from ...bitstream import Syntax
from ...packets import (
    ABSENT,
    DEEPEST_REORDERING,
    ENTRY,
    FARTHEST_REORDERING,
    HAS_PARAMETERS,
    HIDDEN,
    OPEN,
    Coded,
    CompactOrder,
    PacketTable,
)
from .. import integrity
from ..base import Container, Listing
from ..header import Doubt
from .header import Edit
from .samples import Samples

# Parameter sets, a delimiter or a short message fit in so many bytes. So do many pictures.
_SMALL_BYTES, _FEW_GOPS, _FEW_PICTURES, _FEW_BRIEF = 256, 8, 4, 16


def list_packets(container: Container, syntax: Syntax, samples: Samples, edit: Edit | None) -> Listing:
    """The listing may show damage. Raises any of `header.UNUSUAL`."""
    file, pts, kept, hidden = container.file, *_edited(samples, edit)
    position, size, duration = samples.position, samples.size, samples.duration
    if len(kept) < len(size):
        position, size, duration = (column[kept.start : kept.stop] for column in (position, size, duration))
    small = _small(size)
    if (
        not syntax.one_frame_per_sample
        or min(map(size.__getitem__, small), default=_SMALL_BYTES) <= syntax.placeholder_bytes
    ):
        raise Doubt("a sample may hold no picture, or only half of one")
    packets = PacketTable.direct(position, size, pts)
    flags, present = packets.flags, len(packets)
    for number in hidden:
        flags[number] = HIDDEN
    while present and position[present - 1] + size[present - 1] > file.size:
        present -= 1
        flags[present] |= ABSENT

    keyframes = set(map((-kept.start).__add__, samples.keyframes))
    # A muxer writes headers without a picture at either end.
    odd = {
        0,
        len(packets) - 1,
        *_may_lack_pictures(
            container, syntax, packets, keyframes, small[: bisect_left(small, present)], present
        ),
    }
    if isinstance(pts, list):
        odd.update(_squeezed_in(duration))
    unchecked = _mark_or_leave(container, syntax, packets, odd, keyframes, present)
    if flags[0] & HAS_PARAMETERS and len(packets.having(HAS_PARAMETERS)) < len(packets.having(ENTRY)):
        # The stream brings parameter sets, but not with each keyframe, so any picture may bring new ones.
        file.require_all()
        integrity.mark(container, syntax, packets, range(present))
    if not syntax.one_frame_per_sample:
        raise Doubt("a keyframe allows field pictures")
    return Listing(
        packets,
        duration,
        every_packet_seen=False,
        truncated=present < len(packets),
        unchecked_keyframes=unchecked,
    )


def _small(sizes: "array[int]") -> list[int]:
    """Return the small samples. Searching the sizes as bytes spares a step of Python for each."""
    data = sizes.tobytes() if sys.byteorder == "little" else sizes[::-1].tobytes()[::-1]
    if not data[3::4].isascii():
        raise Doubt("a sample's size is negative")
    return [n for n in map(re.Match.start, re.finditer(b"\0", data[1::4])) if sizes[n] < _SMALL_BYTES]


def _squeezed_in(durations: "array[int]") -> list[int]:
    """Return the samples that are much briefer than the others, if they are few. They may hold no picture."""
    ordered = sorted(durations)
    count = bisect_left(ordered, ordered[len(ordered) // 2] * 3 // 4)
    if not 0 < count <= _FEW_BRIEF:
        return []
    brief = itertools.compress(itertools.count(), map(ordered[count].__gt__, durations))
    # Such a sample may have taken its time from the one before it.
    return [number + after for number in brief for after in (0, 1)]


def _may_lack_pictures(
    container: Container,
    syntax: Syntax,
    packets: PacketTable,
    keyframes: set[int],
    all_small: list[int],
    present: int,
) -> list[int]:
    """Return the samples that need a look. One without a picture would shift the numbers of all later frames.

    Those are the small ones. But the order counts of a GOP's first and last frame tell how many pictures it
    has. That is cheaper than fetching its small samples, and in a short video it finds a sample of any size.
    """
    file, size, pts = container.file, packets.size, packets.pts

    def small(numbers: range) -> list[int]:
        return all_small[bisect_left(all_small, numbers.start) : bisect_left(all_small, numbers.stop)]

    is_short = len(keyframes) <= _FEW_GOPS
    if not syntax.has_order_counts or (file.present is None and not is_short):
        return small(range(present))
    starts = sorted({0, *filter(range(present).__contains__, keyframes), present})
    gops = [gop for gop in itertools.starmap(range, itertools.pairwise(starts)) if is_short or small(gop)]
    ends = [_first_and_last_shown(pts, gop) for gop in gops]
    if file.present is not None:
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
    if isinstance(pts, range):
        return gop[0], gop[-1]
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


def _edited(samples: Samples, edit: Edit | None) -> tuple[Sequence[int], range, Iterable[int]]:
    """Return the times of the samples that a decoder needs, which those are, and which it must not show."""
    dts, delays, kept = decode_times(samples.start, samples.duration), samples.delay, range(len(samples.size))
    if samples.is_fragmented:  # FFmpeg only moves these, and so far that none is shown before it is decoded.
        shift = max(-min(delays), 0) + (edit.pause - edit.start if edit else 0)
        return _display_times(dts, delays, shift), kept, []
    if edit is None:
        return _display_times(dts, delays, 0), kept, []
    keyframes, end = samples.keyframes, edit.start + edit.duration
    near_start, near_end = bisect_right(dts, edit.start), max(bisect_left(dts, end) - FARTHEST_REORDERING, 0)
    before = reversed(keyframes[: bisect_left(keyframes, near_start)])
    first = next((n for n in before if dts[n] + delays[n] <= edit.start), 0)
    after = keyframes[bisect_left(keyframes, max(near_end, first)) :]
    closing = (n for n in after if dts[n] + delays[n] + samples.duration[n] >= end)
    # B-frames that follow the closing keyframe may still belong to the edit.
    kept = kept[first : next(itertools.islice(closing, any(delays), None), len(kept)) + 1]
    head, tail = kept[: near_start - first + FARTHEST_REORDERING], kept[max(near_end - first, 0) :]
    early, late = (
        list(map(operator.add, dts[s.start : s.stop], delays[s.start : s.stop])) for s in (head, tail)
    )
    earliest, hidden = min(early + late), set[int]()
    if earliest < edit.start or max(early + late) >= end:
        times = dict(zip([*head, *tail], early + late, strict=True))
        hidden = {n - first for n, time in times.items() if not edit.start <= time < end}
        if len(hidden) == len(kept):
            raise Doubt("its edit list shows nothing")
        earliest = min(time for n, time in times.items() if n - first not in hidden)
    part = slice(kept.start, kept.stop)
    return _display_times(dts[part], delays[part], edit.pause - earliest), kept, hidden


def decode_times(first: int, durations: "array[int]") -> Sequence[int]:
    step, count = durations[0], len(durations)
    if abs(first) >> 61:
        raise Doubt("its times might not fit in 64 bits")
    if step > 0 and durations[:-1] == array("i", [step]) * (count - 1):
        return range(first, first + step * count, step)
    if min(durations) < 0:
        raise Doubt("its times go back")
    return array("q", itertools.accumulate(durations[:-1], initial=first))


def _display_times(dts: Sequence[int], delays: Sequence[int], shift: int) -> Sequence[int]:
    if abs(shift) >> 61:
        raise Doubt("its times might not fit in 64 bits")
    if not isinstance(dts, range):
        return list(map(operator.add, map(shift.__add__, dts), delays))
    dts = range(dts.start + shift, dts.stop + shift, dts.step)
    if (coded := Coded.of(delays)) and coded.codes.count(coded.codes[0]) == len(coded):
        return range(dts.start + coded[0], dts.stop + coded[0], dts.step)
    return (coded and CompactOrder.of(dts, coded)) or list(map(operator.add, dts, delays))
