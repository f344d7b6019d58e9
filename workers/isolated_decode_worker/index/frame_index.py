"""The frame index: which packet shows which frame, and where decoding can start."""

import collections
import functools
import itertools
import operator
import sys
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ..containers.base import Listing
from ..containers.demuxer import AnyDemuxer
from ..packets import AFTER_LOSS, BROKEN, DISPOSABLE, OPEN, OTHER_COLOURS, CompactOrder, PacketTable
from .timeline import Timestamps, timeline

NO_FRAME = -1


@dataclass
class FrameIndex:
    packets: PacketTable
    # For each frame, in the order shown:
    packet_of: Sequence[int]
    timestamps: Timestamps
    checksums: "array[int]"  # Empty unless the index was measured by decoding.
    # For each entry point: its packet, and the first frame from which on all can be decoded from there.
    entries: "array[int]"
    first_frames: "array[int]"
    start_time: float
    duration: float
    truncated: bool
    lost_frames: bool
    stream_bytes: int = 0  # Of all the container's packets, some of which the table may leave out.
    is_measured: bool = field(init=False)
    frame_of: Sequence[int] = field(init=False)
    # Packets before which a decoder is drained. Damage could make it drop the frames that it holds, and new
    # parameters would give those frames the wrong colour tags.
    restarts: list[int] = field(init=False)

    def __post_init__(self) -> None:
        self.is_measured = bool(self.checksums)
        self.frame_of = _inverse(self.packet_of, len(self.packets))
        flags = self.packets.flags
        if self.is_measured:
            bad = self.packets.having(BROKEN | AFTER_LOSS)
            self.restarts = [at for at in bad if flags[at] & AFTER_LOSS or not flags[at] & DISPOSABLE]
            return
        self.restarts = [
            entry
            for previous, entry in itertools.pairwise(self.entries if self.packets.has(OTHER_COLOURS) else ())
            if (flags[previous] | flags[entry]) & OTHER_COLOURS and not flags[entry] & OPEN
        ]

    def next_restart(self, packet: int) -> int:
        """Return where a decoder that is fed this packet has to stop."""
        following = bisect_right(self.restarts, packet)
        return self.restarts[following] if following < len(self.restarts) else len(self.packets)

    def __len__(self) -> int:
        return len(self.packet_of)

    @functools.cached_property
    def reorder_depth(self) -> int:
        """The most frames that are decoded before a frame and shown after it."""
        return self.reorder_depth_within(len(self.packets))

    def reorder_depth_within(self, packets: int) -> int:
        in_decode_order = filter(NO_FRAME.__ne__, self.frame_of[:packets])
        return max(map(operator.sub, itertools.count(), in_decode_order), default=0)

    @property
    def size_in_bytes(self) -> int:
        lists = (
            self.packet_of,
            self.frame_of,
            self.timestamps.ticks,
            self.checksums,
            self.entries,
            self.first_frames,
        )
        compact = len(self.packets) * 2 * isinstance(self.packet_of, CompactOrder)
        return sum(map(sys.getsizeof, (*self.packets.columns(), *lists))) + compact

    def entry_for(self, frame: int) -> int:
        """Return the last packet from which decoding gives this frame."""
        return self.entries[bisect_right(self.first_frames, frame) - 1]

    def packets_of_gop(self, gop: int) -> range:
        """Return the packets from the entry point of this number up to the next."""
        return range(
            self.entries[gop], self.entries[gop + 1] if gop + 1 < len(self.entries) else len(self.packets)
        )

    def reorder(self, gop: int, order: Sequence[int]) -> None:
        """Let a GOP's packets show its frames in another order. `packet_of` becomes a new object."""
        frames = sorted(map(self.frame_of.__getitem__, order))
        packet_of, frame_of, entry = array("I", self.packet_of), array("i", self.frame_of), self.entries[gop]
        for frame, packet in zip(frames, order, strict=True):
            packet_of[frame], frame_of[packet] = packet, frame
        if gop and self.packets.flags[entry] & OPEN and frame_of[entry] != NO_FRAME:
            self.first_frames[gop] = frame_of[entry]
        self.packet_of, self.frame_of = packet_of, frame_of
        vars(self).pop("reorder_depth", None)

    def first_frame_from(self, entry: int) -> int:
        return self.first_frames[bisect_right(self.entries, entry) - 1]

    def keyframes(self) -> Iterable[int]:
        return sorted({0, *map(self.frame_of.__getitem__, self.entries)} - {NO_FRAME})

    def keyframes_among(self, frames: range) -> Iterable[int]:
        """Like `keyframes`, at a cost that does not grow with the video."""
        entries = self.entries
        return [
            frame
            for frame, packet in zip(frames, map(self.packet_of.__getitem__, frames), strict=True)
            if not frame
            or (entries[bisect_right(entries, packet) - 1], self.frame_of[packet]) == (packet, frame)
        ]


def index_of(
    listing: Listing,
    demuxer: AnyDemuxer,
    order: Sequence[int],
    times: Sequence[int],
    entries: dict[int, int],
    checksums: Iterable[int] = (),
) -> FrameIndex:
    """`order` has each frame's packet, `times` its pts, and `entries` each entry point's first frame."""
    entries = entries | {0: 0}  # Decoding from the very start defines what the frames are.
    timestamps, start_time, duration = timeline(
        times, listing.durations[order[-1]], demuxer.time_base, demuxer.rate
    )
    packets = listing.packets
    packets.pts = array("q", () if packets.is_direct else packets.pts)  # Only seeks need them now.
    return FrameIndex(
        packets,
        packet_of=order if isinstance(order, range | CompactOrder) else array("I", order),
        timestamps=timestamps,
        checksums=array("I", checksums),
        entries=array("I", sorted(entries)),
        first_frames=array("I", sorted(entries.values())),
        start_time=start_time,
        duration=duration,
        truncated=listing.truncated,
        lost_frames=listing.lost_frames or listing.truncated,
        stream_bytes=sum(packets.size) + listing.unlisted_bytes,
    )


def _inverse(packet_of: Sequence[int], count: int) -> Sequence[int]:
    if packet_of == range(count):
        return packet_of
    if isinstance(packet_of, CompactOrder) and (inverse := packet_of.inverse()):
        return inverse
    frame_of = array("i", [NO_FRAME]) * count
    frames = range(len(packet_of) - 1, -1, -1)  # Of a packet's frames, the first one counts.
    collections.deque(map(operator.setitem, itertools.repeat(frame_of), reversed(packet_of), frames), 0)
    return frame_of
