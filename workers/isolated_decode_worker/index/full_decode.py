"""The index of any stream, from decoding all of it.

Nothing about such a stream's keyframes is taken on trust: each frame's checksum is kept, and a later read
that enters at a keyframe must reproduce it. Damage is never decoded, because the order in which a decoder
then lets pictures out says nothing of their numbers. The frames that it has taken get their
places afterwards.
"""

import collections
import itertools
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from ..bitstream import Syntax
from ..containers import integrity
from ..containers.base import Container, Listing
from ..containers.demuxer import Demuxer
from ..ffmpeg.checksum import checksum
from ..ffmpeg.decoder import Output
from ..packets import (
    ABSENT,
    AFTER_LOSS,
    B_FRAME,
    BROKEN,
    DEEPEST_REORDERING,
    DISPOSABLE,
    ENTRY,
    HEADERS_ONLY,
    HIDDEN,
    LEADING,
    MISNUMBERED,
    UNKNOWN,
)
from ..refusal import Refusal, check_frames
from .frame_index import FrameIndex, index_of

_LONGEST_DELAY = 64
_FARTHEST_SHUFFLE = 17

_Frame = tuple[int, int | None]  # Its packet, and its place among the undamaged frames unless it is lost.


def index(listing: Listing, demuxer: Demuxer, syntax: Syntax, reorder_depth: int) -> FrameIndex:
    demuxer.reopen()
    measurement, flags = _Measurement(listing, demuxer, syntax), listing.packets.flags
    starts, start = [*listing.entry_points(), len(flags)], 0
    while start < len(flags):
        stop = measurement.decode_until_damage(start)
        start = starts[bisect_right(starts, max(stop - 1, start), hi=len(starts) - 1)]
        for number in range(stop, start):
            flags[number] = flags[number] & ~DISPOSABLE | BROKEN
    frames = _with_lost_frames(listing, demuxer.container, measurement.order, syntax, reorder_depth)
    if not frames:
        raise Refusal("invalid", "no frame of its video stream can be decoded")
    order = array("i", (packet for packet, _ in frames))
    checksums = (0 if found is None else measurement.checksums[found] for _, found in frames)
    times = _times(listing, demuxer.container, order, syntax)
    return index_of(listing, demuxer, order, times, _entry_points(listing, order), checksums)


class _Measurement:
    def __init__(self, listing: Listing, demuxer: Demuxer, syntax: Syntax) -> None:
        self.order = array("i")  # The packet of each undamaged frame.
        self.checksums = array("I")
        self._packets = listing.packets
        self._flags = listing.packets.flags
        self._demuxer, self._container = demuxer, demuxer.container
        self._syntax = syntax
        self._decoder = demuxer.strict_decoder()

    def decode_until_damage(self, start: int) -> int:
        """Add the frames from an entry point on, and return the first packet that has not been measured."""
        frames, suspects, stop = self._decode(start)
        early = self._early_packets(start, [packet for packet, _ in frames], suspects, stop)
        if bad := suspects - early:
            stop = min(bad)
            self._flags[stop] = self._flags[stop] & ~DISPOSABLE | BROKEN
            # The decoder may have dropped the frames that it was holding back.
            shown = {packet for packet, _ in frames} | early
            recent = range(max(stop - _FARTHEST_SHUFFLE, start), stop)
            stop = next((n for n in recent if n not in shown and self._should_show(n)), stop)
        for number in early:
            if not start:  # A stream that was cut there begins with packets that cannot be decoded.
                self._flags[number] = self._flags[number] & ~(BROKEN | ENTRY) | HIDDEN
            elif number < stop:
                self._flags[number] |= BROKEN | DISPOSABLE | LEADING
        for packet, value in frames:
            if packet < stop and packet not in early:
                self.order.append(packet)
                self.checksums.append(value)
        return stop

    def _decode(self, start: int) -> tuple[list[tuple[int, int]], set[int], int]:
        """Return each frame's packet and checksum, the packets that may be bad, and where it stopped."""
        flags, frames, suspects = self._flags, list[tuple[int, int]](), set[int]()

        def record(output: Output, fed: int) -> None:
            if output.complaint and not flags[fed] & (HIDDEN | HEADERS_ONLY):
                suspects.add(fed)
            for packet, frame in output.frames:
                frames.append((packet if start <= packet <= fed else fed, checksum(frame)))
                # Without its index, FFmpeg calls every packet of an AVI a keyframe.
                if frame.is_corrupt or (0 < start == packet and not frame.key_frame):
                    suspects.add(frames[-1][0])
            check_frames(len(self.order) + len(frames), self._demuxer.setup)

        stop, has_lead_in = start, not start and not self._starts_cleanly()
        while stop < len(flags) and not (stop > start and flags[stop] & AFTER_LOSS):
            may_be_lead_in = has_lead_in and not frames
            packet = self._demuxer.fetch(self._packets, stop)
            if (
                packet is None
                or integrity.judge(bytes(packet), stop, self._packets, self._syntax, self._container) & BROKEN
            ):
                flags[stop] |= BROKEN
            if packet is not None and not flags[stop] & BROKEN:
                record(self._decoder.decode(packet, stop), stop)
            elif may_be_lead_in and self._container.may_start_mid_packet:
                suspects.add(stop)  # A capture may begin with half a packet.
            elif not flags[stop] & DISPOSABLE:
                break
            stop += 1
            is_bad = stop - 1 in suspects and not self._may_lead(stop - 1, start)
            is_bad |= start in suspects and not has_lead_in
            if is_bad and not may_be_lead_in:
                break
        record(self._decoder.drain(), max(stop - 1, start))
        return frames, suspects, stop

    def _starts_cleanly(self) -> bool:
        return bool(self._flags[0] & ENTRY) and not self._container.may_start_mid_packet

    def _may_lead(self, number: int, entry: int) -> bool:
        """Whether a packet's frame may be shown before an entry point's, and so need what came before."""
        pts, between = self._packets.pts, range(entry + 1, number + 1)
        if not 0 < len(between) <= _LONGEST_DELAY:
            return False
        return UNKNOWN != pts[number] < pts[entry] or all(self._flags[n] & B_FRAME for n in between)

    def _early_packets(self, start: int, order: Sequence[int], suspects: set[int], stop: int) -> set[int]:
        """Return the packets that cannot be decoded without those before `start`."""
        entry = start if start or self._starts_cleanly() else min(order[:_LONGEST_DELAY], default=start)
        shown = set(order[order.index(entry) if start and entry in order else 0 :][: 2 * _LONGEST_DELAY])
        if start and entry not in shown and self._should_show(entry):
            suspects.add(entry)
        following = min((packet for packet in shown if packet > entry), default=stop)
        return {
            number
            for number in range(start, min(entry + _LONGEST_DELAY, stop))
            if number not in shown
            and not self._flags[number] & (ABSENT | (BROKEN if number > entry else 0))
            and (
                number < entry
                or self._may_lead(number, entry)
                or (entry < number < following and number not in suspects)
            )
        }

    def _should_show(self, number: int) -> bool:
        is_placeholder = self._packets.size[number] <= self._syntax.placeholder_bytes
        return not is_placeholder and not self._flags[number] & (HIDDEN | BROKEN)


