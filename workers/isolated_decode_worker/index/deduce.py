"""The index of a regular stream, from its packets alone."""

import itertools
import operator
from array import array
from bisect import bisect_left

from ..bitstream import Syntax
from ..demux.container import FLV, MATROSKA, MP4, TRANSPORT_STREAM
from ..demux.packets import (
    ABSENT,
    AFTER_LOSS,
    B_FRAME,
    BROKEN,
    ENTRY,
    HIDDEN,
    IRREGULAR,
    MISNUMBERED,
    NEW_PARAMETERS,
    OPEN,
    UNKNOWN,
)
from .first_picture import FirstPicture
from .frame_index import FrameIndex
from .listing import Listing
from .timeline import frame_duration

_STORE_DISPLAY_ORDER = {MP4, MATROSKA, TRANSPORT_STREAM, FLV, "nut"}
_FARTHEST_REORDERING = 64


def index(listing: Listing, syntax: Syntax, first: FirstPicture) -> FrameIndex | None:
    """Return None unless it is certain which packets show a frame, and in what order."""
    flags, pts = listing.packets.flags, listing.packets.pts
    kinds = set(flags)
    shown = array("i", range(len(flags)))
    if any(kind & HIDDEN for kind in kinds):
        shown = array("i", (number for number in shown if not flags[number] & HIDDEN))
    if not shown or any(kind & IRREGULAR for kind in kinds):
        return None
    starts_cleanly = flags[0] & ENTRY and bool(first.outputs)
    starts_damaged = flags[0] & (BROKEN | ABSENT) and listing.format in (MP4, MATROSKA)
    if not starts_cleanly and not starts_damaged:
        return None

    entries = listing.entry_points()
    order = _display_order(listing, shown, entries)
    is_damaged = listing.truncated or any(kind & (BROKEN | ABSENT | AFTER_LOSS) for kind in kinds)
    if is_damaged and any(0 < size <= syntax.placeholder_bytes for size in listing.packets.size):
        return None
    is_all_seen = listing.every_packet_seen and not (is_damaged and first.reorder_depth)
    may_have_b_frames = any(kind & B_FRAME for kind in kinds) or not is_all_seen
    # The decoder can speak only for the parameters that it has seen.
    may_reorder = first.reorder_depth > 0 or any(kind & NEW_PARAMETERS for kind in kinds)
    b_frames_reorder = syntax.can_reorder and (syntax.b_frames_always_reorder or may_reorder)
    if order is None or order == shown:
        if may_have_b_frames and b_frames_reorder:  # Then the timestamps are not the display order.
            return None
        order = shown
    elif not b_frames_reorder:
        order = shown

    first_frames = {}
    for entry in entries:
        frame = bisect_left(shown, entry)
        while flags[entry] & OPEN and order is not shown and frame < len(order):
            if pts[order[frame]] >= pts[entry]:
                break
            frame += 1
        first_frames[entry] = frame
    if first_frames.get(0):  # The stream was cut at an open GOP, and its leading frames show nothing.
        return None
    times = array("q", map(pts.__getitem__, order))
    if listing.truncated and listing.every_packet_seen and order is not shown:
        _mark_frames_after_last_gap(listing, order, times)
    return listing.to_index(order, times, first_frames)


def _display_order(listing: Listing, shown: "array[int]", entries: list[int]) -> "array[int] | None":
    """Sort packets by pts, and return None if no decoder could show them in that order."""
    pts = listing.packets.pts
    if listing.format not in _STORE_DISPLAY_ORDER:
        return None
    order, latest = array("i"), UNKNOWN
    starts = sorted({0, *(bisect_left(shown, entry) for entry in entries)} - {len(shown)})
    # No frame moves past an entry point, so each group is sorted by itself, and must follow the last.
    for start, stop in itertools.pairwise([*starts, len(shown)]):
        packets = shown[start:stop]
        group = sorted(packets, key=pts.__getitem__)
        if pts[group[0]] <= latest or len(set(map(pts.__getitem__, group))) < len(group):
            return None
        if max(map(operator.sub, group, packets)) > _FARTHEST_REORDERING:
            return None
        order.extend(group)
        latest = pts[group[-1]]
    return order


def _mark_frames_after_last_gap(listing: Listing, order: "array[int]", times: "array[int]") -> None:
    """A cut can take B-frames and leave a frame that is shown after them, whose number is then wrong."""
    flags = listing.packets.flags
    last_packet = max((number for number in order if not flags[number] & ABSENT), default=order[0])
    usual_step = frame_duration(times, listing.time_base, listing.stated_rate)
    for frame in range(max(order.index(last_packet), 1), len(order)):
        if times[frame] - times[frame - 1] > 1.5 * usual_step:
            for packet in order[frame:]:
                flags[packet] |= MISNUMBERED
            return
