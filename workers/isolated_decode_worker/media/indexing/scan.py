"""Lists a stream's packets in one pass, and notes where the container has lost some."""

import collections
import operator
from array import array

from .. import log
from ..bitstream import Syntax
from ..container import AVI, MATROSKA, MP4, TRANSPORT_STREAM
from ..demuxer import Demuxer, Packet
from ..packets import (
    ABSENT,
    AFTER_LOSS,
    BROKEN,
    DISPOSABLE,
    ENTRY,
    HIDDEN,
    IRREGULAR,
    OPEN,
    REPEATED,
    UNKNOWN,
    PacketTable,
)
from ..refusal import check_frames
from . import truncation
from .listing import Listing

# The decoder keeps these for all later packets, so only a decode from the start is certain to have them.
_LASTING_SIDE_DATA = {"new_extradata", "palette", "param_change"}
_TS_PACKET_BYTES = 188
_MAX_GAP_TO_SEARCH = 16 << 20


def list_packets(demuxer: Demuxer, syntax: Syntax) -> Listing:
    return _Scan(demuxer, syntax).run()


class _Scan:
    def __init__(self, demuxer: Demuxer, syntax: Syntax) -> None:
        demuxer.rewind()
        self._demuxer = demuxer
        self._syntax = syntax
        self._packets = PacketTable()
        self._durations = array("q")
        self._corrupt: list[int] = []
        self._lost_frames = False
        self._errors_seen = 0
        # An AVI's index gives the chunk's position, and a packet that of the chunk's content.
        header_bytes = 8 if demuxer.format == AVI else 0
        entries = demuxer.stream.index_entries if demuxer.format in (MP4, AVI) else ()
        check_frames(len(entries), demuxer.setup)
        self._listed = collections.deque(
            (entry.pos + header_bytes, entry.timestamp)
            for entry in entries
            if entry.size and not entry.is_discard
        )

    def run(self) -> Listing:
        demuxer, flags = self._demuxer, self._packets.flags
        log.take_complaints()
        for packet in demuxer:
            self._add(packet)
            check_frames(len(flags), demuxer.setup)
        ends_badly = self._demuxer_skipped_data() or len(flags) - 1 in self._corrupt[-1:]
        self._judge_corrupt_flags()
        if demuxer.format == MP4:
            self._mark_repeats()
        if flags and truncation.ends_within_packet(demuxer, self._packets):
            flags[-1] |= BROKEN
            ends_badly = True
        truncated = (
            ends_badly or bool(self._listed) or truncation.is_shorter_than_stated(demuxer, self._packets)
        )
        self._add_absent_tail()
        return Listing(
            self._packets,
            self._durations,
            demuxer.format,
            demuxer.time_base,
            demuxer.stream.average_rate,
            every_packet_seen=True,
            truncated=truncated,
            lost_frames=self._lost_frames,
        )

    def _add(self, packet: Packet) -> None:
        data = bytes(packet)
        flags = self._syntax.classify(data, packet.is_keyframe)
        if not self._syntax.is_intact(data):
            flags = flags & (ENTRY | OPEN | DISPOSABLE) | BROKEN
        if self._demuxer_skipped_data() and self._packets:
            self._lost_frames = True
            flags |= AFTER_LOSS
        if packet.is_discard:
            flags |= HIDDEN
        elif self._listed and packet.pos is not None:
            self._match_to_list(packet, packet.pos)
        if packet.is_corrupt:
            self._corrupt.append(len(self._packets))
        if any(side.data_type in _LASTING_SIDE_DATA for side in packet.iter_sidedata()):
            flags |= IRREGULAR
        self._packets.append(packet.pos, packet.size, packet.pts, packet.dts, flags)
        self._durations.append(packet.duration or 0)

    def _demuxer_skipped_data(self) -> bool:
        """Matroska skips damage with no more than a log line."""
        failed, self._errors_seen = self._demuxer.errors > self._errors_seen, self._demuxer.errors
        return any(complaint.origin == MATROSKA for complaint in log.take_complaints()) or failed

    def _match_to_list(self, packet: Packet, position: int) -> None:
        """The AVI demuxer passes over damaged chunks in silence, and then miscounts time."""
        if self._demuxer.format == MP4:
            self._listed.popleft()
            return
        skipped = []
        while self._listed and self._listed[0][0] < position:
            skipped.append(self._listed.popleft()[1])
        if self._listed and self._listed[0][0] == position:
            dts = self._listed.popleft()[1]
            delay = (packet.pts or 0) - (packet.dts or 0) if packet.pts is not None else 0
            for time in skipped:
                self._add_absent(time + delay)
            packet.pts, packet.dts = dts + delay, dts

    def _add_absent_tail(self) -> None:
        """Frames that the container lists keep their places. Their times are a guess."""
        last = max(self._packets.pts[-64:], default=UNKNOWN)
        step = max(self._durations[-1] if self._durations else 0, 1)
        for place in range(1, len(self._listed) + 1):
            self._add_absent(None if last == UNKNOWN else min(last + place * step, ~UNKNOWN), step)

    def _add_absent(self, pts: int | None, duration: int = 0) -> None:
        self._packets.append(None, 0, pts, None, ABSENT)
        self._durations.append(duration)

    def _mark_repeats(self) -> None:
        positions = self._packets.position
        if not all(map(operator.lt, positions, positions[1:])):
            plays = collections.Counter(positions)
            for number, position in enumerate(positions):
                self._packets.flags[number] |= REPEATED if plays[position] > 1 else 0

    def _judge_corrupt_flags(self) -> None:
        flags = self._packets.flags
        for number in self._corrupt:
            if self._demuxer.format != TRANSPORT_STREAM:
                flags[number] |= BROKEN
                continue
            # The parser lags, so the flag comes one packet before the one in which data went missing.
            number = min(number + 1, len(flags) - 1)
            if not self._is_join(number):
                flags[number] = flags[number] & ~DISPOSABLE | BROKEN
                self._lost_frames = True

    def _is_join(self, number: int) -> bool:
        """Whether a transport stream's counter jumps after this packet because another recording follows."""
        packets = self._packets
        if number + 1 == len(packets) or not packets.flags[number + 1] & ENTRY:
            return False
        start, end = packets.position[number : number + 2]
        if start == UNKNOWN or not 0 < end - start < _MAX_GAP_TO_SEARCH:
            return False
        return bytes(_TS_PACKET_BYTES) not in self._demuxer.source.read_at(start, end - start)
