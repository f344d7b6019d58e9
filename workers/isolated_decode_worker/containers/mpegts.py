"""MPEG transport streams (ITU-T H.222.0), which state no lengths, but come in counted units of one size."""

import functools
import struct

import av

from ..ffmpeg.input import Input
from ..packets import ENTRY, UNKNOWN, PacketTable
from .base import (
    STRAY_AUDIO_BYTES,
    STRAY_VIDEO_BYTES,
    AudioPlace,
    AudioSeek,
    Breaks,
    Container,
    DemuxerErrors,
    first_position,
)
from .time_search import Landmarks, head_at

TS_PACKET_BYTES, TS_UNITS, TS_SYNC = 188, (188, 192, 204), 0x47
_TS_FILLER, _TS_CLOCK = 0x1FFF, 1 << 33
_TIMESTAMP_SECONDS = 0.7  # The most that may pass between two timestamps.
_MAX_GAP_TO_SEARCH = 16 << 20


class TransportStream(Container):
    stores_display_order = seeks_by_byte = times_each_stream = True
    stores_audio_times = seeks_audio_roughly = True

    def is_unbroken(self, start: int, stop: int) -> bool:
        # A counter that has wrapped right round shows nothing, so those of the streams nearby are asked too.
        return is_continuous(self.file, start, stop, margin=64)

    def is_misaligned(self, start: int, stop: int) -> bool:
        return all((stop - start) % unit for unit in TS_UNITS)

    def ends_whole(self, last_position: int | None) -> bool:
        return last_position is None or is_continuous(self.file, last_position, self.file.size)

    def can_seek_audio(self, codec: str) -> bool:
        return True

    def seek_audio(self, seek: AudioSeek) -> AudioPlace | None:
        start, time_base = (
            seek.position + ts_layout(self.file, seek.position)[1],
            float(seek.stream.time_base or 1),
        )
        marks = Landmarks(
            self.file, start, head_at(self.file, start)[:3], functools.partial(_pts_of, seek.pts)
        )
        position = marks.start_for(
            seek.wanted - _TIMESTAMP_SECONDS / time_base, time_base, seek.is_whole_frames
        )
        return None if position is None else AudioPlace(position, may_split_frame=True)

    def find_breaks(
        self, packets: PacketTable, stream: av.VideoStream, errors: DemuxerErrors, corrupt: list[int]
    ) -> Breaks:
        self._layout = ts_layout(self.file, first_position(packets))
        found = super().find_breaks(packets, stream, errors, [])
        # The parser lags, so FFmpeg's flag comes one packet before the one in which data went missing.
        spoilt = (min(number + 1, len(packets) - 1) for number in corrupt)
        return found | {number: True for number in spoilt if not self._is_join(packets, number)}

    def _break_after(self, start: int, size: int, stop: int | None) -> bool | None:
        file, (unit, sync) = self.file, self._layout
        if stop is not None:
            return True if (stop - start) % unit else None
        lead = sync if unit == 204 else 0  # Its extra bytes come last, but FFmpeg counts them as the next's.
        count = (file.size - start - lead) % unit
        rest = file.read_at(file.size - count, count)
        is_cut = rest[sync - lead] == TS_SYNC if count > sync - lead else rest.strip(b"\0\r\n\x1a ")
        return True if is_cut or count >= STRAY_VIDEO_BYTES else None

    def _is_join(self, packets: PacketTable, number: int) -> bool:
        """Whether the counter jumps after this packet because another recording follows."""
        if number + 1 == len(packets) or not packets.flags[number + 1] & ENTRY:
            return False
        start, end = packets.position[number : number + 2]
        if start == UNKNOWN or not 0 < end - start < _MAX_GAP_TO_SEARCH:
            return False
        return bytes(TS_PACKET_BYTES) not in self.file.read_at(start, end - start)


def ts_layout(file: Input, at: int) -> tuple[int, int]:
    """Return the size of a transport stream's units, and how far the sync byte lies from `at`."""
    head = file.read_at(at, 4 * max(TS_UNITS))
    layouts = [(unit, sync) for unit in TS_UNITS for sync in (0, unit - TS_PACKET_BYTES)]
    return next(((unit, sync) for unit, sync in layouts if set(head[sync::unit]) == {TS_SYNC}), layouts[0])


def is_continuous(file: Input, start: int, stop: int, margin: int = 0) -> bool:
    """Check a transport stream's sync bytes and counters, and those of `margin` more units on each side."""
    unit, sync = ts_layout(file, start)
    first, last = start - min(margin, start // unit) * unit, stop + margin * unit
    counters: dict[int, int] = {}
    for at in range(first + sync, min(last + sync + 1, file.size - STRAY_AUDIO_BYTES), unit):
        packet = file.read_at(at, TS_PACKET_BYTES)
        if len(packet) < TS_PACKET_BYTES or packet[0] != TS_SYNC:
            return False
        stream, counter = int.from_bytes(packet[1:3]) & 0x1FFF, packet[3] & 0xF
        # Segments that are joined may each count from 0, or declare the discontinuity.
        is_restart = (packet[1] & 0x40 and not counter) or (packet[3] & 0x20 and packet[4] and packet[5] >> 7)
        if (counter - counters.get(stream, counter)) % 16 > 1 and not is_restart and stream != _TS_FILLER:
            return False
        counters[stream] = counter
    return True


def _pts_of(first_pts: int, head: bytes) -> int | None:
    """ISO/IEC 13818-1, section 2.4.3. The clock wraps round after 26 hours."""
    pes = head[5 + head[4] :] if head[3] & 0x20 else head[4:]
    if len(pes) < 14 or not pes.startswith(b"\0\0\1") or not pes[7] & 0x80:
        return None
    high, middle, low = struct.unpack_from(">BHH", pes, 9)
    pts: int = (high >> 1 & 7) << 30 | middle >> 1 << 15 | low >> 1
    return first_pts + (pts - first_pts) % _TS_CLOCK
