"""Goes to a time in an audio stream, and finds out which sample of a whole read lies there.

A whole read places its samples by counting them. So a seek must not trust a timestamp that is rounded, or
that has drifted from the count, and in a format that stores no times it has to count for itself.
"""

import itertools
import statistics
import struct
from array import array
from collections.abc import Iterator
from fractions import Fraction

import av

from ..containers.formats import MATROSKA, MP4, TRANSPORT_STREAM
from ..ffmpeg.input import Input
from . import counting, losses, time_search
from .clock import ALLOWED_ERROR_SECONDS
from .pieces import Packet, Piece, PieceReader
from .time_search import Landmark, Landmarks

# After a seek, these decoders soon give the very samples of a whole read. The others keep some state for
# good, such as the seed of their noise, so for them a range near the start is read from the start.
_FORGETFUL = ("pcm_", "flac", "mp3", "vorbis")
_SEEK_BEYOND_SECONDS, _SEEK_FORGETFUL_BEYOND_SECONDS = 30.0, 2.0
# Codecs overlap their frames, and a loss shortly before the range must be seen.
_PREROLL_SECONDS, _FORGETFUL_PREROLL_SECONDS = 1.0, 0.4
_TRANSPORT_PACKET_SECONDS = 0.7  # The most that may pass between two timestamps.
_RETREAT_SECONDS = 5.0
# After a seek, so much sound is asked for the time. Where it disagrees, a range this near is counted out.
_POLL_SECONDS, _COUNT_UP_TO_SECONDS = 0.3, 300.0
_FOR_VIDEO = (MP4, MATROSKA, TRANSPORT_STREAM)  # In these, even such a stream may not be found exactly.
_PLAIN_PCM = ("wav", "w64", "aiff", "au")
# Their frames have one length. Those of Opus and Vorbis have multiples of a few samples.
_ONE_LENGTH, _MULTIPLES = ("aac", "aac_latm", "mp2", "mp3", "ac3", "eac3"), {"opus": 120, "vorbis": 16}
_MOST_TRIMMED_SAMPLES = 2 * 4095


