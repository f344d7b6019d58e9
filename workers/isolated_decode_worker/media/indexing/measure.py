"""The index of any stream, from decoding all of it.

Nothing about such a stream's keyframes is taken on trust: each frame's checksum is kept, and a later read
that enters at a keyframe must reproduce it.
"""

import itertools
from array import array
from bisect import bisect_left

from .. import integrity
from ..bitstream import Syntax
from ..checksum import checksum
from ..container import AVI, MATROSKA, MP4
from ..decoder import Decoder, Output
from ..demuxer import Demuxer
from ..index import FrameIndex
from ..packets import ABSENT, AFTER_LOSS, BROKEN, DISPOSABLE, ENTRY, HIDDEN, MISNUMBERED, UNKNOWN
from ..refusal import Refusal, check_frames
from .listing import Listing

_LONGEST_DELAY = 64
_FARTHEST_SHUFFLE = 17


def index(listing: Listing, demuxer: Demuxer, syntax: Syntax) -> FrameIndex:
    demuxer.reopen()
    measurement = _Measurement(listing)
    measurement.decode_all(demuxer, syntax)
    if not measurement.order:
        raise Refusal("invalid", "no frame of its video stream can be decoded")
    if listing.truncated:
        measurement.distrust_last_frames()
    measurement.keep_places_of_lost_frames()
    return listing.to_index(
        measurement.order, measurement.times(syntax), measurement.entry_points(), measurement.checksums
    )


class _Measurement:
    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self._flags = listing.packets.flags
        # For each frame: its packet, its checksum, and the packet that made the decoder hand it over.
        self.order = array("i")
        self.checksums = array("I")
        self._released_by = array("i")

    def decode_all(self, demuxer: Demuxer, syntax: Syntax) -> None:
        packets, flags = self._listing.packets, self._flags
        decoder = Decoder(demuxer, careful=True)
        for number in range(len(packets)):
            packet = demuxer.fetch(packets, number)
            if packet is None:
                flags[number] |= BROKEN
                continue
            if integrity.judge(bytes(packet), number, packets, syntax, demuxer) & BROKEN:
                flags[number] |= BROKEN
            self._record(decoder.decode(packet, number), number)
            check_frames(len(self.order), demuxer.setup)
        self._record(decoder.drain(), len(packets) - 1)
        self._excuse_lead_in()

    def _record(self, output: Output, fed: int) -> None:
        if output.complaint and not self._flags[fed] & HIDDEN:
            self._flags[fed] |= BROKEN
        for number, frame in output.frames:
            number = number if 0 <= number <= fed else fed
            if frame.is_corrupt:
                self._flags[number] |= BROKEN
            self.order.append(number)
            self.checksums.append(checksum(frame))
            self._released_by.append(fed)

    def _excuse_lead_in(self) -> None:
        """A stream cut mid-GOP starts with packets that cannot be decoded. That is not damage."""
        flags, pts = self._flags, self._listing.packets.pts
        if not self.order or (
            flags[0] & BROKEN and self._listing.format in (MP4, MATROSKA, AVI) and flags[0] & ENTRY
        ):
            return
        first, with_frames = self.order[0], set(self.order[:_LONGEST_DELAY])
        for number in range(min(first + _LONGEST_DELAY, len(flags))):
            is_early = number < first or UNKNOWN != pts[number] < pts[first]
            if is_early and number not in with_frames and not flags[number] & ABSENT:
                flags[number] = flags[number] & ~(BROKEN | ENTRY) | HIDDEN

    def distrust_last_frames(self) -> None:
        """A cut may have taken B-frames that are shown before the last frames found."""
        if any(a > b for a, b in itertools.pairwise(self.order)):
            for packet in self.order[self.order.index(max(self.order)) :]:
                self._flags[packet] |= MISNUMBERED

    def keep_places_of_lost_frames(self) -> None:
        """Give a frame number to each packet that shows nothing because of damage."""
        flags, with_frames = self._flags, set(self.order)
        lost, in_reach = [], False
        for number, flag in enumerate(flags):
            in_reach = in_reach and not (flag & ENTRY and number in with_frames)
            is_bad = bool(flag & (BROKEN | ABSENT | AFTER_LOSS))
            if (is_bad or in_reach) and number not in with_frames and not flag & HIDDEN:
                lost.append(number)
            in_reach |= is_bad
        places = [bisect_left(self._released_by, number) for number in lost]
        for number, place in zip(lost, places, strict=True):
            # Its exact place among the frames that the decoder was holding back is unknown.
            earliest = min([number, *self.order[place : place + _LONGEST_DELAY]])
            flags[earliest] = flags[earliest] & ~DISPOSABLE | BROKEN
            flags[number] = flags[number] & ~DISPOSABLE | BROKEN
        for number, place in zip(reversed(lost), reversed(places), strict=True):
            self.order.insert(place, number)
            self.checksums.insert(place, 0)

    def times(self, syntax: Syntax) -> "array[int]":
        packets = self._listing.packets
        stated = packets.pts if any(pts != UNKNOWN for pts in packets.pts) else packets.dts
        times = array("q", map(stated.__getitem__, self.order))
        if UNKNOWN in times or not (syntax.can_reorder or self._listing.format == AVI):
            return times
        # AVI, and whatever is copied from one, has the right times on the wrong B-frames.
        ranked = sorted(range(len(times)), key=times.__getitem__)
        is_shuffled = all(abs(frame - rank) <= _FARTHEST_SHUFFLE for rank, frame in enumerate(ranked))
        return array("q", sorted(times)) if is_shuffled and len(set(times)) > 0.9 * len(times) else times

    def entry_points(self) -> dict[int, int]:
        """Return the keyframes whose own frame comes after all frames of earlier packets."""
        candidates = set(self._listing.entry_points())
        entries = {}
        earliest_later_packet = len(self._flags)
        for frame in reversed(range(len(self.order))):
            packet = self.order[frame]
            if packet in candidates and packet <= earliest_later_packet:
                entries[packet] = frame
            earliest_later_packet = min(earliest_later_packet, packet)
        return entries
