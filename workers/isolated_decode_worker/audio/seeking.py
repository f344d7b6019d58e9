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

from ..containers.base import AudioPacket, AudioSeek
from .clock import ALLOWED_ERROR_SECONDS
from .pieces import Piece, PieceReader

# After a seek, these decoders soon give the very samples of a whole read. The others keep some state for
# good, such as the seed of their noise, so for them a range near the start is read from the start.
_FORGETFUL = ("pcm_", "flac", "mp3", "vorbis")
_SEEK_BEYOND_SECONDS, _SEEK_FORGETFUL_BEYOND_SECONDS = 30.0, 2.0
# Codecs overlap their frames, and a loss shortly before the range must be seen.
_PREROLL_SECONDS, _FORGETFUL_PREROLL_SECONDS = 1.0, 0.4
# After a seek, so much sound is asked for the time. Where it disagrees, the range is counted from the start.
_POLL_SECONDS = 0.3
# Their frames have one length. Those of Opus and Vorbis have multiples of a few samples.
_ONE_LENGTH, _MULTIPLES = ("aac", "aac_latm", "mp2", "mp3", "ac3", "eac3"), {"opus": 120, "vorbis": 16}


class Seeker:
    """Serves a reader that has given its `first` piece. `positions` is kept between the reads of a file."""

    def __init__(self, reader: PieceReader, first: Piece, positions: "array[int]") -> None:
        assert reader.first_packet is not None
        self._reader, self._first, self._positions = reader, first, positions
        self._stream, self._container, self._packet = reader.stream, reader.container, reader.first_packet
        self._codec = self._stream.codec_context.codec.canonical_name
        self._rate, self._time_base = first.frame.sample_rate, self._stream.time_base or Fraction(0)
        self._is_indexed = self._container.has_audio_index
        self._is_forgetful = self._codec.startswith(_FORGETFUL) and not self._container.seeks_audio_roughly
        self._preroll = _FORGETFUL_PREROLL_SECONDS if self._is_forgetful else _PREROLL_SECONDS
        self._frame_samples = 1 if self._is_indexed else _MULTIPLES.get(self._codec, 1)
        if self._codec in _ONE_LENGTH or self._codec == "opus":
            self._frame_samples = _MULTIPLES.get(self._codec) or self._stream.codec_context.frame_size or 1
        tick = self._time_base * self._rate
        self._rounding = 1.5 * float(tick) if tick.numerator > 1 else 0.01  # Of a timestamp, in samples.
        if self._is_indexed and self._codec in _ONE_LENGTH:  # A whole read counts on through so much error.
            self._rounding = max(ALLOWED_ERROR_SECONDS, float(self._time_base)) * self._rate

    def is_worthwhile(self, seconds: float) -> bool:
        """Tell whether to seek to a range that begins so long after the first sample."""
        is_placed = self._packet.pos is not None and self._packet.pts is not None and self._packet.duration
        is_searchable = is_placed and self._container.can_seek_audio(self._codec)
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
        if 2 * sum(abs(each - start) <= error for each in starts) <= len(starts):
            return None
        if self._is_indexed:  # The mean is free of the timestamps' rounding, and a whole read goes by it too.
            start = statistics.fmean(each for each in starts if abs(each - start) <= error)
        elif abs(first.time - start) <= error:
            start = first.time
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
        nearest = round(samples / self._frame_samples) * self._frame_samples
        return nearest if abs(samples - nearest) <= self._rounding else None

    def _packets_from(self, pts: int) -> Iterator[AudioPacket]:
        if self._is_indexed:
            return self._reader.packets_from(pts=pts)
        first, samples_per_tick = self._packet, float(self._time_base * self._rate)
        place = self._container.seek_audio(
            AudioSeek(
                self._stream,
                pts,
                position=first.pos or 0,
                size=first.size,
                pts=first.pts or 0,
                duration=first.duration or 1,
                samples=self._first.frame.samples,
                is_whole_frames=lambda ticks: self._whole_frames(ticks * samples_per_tick) is not None,
                positions=self._positions,
            )
        )
        if place is None:
            return iter(())
        packets = self._reader.packets_from(position=place.position)
        if place.pts is not None:
            return self._timed(packets, place.pts, place.padding)
        first_certain = place.position + place.may_split_frame
        return itertools.dropwhile(lambda packet: (packet.pos or 0) < first_certain, packets)

    def _timed(self, packets: Iterator[AudioPacket], pts: int, padding: range) -> Iterator[AudioPacket]:
        """After a seek by bytes, FFmpeg counts from 0 again, and so trims an MP3 in the wrong places."""
        for packet in packets:
            if packet.size:
                duration = packet.duration or self._packet.duration or 0
                packet.pts, pts = pts, pts + duration
                if packet.has_sidedata("skip_samples"):
                    _trim(packet, 0)
                if padding and padding.start < pts < padding.stop + duration:
                    _trim(packet, round(min(pts - padding.start, duration) * self._time_base * self._rate))
            yield packet


def _trim(packet: AudioPacket, last_samples: int) -> None:
    side_data = av.packet.PacketSideData(av.packet.packet_sidedata_type_from_literal("skip_samples"), 10)  # type: ignore[call-arg]
    side_data.update(struct.pack("<IIxx", 0, last_samples))
    packet.set_sidedata(side_data)
