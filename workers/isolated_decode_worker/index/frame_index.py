"""The frame index: which packet shows which frame, and where decoding can start."""

import dataclasses
import itertools
from array import array
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import msgpack

from ..demux.packets import AFTER_LOSS, BROKEN, DISPOSABLE, OPEN, OTHER_COLOURS, PacketTable

NO_FRAME = -1


@dataclass
class FrameIndex:
    packets: PacketTable
    # For each frame, in the order shown:
    packet_of: "array[int]"
    timestamps: "array[float]"
    checksums: "array[int]"  # Empty unless the index was measured by decoding.
    # For each entry point: its packet, and the first frame from which on all can be decoded from there.
    entries: "array[int]"
    first_frames: "array[int]"
    start_time: float
    duration: float
    truncated: bool
    lost_frames: bool
    frame_of: "array[int]" = field(init=False)
    # Packets before which a decoder is drained. Damage could make it drop the frames that it holds, and new
    # parameters would give those frames the wrong colour tags.
    restarts: list[int] = field(init=False)

    def __post_init__(self) -> None:
        self.frame_of = array("i", [NO_FRAME]) * len(self.packets)
        for frame in reversed(range(len(self.packet_of))):  # Of a packet's frames, the first one counts.
            self.frame_of[self.packet_of[frame]] = frame
        flags = self.packets.flags
        if self.is_measured:
            bad = self.packets.having(BROKEN | AFTER_LOSS)
            self.restarts = [at for at in bad if flags[at] & AFTER_LOSS or not flags[at] & DISPOSABLE]
            return
        self.restarts = [
            entry
            for previous, entry in itertools.pairwise(self.entries)
            if (flags[previous] | flags[entry]) & OTHER_COLOURS and not flags[entry] & OPEN
        ]

    def next_restart(self, packet: int) -> int:
        """Return where a decoder that is fed this packet has to stop."""
        following = bisect_right(self.restarts, packet)
        return self.restarts[following] if following < len(self.restarts) else len(self.packets)

    def __len__(self) -> int:
        return len(self.packet_of)

    @property
    def is_measured(self) -> bool:
        return bool(self.checksums)

    def entry_for(self, frame: int) -> int:
        """Return the last packet from which decoding gives this frame."""
        return self.entries[bisect_right(self.first_frames, frame) - 1]

    def first_frame_from(self, entry: int) -> int:
        return self.first_frames[bisect_right(self.entries, entry) - 1]

    def keyframes(self) -> Iterable[int]:
        return sorted({0, *map(self.frame_of.__getitem__, self.entries)} - {NO_FRAME})

    def save(self) -> bytes:
        fields = {name: getattr(self, name) for name in _SAVED_FIELDS}
        return msgpack.packb([self.packets.columns(), fields], default=lambda a: [a.typecode, a.tobytes()])

    @classmethod
    def load(cls, saved: bytes) -> "FrameIndex":
        columns, fields = msgpack.unpackb(saved)
        packets = PacketTable()
        for column, (_, data) in zip(packets.columns(), columns, strict=True):
            column.frombytes(data)
        arrays: dict[str, Any] = {
            name: array(*value) for name, value in fields.items() if type(value) is list
        }
        return cls(packets, **(fields | arrays))


_SAVED_FIELDS = [each.name for each in dataclasses.fields(FrameIndex) if each.init and each.name != "packets"]
