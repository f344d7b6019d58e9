"""The index of a regular stream, from its packets alone. A long video costs no Python code for each frame."""

import itertools
import operator
from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from ..bitstream import Syntax
from ..containers import integrity
from ..containers.base import Listing
from ..containers.demuxer import AnyDemuxer
from ..packets import (
    ABSENT,
    AFTER_LOSS,
    B_FRAME,
    BROKEN,
    ENTRY,
    FARTHEST_REORDERING,
    HIDDEN,
    IRREGULAR,
    LEADING,
    MISNUMBERED,
    NEW_PARAMETERS,
    OPEN,
    UNKNOWN,
    CompactOrder,
    PacketTable,
)
from .checks import mend_all
from .first_picture import FirstPicture
from .frame_index import FrameIndex, index_of
from .timeline import frame_duration

_LONGEST_B_RUN = 16  # Some HEVC encoders write nothing but B-frames after a keyframe.


def index(
    listing: Listing, demuxer: AnyDemuxer, syntax: Syntax, first: FirstPicture | None
) -> FrameIndex | None:
    """Return None unless it is certain which packets show a frame, and in what order.

    The direct way has not decoded the `first` picture.
    """
    packets, container = listing.packets, demuxer.container
    flags, pts = packets.flags, packets.pts
    is_orderly = container.stores_display_order and not container.may_start_mid_packet
    starts_cleanly = flags[0] & ENTRY and (first is None or first.is_of_first_packet)
    starts_damaged = flags[0] & (BROKEN | ABSENT) and is_orderly
    if packets.has(IRREGULAR) or not (starts_cleanly or starts_damaged):
        return None
    has_display_order = listing.has_display_order or container.stores_display_order
    if has_display_order and flags[0] & OPEN and not _hide_lost_leading_frames(listing, demuxer, syntax):
        return None
    shown: Sequence[int] = range(len(packets))
    if packets.has(HIDDEN):
        shown = list(itertools.filterfalse(set(packets.having(HIDDEN)).__contains__, shown))
    is_damaged = listing.truncated or packets.has(BROKEN | ABSENT | AFTER_LOSS)
    if not shown or (is_damaged and any(0 < size <= syntax.placeholder_bytes for size in packets.size)):
        return None

    entries = listing.entry_points()
    times = pts if len(shown) == len(pts) else list(map(pts.__getitem__, shown))
    holds_back = first is not None and first.reorder_depth > 0
    is_all_seen = listing.every_packet_seen and not (is_damaged and holds_back)
    # The decoder can speak only for the parameters that it has seen.
    may_reorder = holds_back or packets.has(NEW_PARAMETERS)
    b_frames_reorder = syntax.can_reorder and (syntax.b_frames_always_reorder or may_reorder)
    found = _display_order(packets, shown, times, entries) if b_frames_reorder and has_display_order else None
    if not found and b_frames_reorder and (packets.has(B_FRAME) or not is_all_seen):
        return None  # The timestamps are not the display order.
    is_by_times = found and not listing.has_display_order
    if is_by_times and not (listing.every_packet_seen if syntax.orders_by_type else syntax.has_order_counts):
        return None  # Nothing could confirm that they are.
    order, rising_times = found or (shown, _compact(times))

    first_frames = entries if len(shown) == len(pts) else [bisect_left(shown, entry) for entry in entries]
    entry_frames = dict(zip(entries, first_frames, strict=True))
    for entry in filter(entry_frames.__contains__, packets.having(OPEN)) if found else ():
        entry_frames[entry] = max(bisect_left(rising_times, pts[entry]), entry_frames[entry])
    _mark_hidden_leading_frames(packets, entries)
    if listing.truncated and listing.every_packet_seen and found:
        _mark_frames_after_last_gap(listing, demuxer, order, rising_times)
    deduced = index_of(listing, demuxer, order, rising_times, entry_frames)
    if is_by_times and (ranks := packets.ranks_by_type() if syntax.orders_by_type else listing.ranks):
        mend_all(deduced, ranks)
    return deduced


