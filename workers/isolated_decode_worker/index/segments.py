"""A segment's part of an indexed stream, and whether frames are lost from that part."""

import itertools
from array import array
from collections.abc import Iterator, Sequence

from ..packets import AFTER_LOSS, BROKEN, MISNUMBERED
from ..wire.info import AudioInfo
from ..wire.messages import FramesListed, Part
from ..wire.timeline import Cut, Span, cut, listed
from .frame_index import NO_FRAME, FrameIndex

_NEARBY_PACKETS = 16  # Frames are shown up to so far from where they are stored.
_GAP = 1.5  # A frame that lasts so many times as long as those around it stands in for lost ones.
_CLOCK_SECONDS = 0.002  # A container may round its times to milliseconds.


class _Timeline:
    def __init__(self, index: FrameIndex) -> None:
        self.duration, self.timestamps = index.duration, index.timestamps
        self.keyframes: list[int] = []

    def __len__(self) -> int:
        return len(self.timestamps)


class Listed:
    """The `Timeline` that the parent has, once it has got this listing or none."""

    def __init__(self, index: FrameIndex, listing: FramesListed | None) -> None:
        part = listing and listing.part
        self.timestamps = memoryview(listing.timestamps if listing else b"").cast("d")
        self.keyframes = memoryview(listing.keyframes if listing else b"").cast("q")
        self.first, self.duration = (part.first, part.duration) if part else (0, index.duration)
        self._length = len(self.timestamps) or len(index)

    def __len__(self) -> int:
        return self._length


def list_segment(
    index: FrameIndex, audio: AudioInfo | None, spans: Sequence[Span], *, keyframes: bool
) -> FramesListed:
    """The cost follows the segment's length, and not the video's. Raises `Unmet`."""
    sound = (audio and not index.truncated and audio.duration) or 0.0
    part = cut(spans, whole := _Timeline(index), sound)
    whole.keyframes += index.keyframes_among(part.frames) if keyframes else ()
    return FramesListed(
        array("d", listed(part.timestamps)).tobytes(),
        array("q", listed(part.keyframes) if keyframes else ()).tobytes(),
        Part(part.frames.start, part.start, part.duration, _has_lost_frames(index, part)),
    )


def _has_lost_frames(index: FrameIndex, part: Cut) -> bool:
    if not index.lost_frames:
        return False
    if index.truncated and part.frames.stop == len(index):
        return True
    (since, until), times = part.asked, index.timestamps
    for frame, step in _frames_after_losses(index):
        # The lost frames had their times in here, unless the stream's times close up behind a loss.
        first, last = times[frame - 1] + step, times[frame] - step
        is_in_gap = first - _CLOCK_SECONDS <= last and since <= times[frame] - _CLOCK_SECONDS
        if part.frames.start < frame < part.frames.stop or (is_in_gap and first + _CLOCK_SECONDS < until):
            return True
    return False


def _frames_after_losses(index: FrameIndex) -> Iterator[tuple[int, float]]:
    """Yield each frame that is shown right after lost ones, with the usual time between frames there."""
    packets, times = index.packets, index.timestamps
    misnumbered = set(packets.having(MISNUMBERED))
    marks = packets.having(AFTER_LOSS) + [packet for packet in misnumbered if packet - 1 not in misnumbered]
    for mark in marks or ([] if index.truncated else packets.having(BROKEN)):
        nearby = range(max(mark - _NEARBY_PACKETS, 0), min(mark + 2 * _NEARBY_PACKETS, len(packets)))
        shown = [
            (packet, frame) for packet in nearby if (frame := index.frame_of[packet]) not in (NO_FRAME, 0)
        ]
        steps = {frame: times[frame] - times[frame - 1] for _, frame in shown}
        usual = sorted(steps.values())[len(steps) // 2] if steps else 0.0
        gaps = [frame for frame, step in steps.items() if step > _GAP * usual]
        following = sorted(frame for packet, frame in shown if packet >= mark)
        yield from zip(gaps or following[:1], itertools.repeat(usual))
