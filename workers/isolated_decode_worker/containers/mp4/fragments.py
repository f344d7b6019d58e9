"""Finds the fragments that a fragmented MP4 has lost. FFmpeg stops at them, or skips them, without a word."""

import collections
import itertools
import re
import struct
from array import array
from bisect import bisect_left
from typing import NamedTuple

from ...ffmpeg.input import Input
from ...packets import ABSENT, HIDDEN, MISNUMBERED, UNKNOWN, PacketTable
from ..base import STRAY_VIDEO_BYTES
from . import boxes, samples

_NAME = re.compile(rb"[ -~\xa9]{4}")
_OF_A_FRAGMENT = (b"styp", b"sidx", b"emsg", b"prft", b"moof", b"mdat")
_HAS_DURATIONS, _HAS_SIZES = 0x100, 0x200
_LARGEST_FRAGMENT_HEADER = 64 << 20


class Fault(NamedTuple):
    position: int
    is_broken: bool  # Else the boxes are whole, and only the fragments' numbers and times skip.
    is_garbage: bool = False  # Other bytes stand where a box should, so the fragment before has shifted.


def first_fault(file: Input, track_id: int | None = None) -> Fault | None:
    """Return None for an intact file, and for one that is not fragmented.

    Whole fragments that are missing are looked for only in the track of this id.
    """
    fragments: list[tuple[int, int]] = []  # Each one's position and number.
    at, previous, are_announced = 0, b"", boxes.announces_fragments(file)
    while file.size - at >= 8 and previous != b"mfra":
        head = file.read_at(at, 16)
        name, is_open_ended = head[4:8], not any(head[:4])
        try:
            _, start, length = boxes.header(head, 0, 1 << 63)
            if is_open_ended and _NAME.match(name) and (name == b"mdat" or name not in _OF_A_FRAGMENT):
                break  # The last box need not state its size.
            if not _NAME.match(name) or is_open_ended or at + length > file.size:
                raise ValueError("there is no whole box")
            if name == b"moof":
                if not are_announced:
                    return Fault(0, is_broken=True)
                content = file.read_at(at + start, min(length, _LARGEST_FRAGMENT_HEADER) - start)
                fragments.append((at, _checked_number(memoryview(content))))
        except (KeyError, ValueError, struct.error):
            is_stray = name == b"mfra" or file.size - at < STRAY_VIDEO_BYTES
            if not are_announced or (is_stray and name not in _OF_A_FRAGMENT and previous != b"moof"):
                break
            if name == b"mdat":  # It is cut off, and all its samples are listed.
                return Fault(file.size, is_broken=True)
            if previous == b"moof":
                return Fault(fragments[-1][0], is_broken=True)
            return Fault(at, is_broken=True, is_garbage=name not in _OF_A_FRAGMENT and any(head[4:]))
        at, previous = at + length, name
    skips = [later for (_, a), (later, b) in itertools.pairwise(fragments) if b - a > 1]
    return _first_loss(file, track_id, skips) if skips and track_id is not None else None


def _first_loss(file: Input, track_id: int, skips: list[int]) -> Fault | None:
    """The standard lets the fragments' numbers skip, and their times too. Only both at once show a loss."""
    try:
        jumps = samples.time_jumps(file, track_id)
    except (LookupError, ValueError, OverflowError, struct.error):
        return Fault(skips[0], is_broken=False)
    following = {bisect_left(jumps, skip, key=lambda jump: jump[0]) for skip in skips} - {len(jumps)}
    losses = [jumps[place][0] for place in sorted(following) if (jumps[place][1] or 0) > 0]
    # A track that is taken out of a file with several skips numbers all along, and its times may be rounded.
    return Fault(losses[0], is_broken=False) if 0 < len(losses) <= len(jumps) // 2 else None


def _checked_number(moof: memoryview) -> int:
    children = boxes.children(moof)
    if not all(map(_NAME.match, children)):
        raise ValueError("a fragment's header is broken")
    for track in map(boxes.children, children.get(b"traf", ())):
        if not any(boxes.only(track, b"tfhd")[4:8]) or not all(map(_NAME.match, track)):
            raise ValueError("a track's fragment is broken")
        if any(map(_is_zeroed, track.get(b"trun", ()))):
            raise ValueError("a run of samples is zeroed")
    return int.from_bytes(boxes.only(children, b"mfhd")[4:8])


def _is_zeroed(run: memoryview) -> bool:
    flags, count = struct.unpack_from(">II", run)
    if not count or not flags & _HAS_SIZES:
        return not count and len(run) > (16 if flags else 8)
    words = run[8 + 4 * (flags & 0x5).bit_count() :]
    width, column = (flags & 0xF00).bit_count(), bool(flags & _HAS_DURATIONS)
    return 0 in struct.unpack_from(f">{count * width}I", words)[column::width]


def mark_join(file: Input, packets: PacketTable) -> None:
    """Flag all but the first of several recordings that were joined with `cat`.

    FFmpeg ignores their movie boxes, hides the first fragment of each, and may take their samples from the
    first one's bytes. A capture that only repeats its movie box, while its time goes on, is none of that.
    """
    joins = [n for n in packets.having(HIDDEN) if n and packets.dts[n] <= packets.dts[n - 1]]
    if joins and boxes.count_movies(file) > 1:
        for number in range(joins[0], len(packets)):
            packets.flags[number] = packets.flags[number] & ~HIDDEN | MISNUMBERED
        _forget_times(packets, joins[0])


def renumbered(found: PacketTable, fault: Fault) -> PacketTable:
    """Give lost frames their places if a constant rate tells how many they were, or flag what follows."""
    first = bisect_left(found.position, fault.position)
    if first == len(found):
        return found
    steps = [b - a for a, b in itertools.pairwise(found.dts)]
    usual, count = collections.Counter(steps).most_common(1)[0] if steps else (0, 0)
    gaps = {number: step for number, step in enumerate(steps, 1) if step != usual}
    is_constant = (
        usual > 0 and count >= 8 * len(gaps) and all(n >= first and gap > 0 for n, gap in gaps.items())
    )
    lost = sum(gaps.values()) // max(usual, 1) - len(gaps)
    # Without `tfdt`, FFmpeg's times hide a loss.
    is_counted = 0 < lost <= len(found) or (fault.is_broken and not lost)
    if first and is_constant and is_counted and not any(gap % usual for gap in gaps.values()):
        grid = range(min(found.pts), min(found.pts) + (len(found) + lost) * usual, usual)
        times = collections.deque(sorted(set(grid) - set(found.pts)))
        if len(times) == lost:
            table = PacketTable()
            for number, row in enumerate(zip(*found.columns(), strict=True)):
                for _ in range(gaps.get(number, usual) // usual - 1):
                    table.append(None, 0, times.popleft(), None, ABSENT)
                table.append(*row)
            return table
    for number in range(first, len(found)):
        found.flags[number] |= MISNUMBERED
    if fault.is_broken:  # The times may be garbage.
        _forget_times(found, first)
    return found


def _forget_times(packets: PacketTable, first: int) -> None:
    packets.pts = array("q", [*packets.pts[:first], *[UNKNOWN] * (len(packets) - first)])