def _display_order(
    packets: PacketTable, shown: Sequence[int], times: Sequence[int], entries: list[int]
) -> tuple[Sequence[int], Sequence[int]] | None:
    """Sort packets and their times. Return None if that changes nothing, or no decoder could show them so."""
    if isinstance(times, range):
        return None
    if isinstance(times, CompactOrder) and (inverse := times.inverse()):
        even = range(times.start, times.start + times.step * len(times), times.step)
        return (inverse, even) if times.stays_between(entries) else None
    ordered = sorted(times)
    if ordered == (times := list(times)) or ordered[0] == UNKNOWN:
        return None
    rising = _compact(ordered)
    if rising is ordered and not all(map(operator.lt, ordered, ordered[1:])):
        return None
    order = sorted(shown, key=(times if len(shown) == len(packets) else list(packets.pts)).__getitem__)
    if max(map(operator.sub, order, shown)) > FARTHEST_REORDERING:
        return None
    for entry in entries:  # No frame moves past an entry point.
        frame = bisect_left(shown, entry)
        if max(order[max(frame - FARTHEST_REORDERING, 0) : frame], default=-1) >= entry:
            return None
    return order, rising


def _compact(times: Sequence[int]) -> Sequence[int]:
    """Return the times of a constant rate as a range."""
    if isinstance(times, range):
        return times
    step = times[1] - times[0] if len(times) > 1 else 0
    if step <= 0 or times[0] == UNKNOWN or times[-1] != times[0] + step * (len(times) - 1):
        return times
    even = range(times[0], times[-1] + 1, step)
    return even if list(times) == list(even) else times


def _hide_lost_leading_frames(listing: Listing, demuxer: AnyDemuxer, syntax: Syntax) -> bool:
    """If a stream was cut at an open GOP, decode its leading frames to see which are lost.

    Return False at any sign of damage, and if the frames do not come in the order of their times.
    """
    packets = listing.packets
    flags, pts = packets.flags, packets.pts
    if not (leading := _may_lead(listing, demuxer, syntax)):
        return True
    demuxer.rewind()
    decoder, frames, suspects = demuxer.strict_decoder(), [], set[int]()
    for number in range(max(leading) + 1):
        packet = demuxer.fetch(packets, number)
        if packet is None or flags[number] & BROKEN or pts[number] == UNKNOWN:
            return False
        output = decoder.decode(packet, number)
        frames += output.frames
        if output.complaint:
            suspects.add(number)
    frames += decoder.drain().frames
    shown = [number for number, _ in frames]
    lost = leading.difference(shown)
    excused = {number for number in lost if pts[number] < pts[0]}
    if suspects - excused or any(frame.is_corrupt for _, frame in frames):
        return False
    if shown != sorted(shown, key=pts.__getitem__):
        return False
    for number in lost:
        flags[number] |= HIDDEN
    return True


def _may_lead(listing: Listing, demuxer: AnyDemuxer, syntax: Syntax) -> set[int]:
    """Return the packets whose frames may be shown before the first packet's.

    Their times may not say so: a muxer can move the first frame back, to make the video start at zero.
    """
    packets = listing.packets
    flags, pts = packets.flags, packets.pts
    following = range(1, min(len(packets), FARTHEST_REORDERING))
    are_early = map(operator.lt, pts[1 : following.stop], itertools.repeat(pts[0]))
    last_early = max(itertools.compress(following, are_early), default=0)
    leading = list(following[:last_early])
    for number in following[last_early:_LONGEST_B_RUN]:
        is_seen = listing.every_packet_seen or flags[number] & ABSENT
        found = (
            flags[number] if is_seen else integrity.glance(demuxer.container, syntax, packets, [number])[0]
        )
        if not found & B_FRAME:
            break
        leading.append(number)
    return {number for number in leading if not flags[number] & HIDDEN}


def _mark_hidden_leading_frames(packets: PacketTable, entries: list[int]) -> None:
    """A cut or an edit list hides them, and a decoder that is fed them is bound to complain."""
    for number in packets.having(HIDDEN) if packets.has(OPEN) else ():
        entry = entries[max(bisect_right(entries, number) - 1, 0)] if entries else 0
        if entry < number and packets.flags[entry] & OPEN and packets.pts[number] < packets.pts[entry]:
            packets.flags[number] |= LEADING


def _mark_frames_after_last_gap(
    listing: Listing, demuxer: AnyDemuxer, order: Sequence[int], times: Sequence[int]
) -> None:
    """A cut can take B-frames and leave a frame that is shown after them, whose number is then wrong."""
    flags = listing.packets.flags
    last_packet = max((number for number in order if not flags[number] & ABSENT), default=order[0])
    usual_step = frame_duration(times, demuxer.time_base, demuxer.rate)
    for frame in range(max(order.index(last_packet), 1), len(order)):
        if times[frame] - times[frame - 1] > 1.5 * usual_step:
            for packet in order[frame:]:
                flags[packet] |= MISNUMBERED
            return