class Seeker:
    """Serves a reader that has given its `first` piece. `positions` is kept between the reads of a file."""

    def __init__(self, reader: PieceReader, first: Piece, file: Input, positions: "array[int]") -> None:
        assert reader.first_packet is not None
        self._reader, self._first, self._file, self._positions = reader, first, file, positions
        self._stream, self._format, self._packet = reader.stream, reader.format, reader.first_packet
        self._codec = self._stream.codec_context.codec.canonical_name
        self._rate, self._time_base = first.frame.sample_rate, self._stream.time_base or Fraction(0)
        self._is_indexed = self._format in (MP4, MATROSKA)
        self._is_forgetful = self._codec.startswith(_FORGETFUL) and self._format not in _FOR_VIDEO
        self._preroll = _FORGETFUL_PREROLL_SECONDS if self._is_forgetful else _PREROLL_SECONDS
        self._frame_samples = _MULTIPLES.get(self._codec, 1) if self._format == "ogg" else 1
        if self._codec in _ONE_LENGTH or self._codec == "opus":
            self._frame_samples = _MULTIPLES.get(self._codec) or self._stream.codec_context.frame_size or 1

    def is_worthwhile(self, seconds: float) -> bool:
        """Tell whether to seek to a range that begins so long after the first sample."""
        is_pcm = self._format in _PLAIN_PCM and self._codec.startswith("pcm_")
        is_placed = self._packet.pos is not None and self._packet.pts is not None and self._packet.duration
        is_searchable = is_placed and (is_pcm or self._format in (*counting.FORMATS, *time_search.FORMATS))
        near = _SEEK_FORGETFUL_BEYOND_SECONDS if self._is_forgetful else _SEEK_BEYOND_SECONDS
        return seconds > near and bool(self._time_base and (self._is_indexed or is_searchable))

    def pieces_from(self, seconds: float) -> Iterator[Piece] | None:
        """Return the pieces from a little before this time on, or None if the stream must be read anew."""
        time = self._reader.origin + seconds
        try:
            packets = self._packets_from(int((time - self._preroll) / self._time_base))
        except (av.FFmpegError, OverflowError):
            return None
        pieces = self._reader.pieces(packets)
        first = next(pieces, None)
        # Damage before here may have moved what an index lists.
        if first is None or first.follows_loss or first.time is None:
            return None
        polled, starts = self._poll(first, pieces)
        start, error = statistics.median_low(starts), ALLOWED_ERROR_SECONDS + self._time_base
        if (
            2 * sum(abs(each - start) <= error for each in starts) <= len(starts)
            and seconds < _COUNT_UP_TO_SECONDS
        ):
            return None
        start = first.time if abs(first.time - start) <= error else start
        counted = self._counted(start)
        is_exact = counted is not None and first.frame.sample_rate == self._rate
        if not self._is_indexed and not (is_exact and start <= time - self._preroll / 2):
            return None
        return itertools.chain(
            [first._replace(time=counted if is_exact else start, is_placed=True)], polled, pieces
        )

    def _poll(self, first: Piece, pieces: Iterator[Piece]) -> tuple[list[Piece], list[float]]:
        """Return a few more pieces, and when the first one starts by each timestamp, since one may wobble."""
        polled, starts, seconds = list[Piece](), [first.time or 0.0], first.duration
        while self._reader.tick is not None and seconds < _POLL_SECONDS and (piece := next(pieces, None)):
            polled.append(piece)
            if piece.follows_loss or piece.time is None:
                break
            starts.append(piece.time - seconds)
            seconds += piece.duration
        return polled, starts

    def _counted(self, time: float) -> float | None:
        """Return the time of the whole number of frames that this one is rounded from, if there is one."""
        is_opus = self._codec == "opus"  # Its first frame may also be short by a delay within the decoder.
        skipped = self._stream.codec_context.delay if is_opus else -self._first.frame.samples
        samples = self._whole_frames((time - self._reader.origin) * self._rate + skipped)
        return None if samples is None else self._reader.origin + (samples - skipped) / self._rate

    def _whole_frames(self, samples: float) -> int | None:
        nearest, tick = (
            round(samples / self._frame_samples) * self._frame_samples,
            self._time_base * self._rate,
        )
        error = 1.5 * float(tick) if tick.numerator > 1 else 0.01
        if (
            self._is_indexed and self._codec in _ONE_LENGTH
        ):  # A whole read counts on through so small an error.
            error = max(error, ALLOWED_ERROR_SECONDS * self._rate)
        return nearest if abs(samples - nearest) <= error else None

    def _packets_from(self, pts: int) -> Iterator[Packet]:
        if self._is_indexed:
            return self._reader.packets_from(pts=pts)
        first = Landmark(self._packet.pos or 0, self._packet.pts or 0)
        if self._format in time_search.FORMATS:
            return self._from_landmark(first, pts)
        duration = self._packet.duration or 1
        count = max(pts - first.pts, 0) // duration
        if self._format in counting.FORMATS:
            if not self._positions:
                self._positions.append(first.position)
            frames = self._stated_frames() - first.pts // duration
            found = counting.at_constant_rate(self._file, first.position, frames, count)
            if found and losses.ends_at(self._file, found[2]):
                count, position, _ = found
            else:
                count, position = counting.last_before(self._format, self._file, self._positions, count)
        else:
            stored = (self._file.size - first.position) // self._packet.size
            stated = self._stream.duration // duration if self._stream.duration else stored
            count = max(min(count, stored - 1, stated - 1), 0)
            position = first.position + count * self._packet.size
        return self._timed(self._reader.packets_from(position=position), first.pts + count * duration)

    def _from_landmark(self, first: Landmark, pts: float) -> Iterator[Packet]:
        marks = Landmarks(self._format, self._file, first, self._first.frame.samples)
        samples_per_tick = float(self._time_base * self._rate)

        def is_whole_frames(ticks: int) -> bool:
            return self._whole_frames(ticks * samples_per_tick) is not None

        if self._format == TRANSPORT_STREAM:
            pts -= _TRANSPORT_PACKET_SECONDS / self._time_base
        found = marks.last_before(pts, is_whole_frames)
        if found and not found[1]:  # To tell a repeat from a new recording takes the packets before it.
            found = marks.last_before(found[0].pts - _RETREAT_SECONDS / self._time_base, is_whole_frames)
        if found is None:
            return iter(())
        position = found[0].position
        packets = self._reader.packets_from(position=position)
        # A page or a transport packet may begin within a frame, so only the next one's time is certain.
        first_certain = position if self._format == "flac" else position + 1
        return itertools.dropwhile(lambda packet: (packet.pos or 0) < first_certain, packets)

    def _timed(self, packets: Iterator[Packet], pts: int) -> Iterator[Packet]:
        """After a seek by bytes, FFmpeg counts from 0 again, and so trims an MP3 in the wrong places."""
        padding = self._mp3_padding()
        for packet in packets:
            if packet.size:
                duration = packet.duration or self._packet.duration or 0
                packet.pts, pts = pts, pts + duration
                if packet.has_sidedata("skip_samples"):
                    _trim(packet, 0)
                if padding and padding.start < pts < padding.stop + duration:
                    _trim(packet, round(min(pts - padding.start, duration) * self._time_base * self._rate))
            yield packet

    def _stated_frames(self) -> int:
        return (self._format == "mp3" and losses.stated_mp3_frames(self._file, self._packet.pos)) or 0

    def _mp3_padding(self) -> range:
        """Return the times that an MP3's header declares to be padding, unless FFmpeg distrusts it."""
        start, duration = self._stream.start_time or 0, self._stream.duration or 0
        end = self._stated_frames() * (self._packet.duration or 0)
        is_trusted = start and 0 < (end - duration) * self._time_base * self._rate <= _MOST_TRIMMED_SAMPLES
        return range(start + duration, end) if is_trusted else range(0)


def _trim(packet: Packet, last_samples: int) -> None:
    side_data = av.packet.PacketSideData(av.packet.packet_sidedata_type_from_literal("skip_samples"), 10)  # type: ignore[call-arg]
    side_data.update(struct.pack("<IIxx", 0, last_samples))
    packet.set_sidedata(side_data)
