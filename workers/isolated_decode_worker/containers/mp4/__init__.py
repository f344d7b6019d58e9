"""MP4 and QuickTime files (ISO/IEC 14496-12), whole or in fragments."""

import re
from array import array
from bisect import bisect_left
from collections import Counter
from fractions import Fraction

import av

from ...bitstream import Syntax
from ...ffmpeg.decoder import Packet
from ...packets import ABSENT, BROKEN, HEADERS_ONLY, HIDDEN, MISNUMBERED, REPEATED, PacketTable
from ...wire.messages import Setup
from ..base import HEADER_ONLY, Container, Listing
from ..header import UNUSUAL, Doubt, Header, main_audio
from . import boxes, fragments, header, samples, tables


class Mp4(Container):
    signature = re.compile(rb"(?s)....ftyp")
    quick_options = HEADER_ONLY
    stores_display_order = numbers_its_frames = has_exact_times = times_each_stream = True
    has_codec_header = may_change_settings = tables_come_first = True
    may_start_mid_packet = marks_packets = False
    packet_header_bytes = 0
    stores_audio_times = audio_begins_cleanly = has_audio_index = seeks_audio_roughly = True
    flags_cut_packets = True
    opening_reads = "header"

    def read_header(self, most: int) -> Header:
        if (file := self.file).present is not None:
            boxes.require_movie(file)
        movie = boxes.children(boxes.only_movie(file))
        video, sounds = header.main_tracks(movie)
        found = header.header_of(video)
        if b"mvex" in movie and fragments.first_fault(file, video.id):
            raise Doubt("a fragment is lost or broken")
        self._samples, self._edit = samples.read(file, movie, video, most), video.edit
        if step := self._samples.duration[0] or max(self._samples.duration):
            found.rate = Fraction(video.scale, step)
        if sounds:
            found.audio = main_audio([header.audio_of(t, samples.ticks_of(file, movie, t)) for t in sounds])
        return found

    def list_packets(self, syntax: Syntax) -> Listing:
        listing = tables.list_packets(self, syntax, self._samples, self._edit)
        del self._samples  # The container stays with the index, which may keep less.
        return listing

    def list_demuxed(
        self, stream: av.VideoStream, syntax: Syntax, first: Packet, most: int
    ) -> Listing | None:
        file, entries = self.file, stream.index_entries
        try:
            movie, track = self._track(stream.id)
            if track.kind != b"vide" or (b"mvex" in movie and fragments.first_fault(file, track.id)):
                return None
            listing = tables.list_packets(self, syntax, samples.read(file, movie, track, most), track.edit)
            packets = listing.packets
            dts = tables.decode_times(entries[0].timestamp, array("i", listing.durations))
            for number in (0, len(entries) // 2, len(entries) - 1):
                entry, is_hidden = entries[number], packets.flags[number] & (HIDDEN | HEADERS_ONLY) == HIDDEN
                ours = packets.position[number], packets.size[number], dts[number]
                if (entry.pos, entry.size, entry.timestamp) != ours or is_hidden > entry.is_discard:
                    return None
        except UNUSUAL:
            return None
        # Where fragments have an index of their own, FFmpeg reads them only as it gets there.
        if first.pts != packets.pts[0] or (len(entries) != len(packets) and b"mvex" not in movie):
            return None
        if not syntax.needs_only_bytes:
            packets.dts, packets.is_direct = array("q", dts), False
        if not boxes.fill_file(file):
            tables.mark_splice(self, syntax, packets, len(packets) - len(packets.having(ABSENT)))
        return listing

    def _track(self, track_id: int) -> tuple[boxes.Children, header.Track]:
        movie = boxes.children(boxes.movie(self.file))
        (track,) = (track for track in header.tracks_of(movie) if track.id == track_id)
        return movie, track

    def stated_duration(self, stream: av.VideoStream) -> float | None:
        return float((stream.duration or 0) * (stream.time_base or 0)) or super().stated_duration(stream)

    def _audio_seconds(self, stream: av.AudioStream) -> float:
        if stream.frames >= len(stream.index_entries):
            return super()._audio_seconds(stream)
        try:  # FFmpeg gives a fragmented track the duration of the whole.
            movie, track = self._track(stream.id)
            return samples.ticks_of(self.file, movie, track) / track.scale if track.kind == b"soun" else 0
        except UNUSUAL:
            return 0

    def may_be_joined(self, stream: av.VideoStream) -> bool:
        return not stream.frames or stream.frames < len(stream.index_entries)  # It has fragments.

    def is_chained(self, packets: PacketTable | None) -> bool:
        return packets is not None and packets.has(MISNUMBERED) and boxes.count_movies(self.file) > 1

    def ends_whole(self, last_position: int | None) -> bool:
        """A plain one lists its packets, so its demuxer misses none."""
        fault = fragments.first_fault(self.file)
        return not (fault and fault.is_broken) or (fault.is_garbage and self.ends_at(fault.position))

    def renumber(
        self, listing: Listing, stream: av.VideoStream, syntax: Syntax, corrupt: list[int], setup: Setup
    ) -> int:
        packets = listing.packets
        has_data = bytes(entry.size > 0 for entry in stream.index_entries)
        # A few samples may be empty. Zeros in the table of sizes make a row of them, and misplace the next.
        if 0 in has_data and (packets.having(BROKEN) or (syntax.can_reorder and bytes(3) in has_data)):
            packets.doubt_numbers(has_data.index(0))
        _mark_repeats(packets)
        fragments.mark_join(self.file, packets)
        if max(listing.durations, default=0) == 1:  # FFmpeg gives VP9 in fragments a tick for each frame.
            listing.durations = array("q", [0]) * len(packets)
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
