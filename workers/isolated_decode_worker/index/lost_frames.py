"""Gives the frames that damage has taken from a measured stream their places among the others."""

import collections
import itertools
from bisect import bisect_left
from collections.abc import Sequence

from ..bitstream import Syntax
from ..demux.container import AVI, MP4
from ..packets import ABSENT, AFTER_LOSS, BROKEN, DISPOSABLE, ENTRY, HIDDEN, MISNUMBERED, UNKNOWN
from .listing import Listing

Frame = tuple[int, int | None]  # Its packet, and its place in `order` unless it is lost.
_DEEPEST_REORDERING = 16


def with_lost_frames(
    listing: Listing, order: Sequence[int], syntax: Syntax, stated_depth: int
) -> list[Frame]:
    """`order` has each undamaged frame's packet. It flags the frames whose numbers are in doubt."""
    flags, pts = listing.packets.flags, listing.packets.pts
    frames: list[Frame] = [(packet, place) for place, packet in enumerate(order)]
    lost = _lost_packets(listing, order, syntax)
    if not lost and not listing.truncated:
        return frames
    # A frame is shown before at most `depth` of those that were decoded before it.
    depth, in_decode_order = max(stated_depth, _reorder_depth(order)), sorted(order)

    def doubt_frames_before(place: int) -> None:
        for packet in order[max(place - depth, 0) : place]:
            flags[packet] |= MISNUMBERED

    if listing.truncated:
        doubt_frames_before(len(order))
    if _is_in_order_of_times(listing, order, lost):
        return sorted([*frames, *((packet, None) for packet in lost)], key=lambda frame: pts[frame[0]])

    waiting = collections.defaultdict(list)
    for packet in lost:
        place = bisect_left(in_decode_order, packet)
        is_leading = (
            flags[packet] & DISPOSABLE and place and _follows_damage(listing, in_decode_order[place - 1])
        )
        waiting[place - 1 if is_leading else place].append(packet)
    for place, packets in waiting.items():
        # From an entry point on, no frame is shown before those of earlier packets.
        if listing.format in (MP4, AVI) and not flags[packets[0]] & ENTRY:
            doubt_frames_before(place)
    merged: list[Frame] = []
    for place in range(len(order) + 1):
        merged += [*((packet, None) for packet in waiting.get(place, ())), *frames[place : place + 1]]
    return merged


def _lost_packets(listing: Listing, order: Sequence[int], syntax: Syntax) -> list[int]:
    """Return the bad packets that would have shown a frame, going by what their like do in this stream."""
    flags, sizes = listing.packets.flags, listing.packets.size
    if not (bad := [n for n in listing.packets.having(BROKEN | ABSENT) if not flags[n] & HIDDEN]):
        return []

    def is_placeholder(number: int) -> bool:
        return 0 < sizes[number] <= syntax.placeholder_bytes

    shown, counts = collections.Counter(order), collections.defaultdict(set)
    for number, flag in enumerate(flags):
        if not flag & (BROKEN | ABSENT | HIDDEN):
            counts[is_placeholder(number)].add(shown[number])
    usual = {kind: counts[kind] or {0 if kind else 1} for kind in (False, True)}
    first_doubt = next((number for number in bad if len(usual[is_placeholder(number)]) > 1), len(flags))
    for number in range(first_doubt, len(flags)) if listing.format in (MP4, AVI) else ():
        flags[number] |= MISNUMBERED
    pts = listing.packets.pts
    if listing.format not in (MP4, AVI) and pts.count(UNKNOWN) < len(pts):
        # These get no place, since a guessed time would shift those of the frames that follow.
        listing.lost_frames |= any(pts[number] == UNKNOWN for number in bad)
        bad = [number for number in bad if pts[number] != UNKNOWN]
    return [number for number in bad if any(usual[is_placeholder(number)])]


def _is_in_order_of_times(listing: Listing, order: Sequence[int], lost: list[int]) -> bool:
    """Whether the container stores the display order. Times that only rise may be the order of decoding."""
    pts = listing.packets.pts
    has_guesses = listing.truncated and listing.format == MP4
    if listing.format == AVI or has_guesses or any(pts[packet] == UNKNOWN for packet in lost):
        return False
    is_reordered = any(a > b for a, b in itertools.pairwise(pts))
    return is_reordered and all(UNKNOWN != pts[a] < pts[b] for a, b in itertools.pairwise(order))


def _reorder_depth(order: Sequence[int]) -> int:
    return max(
        (
            sum(other < packet for other in order[at + 1 : at + 1 + _DEEPEST_REORDERING])
            for at, packet in enumerate(order)
        ),
        default=0,
    )


def _follows_damage(listing: Listing, packet: int) -> bool:
    """Whether decoding started afresh at this packet."""
    before = listing.packets.flags[packet - 1] if packet else 0
    return bool(
        (before & (BROKEN | ABSENT) and not before & DISPOSABLE) or listing.packets.flags[packet] & AFTER_LOSS
    )
