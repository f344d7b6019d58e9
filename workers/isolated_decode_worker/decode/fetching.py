"""Says ahead which bytes of an on-demand source a read will take, so that the parent fetches them at once."""

from collections.abc import Sequence

from ..containers.integrity import MARGIN_BYTES
from ..ffmpeg.input import Input
from ..index.checks import UncheckedKeyframes
from ..index.frame_index import FrameIndex
from ..packets import UNKNOWN, PacketTable
from ..wire.ranges import Range
from .plan import plan

# A decoder may hold back 16 frames. Any other read takes one more packet, for the check of the order.
_PACKETS_TO_STAY_READY = 18
_READ_AHEAD_BYTES = 2 << 20


def require_frames(
    index: FrameIndex,
    frames: Sequence[int],
    file: Input,
    unchecked: UncheckedKeyframes | None,
    *,
    stay_ready: bool,
    reads_on: bool,
) -> None:
    """Raise `Missing` unless the frames' packets are at hand. A loop that `reads_on` gets a supply."""
    further = _PACKETS_TO_STAY_READY if stay_ready or index.is_measured else 1
    spans = [(run.entry, run.last_packet + further) for run in plan(index, frames)]
    ranges = [_bytes_of(index.packets, *span) for span in spans]
    if reads_on and ranges and not file.has(ranges):
        ranges.append((ranges[-1][1], ranges[-1][1] + _READ_AHEAD_BYTES))
    if unchecked:
        unchecked.confirm(spans, ranges)
    file.require(ranges)


def _bytes_of(packets: PacketTable, first: int, last: int) -> Range:
    positions, sizes = packets.position[first : last + 1], packets.size[first : last + 1]
    known = [(start, start + size) for start, size in zip(positions, sizes, strict=True) if start != UNKNOWN]
    if not known:
        return 0, 0
    # Checks look just beyond a packet's ends.
    return min(known)[0] - MARGIN_BYTES, max(known)[1] + MARGIN_BYTES
