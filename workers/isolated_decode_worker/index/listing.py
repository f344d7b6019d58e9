"""A list of packets, and the steps from it to an index that deducing and measuring share."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..demux.demuxer import Demuxer
from ..packets import ABSENT, ENTRY, HAS_PARAMETERS, NEW_PARAMETERS, PacketTable
from .frame_index import FrameIndex
from .presumed import Presumed
from .shifted import Shifted
from .timeline import timeline


@dataclass
class Listing:
    packets: PacketTable
    durations: Sequence[int]  # For each packet; 0 where it is unknown.
    demuxer: Demuxer
    every_packet_seen: bool = True
    has_display_order: bool = False  # Whether the pts give it, though the container stores none.
    truncated: bool = False
    lost_frames: bool = False
    unlisted_bytes: int = 0  # Of placeholders that the table leaves out.
    presumed: Presumed | None = None
    ranks: Sequence[int] = ()  # From a pass: what each picture's order count says of the display order.

    @property
    def format(self) -> str:
        return self.demuxer.format

    def entry_points(self) -> list[int]:
        """Return the entry points, less those that would miss parameter sets sent earlier in the stream."""
        if not self.packets.has(NEW_PARAMETERS | ABSENT):
            return self.packets.having(ENTRY)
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
        timestamps, start_time, duration = timeline(
            times, self.durations[order[-1]], self.demuxer.time_base, self.demuxer.stream.average_rate
        )
        packets = self.packets
        packets.pts = array("q", () if packets.is_direct else packets.pts)  # Only seeks need them now.
        index = FrameIndex(
            packets,
            packet_of=order if isinstance(order, range | Shifted) else array("I", order),
            timestamps=timestamps,
            checksums=array("I", checksums),
            entries=array("I", sorted(entries)),
            first_frames=array("I", sorted(entries.values())),
            start_time=start_time,
            duration=duration,
            truncated=self.truncated,
            lost_frames=self.lost_frames or self.truncated,
            stream_bytes=sum(packets.size) + self.unlisted_bytes,
        )
        index.presumed = self.presumed
        return index
