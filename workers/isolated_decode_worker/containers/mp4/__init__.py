"""MP4 and QuickTime files (ISO/IEC 14496-12), whole or in fragments."""

import re
from bisect import bisect_left
from collections import Counter

import av

from ...bitstream import Syntax
from ...ffmpeg.decoder import Packet
from ...packets import BROKEN, REPEATED, PacketTable
from ...wire.messages import Setup
from ..base import HEADER_ONLY, Container, Listing, whole_duration
from . import boxes, fragments, tables


class Mp4(Container):
    signature = re.compile(rb"(?s)....ftyp")
    quick_options = HEADER_ONLY
    stores_display_order = numbers_its_frames = has_exact_times = times_each_stream = True
    has_codec_header = may_change_settings = tables_come_first = True
    may_start_mid_packet = marks_packets = False
    packet_header_bytes = 0

    def list_packets(
        self, stream: av.VideoStream, syntax: Syntax, first: Packet, most: int
    ) -> Listing | None:
        return tables.list_packets(self, stream, syntax, first, most)

    def stated_duration(self, stream: av.VideoStream) -> float | None:
        return float((stream.duration or 0) * (stream.time_base or 0)) or super().stated_duration(stream)

    def _audio_seconds(self, stream: av.AudioStream) -> float:
        seconds, whole, streams = (
            super()._audio_seconds(stream),
            whole_duration(stream),
            stream.container.streams,
        )
        if len(streams) == 1 or abs(seconds - whole) >= 0.001 or stream.frames >= len(stream.index_entries):
            return seconds
        # FFmpeg gives a fragmented track the duration of the whole. But it has listed all the fragments,
        # unless the file has an index of them.
        is_listed = any(_listed_seconds(other) > whole - 1 for other in streams)
        return min(_listed_seconds(stream), whole) if is_listed else 0

    def renumber(
        self, listing: Listing, stream: av.VideoStream, syntax: Syntax, corrupt: list[int], setup: Setup
    ) -> int:
        packets = listing.packets
        has_data = bytes(entry.size > 0 for entry in stream.index_entries)
        # A few samples may be empty. Zeros in the table of sizes make a row of them, and misplace the next.
        if 0 in has_data and (packets.having(BROKEN) or (syntax.can_reorder and bytes(3) in has_data)):
            packets.doubt_numbers(has_data.index(0))
        _mark_repeats(packets)
        fault = fragments.first_fault(self.file, stream.id)
        stop = bisect_left(packets.position, fault.position) if fault else len(packets)
        if not boxes.fill_file(self.file):
            whole = min(stop, len(packets) - len(corrupt))
            tables.mark_splice(self, syntax, packets, whole, is_certain=bool(fault and fault.is_garbage))
        if packets and fault:
            listing.truncated |= fault.is_broken and stop == len(packets)
            listing.packets = fragments.renumbered(packets, fault)
        return sum(has_data) - len(packets)


def _mark_repeats(packets: PacketTable) -> None:
    if len(plays := Counter(packets.position)) < len(packets):
        for number, position in enumerate(packets.position):
            packets.flags[number] |= REPEATED if plays[position] > 1 else 0


def _listed_seconds(stream: av.stream.Stream) -> float:
    if len(entries := stream.index_entries) < 2:
        return 0.0
    first, before_last, last = (entries[n].timestamp for n in (0, len(entries) - 2, len(entries) - 1))
    return float((last - first + last - before_last) * (stream.time_base or 0))