def _times(listing: Listing, container: Container, order: Sequence[int], syntax: Syntax) -> "array[int]":
    packets = listing.packets
    stated = packets.pts if any(pts != UNKNOWN for pts in packets.pts) else packets.dts
    times = array("q", map(stated.__getitem__, order))
    if UNKNOWN in times or not (syntax.can_reorder or container.makes_up_times):
        return times
    # AVI, and whatever is copied from one, has the right times on the wrong B-frames.
    ranked = sorted(range(len(times)), key=times.__getitem__)
    is_shuffled = all(abs(frame - rank) <= _FARTHEST_SHUFFLE for rank, frame in enumerate(ranked))
    return array("q", sorted(times)) if is_shuffled and len(set(times)) > 0.9 * len(times) else times


def _entry_points(listing: Listing, order: Sequence[int]) -> dict[int, int]:
    """Return the keyframes whose own frame comes after all frames of earlier packets."""
    candidates, entries = set(listing.entry_points()), {}
    earliest_later_packet = len(listing.packets)
    for frame in reversed(range(len(order))):
        packet = order[frame]
        if packet in candidates and packet <= earliest_later_packet:
            entries[packet] = frame
        earliest_later_packet = min(earliest_later_packet, packet)
    return entries


def _with_lost_frames(
    listing: Listing, container: Container, order: Sequence[int], syntax: Syntax, stated_depth: int
) -> list[_Frame]:
    """Add the lost frames to `order`, each undamaged frame's packet, and flag doubtful numbers."""
    flags, pts = listing.packets.flags, listing.packets.pts
    frames: list[_Frame] = [(packet, place) for place, packet in enumerate(order)]
    lost = _lost_packets(listing, container, order, syntax)
    if not lost and not listing.truncated:
        return frames
    # A frame is shown before at most `depth` of those that were decoded before it.
    depth, in_decode_order = max(stated_depth, _reorder_depth(order)), sorted(order)

    def doubt_frames_before(place: int) -> None:
        for packet in order[max(place - depth, 0) : place]:
            flags[packet] |= MISNUMBERED

    if listing.truncated:
        doubt_frames_before(len(order))
    if _is_in_order_of_times(listing, container, order, lost):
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
        if container.numbers_its_frames and not flags[packets[0]] & ENTRY:
            doubt_frames_before(place)
    merged: list[_Frame] = []
    for place in range(len(order) + 1):
        merged += [*((packet, None) for packet in waiting.get(place, ())), *frames[place : place + 1]]
    return merged


def _lost_packets(listing: Listing, container: Container, order: Sequence[int], syntax: Syntax) -> list[int]:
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
    for number in range(first_doubt, len(flags)) if container.numbers_its_frames else ():
        flags[number] |= MISNUMBERED
    pts = listing.packets.pts
    if not container.numbers_its_frames and pts.count(UNKNOWN) < len(pts):
        # These get no place, since a guessed time would shift those of the frames that follow.
        listing.lost_frames |= any(pts[number] == UNKNOWN for number in bad)
        bad = [number for number in bad if pts[number] != UNKNOWN]
    return [number for number in bad if any(usual[is_placeholder(number)])]


def _is_in_order_of_times(
    listing: Listing, container: Container, order: Sequence[int], lost: list[int]
) -> bool:
    """Whether the container stores the display order. Times that only rise may be the order of decoding."""
    pts = listing.packets.pts
    has_guesses = listing.truncated and container.numbers_its_frames
    if container.makes_up_times or has_guesses or any(pts[packet] == UNKNOWN for packet in lost):
        return False
    is_reordered = any(a > b for a, b in itertools.pairwise(pts))
    return is_reordered and all(UNKNOWN != pts[a] < pts[b] for a, b in itertools.pairwise(order))


def _reorder_depth(order: Sequence[int]) -> int:
    return max(
        (
            sum(other < packet for other in order[at + 1 : at + 1 + DEEPEST_REORDERING])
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
