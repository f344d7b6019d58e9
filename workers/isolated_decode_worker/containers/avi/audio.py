"""Keeps the time of an AVI file's sound across a break, by its index."""

import bisect

import av

from ..base import AudioPacket, Container
from ..riff import CHUNK_HEADER_BYTES


class AudioChunks:
    """Follows an AVI file's chunks along with the demuxer, which counts time only by those that it finds."""

    def __init__(self, avi: Container, stream: av.AudioStream) -> None:
        self._avi, self._time_base = avi, stream.time_base or 0
        # Where bytes have come or gone, the index is not found, and FFmpeg makes one from its own count.
        entries = stream.index_entries if avi.stated_size() == avi.file.size else ()
        self._positions = [entry.pos + CHUNK_HEADER_BYTES for entry in entries]
        self._counts = [entry.timestamp for entry in entries]
        self._next = 0
        self._last: tuple[int, int] = (0, 0)  # The position and time of the last packet before any break.
        self._is_broken = False

    def reach(self, packet: AudioPacket) -> bool:
        """Tell whether whole chunks lead to this packet."""
        position = packet.pos or 0
        self._next = self._avi.follow(self._next, position)
        if self._next > position > self._last[0] and not self._is_broken:
            self._last = position, packet.pts or 0
        return self._next >= position

    def resume_at(self, packet: AudioPacket) -> float | None:
        """Return how many seconds too early a packet after a break is, if the index tells."""
        self._is_broken, self._next = True, (packet.pos or 0) - CHUNK_HEADER_BYTES
        count, last_count, last_pts = self._count(packet.pos), self._count(self._last[0]), self._last[1]
        # The index counts in a unit that FFmpeg keeps to itself: a whole fraction of the time base.
        if not count or not last_count or last_pts <= 0 or last_count % last_pts or packet.pts is None:
            return None
        return float((count * last_pts // last_count - packet.pts) * self._time_base)

    def _count(self, position: int | None) -> int | None:
        at = bisect.bisect_left(self._positions, position or 0)
        return self._counts[at] if self._positions[at : at + 1] == [position] else None
