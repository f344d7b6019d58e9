"""Lists a stream's packets in one pass, and notes where the container has lost some."""

import itertools
from array import array

from ..bitstream import Syntax
from ..bitstream.syntax import DisplayOrder
from ..containers import integrity, opening
from ..containers.base import DURATION_SLACK_SECONDS, Listing, whole_duration
from ..containers.demuxer import Demuxer
from ..packets import (
    ABSENT,
    AFTER_LOSS,
    BROKEN,
    DISPOSABLE,
    ENTRY,
    HIDDEN,
    IRREGULAR,
    MISNUMBERED,
    OPEN,
    UNKNOWN,
    PacketTable,
)
from ..refusal import check_frames

# The decoder keeps these for all later packets, so only a decode from the start is certain to have them.
_LASTING_SIDE_DATA = {"new_extradata", "palette", "param_change"}


def list_packets(demuxer: Demuxer, syntax: Syntax) -> Listing:
    demuxer.rewind()
    container, stream = demuxer.container, demuxer.stream
    check_frames(len(stream.index_entries), demuxer.setup)
    container.prepare_pass(stream)
    found, durations, ranks, corrupt = _read_all(demuxer, syntax)
    listing = Listing(
        found, durations, truncated=_mark_breaks(found, corrupt, demuxer) or _is_cut_off(demuxer, found)
    )
    unread = container.renumber(listing, stream, syntax, corrupt, demuxer.setup)
    durations = array("q", listing.durations)
    if (packets := listing.packets) is not found:
        durations, ranks = array("q", durations[-1:]) * len(packets), array("q")
    _add_absent(packets, durations, unread)
    ranks.extend([UNKNOWN] * (len(packets) - len(ranks)))
    listing.durations, listing.ranks = durations, ranks
    listing.truncated |= unread > 0
    listing.lost_frames = packets.has(AFTER_LOSS | MISNUMBERED)
    return listing


def _is_cut_off(demuxer: Demuxer, packets: PacketTable) -> bool:
    """Whether the file is shorter than its stated size or duration."""
    file, container, duration = demuxer.file, demuxer.container, whole_duration(demuxer.stream)
    if container.size_is_proof and (size := container.stated_size()):
        return file.size < size
    if not container.states_duration or not duration or not packets:
        return False
    times = sorted(set(map(max, packets.pts[-64:], (packets.dts or packets.pts)[-64:])) - {UNKNOWN}) or [0]
    # The last frame may last as long as any other.
    longest_step = max((b - a for a, b in itertools.pairwise(times)), default=0) * demuxer.time_base
    end = duration - DURATION_SLACK_SECONDS - longest_step
    return times[-1] * demuxer.time_base < end and opening.end_of_all_streams(file, demuxer.setup)[1] < end


def _read_all(demuxer: Demuxer, syntax: Syntax) -> "tuple[PacketTable, array[int], array[int], list[int]]":
    """Return the packets, their durations and ranks, and the numbers of those that FFmpeg calls corrupt."""
    packets, durations, ranks, corrupt = PacketTable(), array("q"), array("q"), []
    display = DisplayOrder()
    for packet in demuxer:
        data = bytes(packet)
        flags = syntax.classify(data, packet.is_keyframe)
        if integrity.is_misplaced(data, syntax, demuxer.container):
            flags = BROKEN
        elif not syntax.is_intact(data):
            flags = flags & (ENTRY | OPEN | DISPOSABLE) | BROKEN
        if packet.is_discard:
            flags |= HIDDEN
        if packet.is_corrupt:
            corrupt.append(len(packets))
        if any(side.data_type in _LASTING_SIDE_DATA for side in packet.iter_sidedata()):
            flags |= IRREGULAR
        packets.append(packet.pos, packet.size, packet.pts, packet.dts, flags)
        durations.append(packet.duration or 0)
        count = syntax.order_count(data) if syntax.can_reorder else None
        ranks.append(display.rank(count) if count else UNKNOWN)
        check_frames(len(packets), demuxer.setup)
    return packets, durations, ranks, corrupt


def _mark_breaks(packets: PacketTable, corrupt: list[int], demuxer: Demuxer) -> bool:
    """Flag the packets on both sides of each break, and return whether the stream ends in one."""
    flags, last = packets.flags, len(packets) - 1
    found = demuxer.container.find_breaks(packets, demuxer.stream, demuxer.errors, corrupt)
    for number, is_in_packet in found.items():
        if is_in_packet:
            packets.mark_broken(number)
        if number < last:
            flags[number + 1] |= AFTER_LOSS
    return last in corrupt[-1:] or last in found


def _add_absent(packets: PacketTable, durations: "array[int]", count: int) -> None:
    """Frames that the container lists past the file's end keep their places. Their times are a guess."""
    last, step = max(packets.pts[-64:], default=UNKNOWN), max([1, *durations[-1:]])
    for place in range(1, count + 1):
        packets.append(None, 0, None if last == UNKNOWN else min(last + place * step, ~UNKNOWN), None, ABSENT)
        durations.append(step)
