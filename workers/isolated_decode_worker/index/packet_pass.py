"""Lists a stream's packets in one pass, and notes where the container has lost some."""

from array import array
from bisect import bisect_left
from collections import Counter

from ..bitstream import Syntax, integrity
from ..bitstream.syntax import DisplayOrder
from ..demux import boxes, framing
from ..demux.container import AVI, MP4, TRANSPORT_STREAM
from ..demux.demuxer import Demuxer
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
    REPEATED,
    UNKNOWN,
    PacketTable,
)
from ..refusal import check_frames
from . import avi_losses, breaks, fragments
from .listing import Listing

# The decoder keeps these for all later packets, so only a decode from the start is certain to have them.
_LASTING_SIDE_DATA = {"new_extradata", "palette", "param_change"}
_MAX_GAP_TO_SEARCH = 16 << 20
_LONGEST_REPEAT = 1024


def list_packets(demuxer: Demuxer, syntax: Syntax) -> Listing:
    demuxer.rewind()
    check_frames(len(demuxer.stream.index_entries), demuxer.setup)
    chunks = avi_losses.ffmpegs_chunks(demuxer) if demuxer.format == AVI else []
    ranks = array("q")
    packets, durations, corrupt = _read_all(demuxer, syntax, ranks)
    truncated = _mark_breaks(packets, corrupt, demuxer) or breaks.is_shorter_than_stated(demuxer, packets)
    found, unread = packets, 0
    if demuxer.format == AVI and packets:
        truncated &= not avi_losses.ends_in_index(demuxer.file)
        packets = avi_losses.renumbered(packets, demuxer, chunks)
        unread = sum(chunk.position > found.position[-1] for chunk in chunks) if packets is found else 0
    elif demuxer.format == MP4:
        has_data = bytes(entry.size > 0 for entry in demuxer.stream.index_entries)
        unread = sum(has_data) - len(packets)
        # A few samples may be empty. Zeros in the table of sizes make a row of them, and misplace the next.
        if 0 in has_data and (packets.having(BROKEN) or (syntax.can_reorder and bytes(3) in has_data)):
            packets.doubt_numbers(has_data.index(0))
        _mark_repeats(packets)
        fault = fragments.first_fault(demuxer.file, demuxer.stream.id)
        stop = bisect_left(packets.position, fault.position) if fault else len(packets)
        whole = min(stop, len(packets) - len(corrupt))
        if not boxes.fill_file(demuxer.file):
            breaks.mark_splice(demuxer, syntax, packets, whole, is_certain=bool(fault and fault.is_garbage))
        if packets and fault:
            truncated |= fault.is_broken and stop == len(packets)
            packets = fragments.renumbered(packets, fault)
    else:
        _hide_repeats(packets)
    if packets is not found:
        durations, ranks = array("q", durations[-1:]) * len(packets), array("q")
    _add_absent(packets, durations, unread)
    lost_frames = packets.has(AFTER_LOSS | MISNUMBERED)
    ranks.extend([UNKNOWN] * (len(packets) - len(ranks)))
    truncated |= unread > 0
    return Listing(packets, durations, demuxer, truncated=truncated, lost_frames=lost_frames, ranks=ranks)


def _read_all(
    demuxer: Demuxer, syntax: Syntax, ranks: "array[int]"
) -> "tuple[PacketTable, array[int], list[int]]":
    """Return the packets, their durations, and the numbers of those that FFmpeg calls corrupt."""
    packets, durations, corrupt = PacketTable(), array("q"), []
    display = DisplayOrder()
    for packet in demuxer:
        data = bytes(packet)
        flags = syntax.classify(data, packet.is_keyframe)
        if integrity.is_misplaced(data, syntax, demuxer):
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
    return packets, durations, corrupt


def _mark_breaks(packets: PacketTable, corrupt: list[int], demuxer: Demuxer) -> bool:
    """Flag the packets on both sides of each break, and return whether the stream ends in one."""
    flags, last = packets.flags, len(packets) - 1
    found = breaks.find(demuxer, packets)
    for number in corrupt:
        if demuxer.format != TRANSPORT_STREAM:
            flags[number] |= BROKEN
        # The parser lags, so the flag comes one packet before the one in which data went missing.
        elif not _is_join(packets, min(number + 1, last), demuxer):
            found[min(number + 1, last)] = True
    for number, is_in_packet in found.items():
        if is_in_packet:
            packets.mark_broken(number)
        if number < last:
            flags[number + 1] |= AFTER_LOSS
    return last in corrupt[-1:] or last in found


def _is_join(packets: PacketTable, number: int, demuxer: Demuxer) -> bool:
    """Whether a transport stream's counter jumps after this packet because another recording follows."""
    if number + 1 == len(packets) or not packets.flags[number + 1] & ENTRY:
        return False
    start, end = packets.position[number : number + 2]
    if start == UNKNOWN or not 0 < end - start < _MAX_GAP_TO_SEARCH:
        return False
    return bytes(framing.TS_PACKET_BYTES) not in demuxer.file.read_at(start, end - start)


def _hide_repeats(packets: PacketTable) -> None:
    """Bytes that were written twice bring packets again, which would push all later times back."""
    flags, pts, size = packets.flags, packets.pts, packets.size
    for after in packets.having(AFTER_LOSS):
        first = max(after - 2, 1)  # A transport stream's parser lags.
        seen = {pts[number]: number for number in range(max(first - _LONGEST_REPEAT, 0), first)}
        for number in range(first, len(packets)):
            twin = seen.setdefault(pts[number], number)
            is_alike = (
                size[twin] == size[number] or (flags[twin] | flags[number]) & BROKEN or twin >= first - 1
            )
            if twin != number and pts[number] != UNKNOWN and is_alike:
                flags[number] = HIDDEN | BROKEN | flags[number] & AFTER_LOSS
            elif number > after:
                break


def _mark_repeats(packets: PacketTable) -> None:
    if len(plays := Counter(packets.position)) < len(packets):
        for number, position in enumerate(packets.position):
            packets.flags[number] |= REPEATED if plays[position] > 1 else 0


def _add_absent(packets: PacketTable, durations: "array[int]", count: int) -> None:
    """Frames that the container lists past the file's end keep their places. Their times are a guess."""
    last, step = max(packets.pts[-64:], default=UNKNOWN), max([1, *durations[-1:]])
    for place in range(1, count + 1):
        packets.append(None, 0, None if last == UNKNOWN else min(last + place * step, ~UNKNOWN), None, ABSENT)
        durations.append(step)
