"""Which packets to feed for which frames. Pure: it reads no file and knows no decoder."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ..index.frame_index import FrameIndex


@dataclass
class Run:
    """Packets to feed without a seek, from an entry point to the last one that `frames` need."""

    entry: int
    last_packet: int
    frames: list[int]

    @property
    def length(self) -> int:
        return self.last_packet + 1 - self.entry


def plan(index: FrameIndex, frames: Iterable[int], barriers: Sequence[int] = ()) -> Iterator[Run]:
    """Group rising frames into runs. No run goes on from one of the sorted `barriers` to a later entry."""
    run: Run | None = None
    for frame in frames:
        entry, packet = index.entry_for(frame), index.packet_of[frame]
        if run and (entry == run.entry or _can_carry_on(index, run, entry, barriers)):
            run.frames.append(frame)
            run.last_packet = max(run.last_packet, packet)
            continue
        if run:
            yield run
        run = Run(entry, packet, [frame])
    if run:
        yield run


def _can_carry_on(index: FrameIndex, run: Run, entry: int, barriers: Sequence[int]) -> bool:
    seek_saves_nothing = entry <= run.last_packet + 1
    is_clear = bisect_left(barriers, run.entry) == bisect_left(barriers, entry)
    return seek_saves_nothing and is_clear and entry < index.next_restart(run.entry)
