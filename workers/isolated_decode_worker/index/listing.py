"""A list of packets, and the steps from it to an index that deducing and measuring share."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction

from ..demux.packets import ABSENT, ENTRY, HAS_PARAMETERS, NEW_PARAMETERS, PacketTable
from .frame_index import FrameIndex
from .timeline import timeline


@dataclass
class Listing:
    packets: PacketTable
    durations: Sequence[int]  # For each packet; 0 where it is unknown.
    format: str
    time_base: Fraction
    stated_rate: Fraction | None
    every_packet_seen: bool
    truncated: bool
    lost_frames: bool

    def entry_points(self) -> list[int]:
        """Return the entry points, less those that would miss parameter sets sent earlier in the stream."""
        entries, parameters_changed = [], False
        flags = self.packets.flags
        for number in self.packets.having(ENTRY | NEW_PARAMETERS):
            parameters_changed |= bool(flags[number] & NEW_PARAMETERS)
            is_whole = flags[number] & HAS_PARAMETERS or not parameters_changed
            if flags[number] & ENTRY and is_whole and not flags[number] & ABSENT:
                entries.append(number)
        return entries

    def to_index(
        self,
        order: Sequence[int],
        times: Sequence[int],
        entries: dict[int, int],
        checksums: Iterable[int] = (),
    ) -> FrameIndex:
        """`order` has each frame's packet, `times` its pts, and `entries` each entry point's first frame."""
        entries = entries | {0: 0}  # Decoding from the very start defines what the frames are.
        times_in_seconds, start_time, duration = timeline(
            times, self.durations[order[-1]], self.time_base, self.stated_rate
        )
        return FrameIndex(
            self.packets,
            packet_of=array("i", order),
            timestamps=times_in_seconds,
            checksums=array("I", checksums),
            entries=array("i", sorted(entries)),
            first_frames=array("i", sorted(entries.values())),
            start_time=start_time,
            duration=duration,
            truncated=self.truncated,
            lost_frames=self.lost_frames or self.truncated,
        )
