"""Finds the time of the first video frame from the first packets, which spares indexing the video."""

import contextlib
import itertools
from collections.abc import Callable, Iterator

from ..bitstream import syntax_for
from ..containers.demuxer import Demuxer
from ..ffmpeg.decoder import Decoder, Packet
from ..ffmpeg.input import Input
from ..index.timeline import timeline
from ..packets import BROKEN, ENTRY, HIDDEN, OPEN, UNKNOWN
from ..refusal import Refusal
from ..wire.messages import Setup

_DEEPEST_REORDERING, _LONGEST_LEAD_IN = 16, 2048


def video_start(
    file: Input, stream: int | None, setup: Setup, indexed_start: Callable[[], float]
) -> float | None:
    """Return what the index has as `start_time`. If no frame can be decoded, the first packets stand in."""
    with contextlib.closing(Demuxer(file, stream, setup)) as demuxer:
        flags, times = _first_packets(demuxer)
        if not times:
            return None
        earliest = [min((time for time in times if time != UNKNOWN), default=UNKNOWN)]
        # Only a decoder can tell whether the frames before an open GOP need packets that are not there.
        has_leading = flags & OPEN and earliest[0] < times[0]
        try:
            if flags & BROKEN and not demuxer.container.may_start_mid_packet:
                return indexed_start()  # Whether a broken frame keeps its place depends on the whole stream.
            if not flags & ENTRY or has_leading or times[0] == UNKNOWN:
                demuxer.reopen()
                earliest = list(_decoded_times(demuxer)) or earliest
        except Refusal as refusal:
            if refusal.failure.kind == "source":
                raise
        return timeline(earliest, 0, demuxer.time_base, demuxer.stream.average_rate)[1]


def _first_packets(demuxer: Demuxer) -> tuple[int, list[int]]:
    """Return the flags of the first packet with a picture, and the times of those that may be shown first."""
    syntax, first_flags, times = syntax_for(demuxer.stream.codec_context), None, list[int]()
    for packet in demuxer:
        data = bytes(packet)
        flags = syntax.classify(data, packet.is_keyframe)
        if first_flags is None and not flags & HIDDEN:
            first_flags = flags if syntax.is_intact(data) and any(data[:64]) else BROKEN
            first_flags &= ~OPEN if packet.is_discard else ~0  # An edit list hides its leading frames too.
        if not (flags & HIDDEN or packet.is_discard):
            times.append(_time(packet))
        if len(times) > (_DEEPEST_REORDERING if syntax.can_reorder else 0):
            break
    return first_flags or 0, times


def _decoded_times(demuxer: Demuxer) -> Iterator[int]:
    """Yield the times of the first whole pictures, up to the first that is known."""
    decoder, times = Decoder(demuxer.stream.codec_context, demuxer.setup, demuxer.file.tick), []
    for packet in itertools.chain(itertools.islice(demuxer, _LONGEST_LEAD_IN), [None]):
        if packet is not None:
            times.append(_time(packet))
        output = decoder.drain() if packet is None else decoder.decode(packet, len(times) - 1)
        for number, frame in output.frames:
            if not frame.is_corrupt and number < len(times):
                yield times[number]
                if times[number] != UNKNOWN:
                    return


def _time(packet: Packet) -> int:
    return UNKNOWN if packet.pts is None else packet.pts
