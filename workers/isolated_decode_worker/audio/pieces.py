"""Decodes an audio stream through any damage, and notices where data is lost.

A jump in the timestamps is a loss only if something else shows damage there. Otherwise it is a true gap.
"""

import collections
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import av

from ..containers import opening
from ..containers.base import STRAY_AUDIO_BYTES, AudioPacket, Container, whole_duration
from ..ffmpeg import diagnosis, log
from ..wire.messages import Setup

# A timestamp this far back starts a new recording. Less is jitter.
RESET_SECONDS = 0.5
TIMESTAMP_ERROR_SECONDS = 0.001  # Matroska and FLV count in milliseconds.
LEAST_GAP_SECONDS = 0.005
_MOST_ERRORS_IN_A_ROW = 8
_PACKETS_REMEMBERED = 4096

# A stream that comes this near to its stated start or end has lost nothing there.
_EDGE_SECONDS = 0.05
# Some encoders of other codecs write wrong checksums.
_CHECKSUMMED, STRICT_DECODING = {"flac", "ac3", "eac3"}, {"err_detect": "crccheck+explode"}
# Their decoders accept a zeroed packet, though no encoder writes one.
_NEVER_ZEROS, _ZEROS = {"opus", "mp2", "mp3"}, bytes(8)
# Opening looks at the end of a file, where Matroska may lack its tags and Ogg may have another recording.
_ABOUT_THE_END = re.compile("ended prematurely|failed to create or replace stream")


class Piece(NamedTuple):
    frame: av.AudioFrame
    time: float | None
    duration: float
    position: int | None  # Of its packet in the file.
    is_anchor: bool  # It begins a unit of the container. The times of the rest of that unit are guesses.
    follows_loss: bool  # Data is lost between the last anchor and this frame.
    is_placed: bool = False  # Its time is certain, and what came before it does not matter.


def is_gap(seconds: float, frame_duration: float) -> bool:
    return seconds > 0.75 * frame_duration and seconds > LEAST_GAP_SECONDS


class PieceReader:
    def __init__(
        self, opened: av.container.InputContainer, stream: av.AudioStream, container: Container, setup: Setup
    ) -> None:
        self._opened, self.stream, self._file, self._setup = opened, stream, container.file, setup
        self.container = container
        codec = stream.codec_context.codec.canonical_name
        if codec in _CHECKSUMMED:
            stream.codec_context.options = dict(STRICT_DECODING)
        self._is_never_zeros = codec in _NEVER_ZEROS
        self._chunks = container.audio_follower(stream)
        self._complaints_seen = -1
        complaints = [text for text in self._new_complaints() if not _ABOUT_THE_END.search(text)]
        self._doubts_start = bool(complaints) and container.opening_reads != "header"
        self._doubts_gaps = self._doubts_start and container.opening_reads == "seconds"
        self.origin = 0.0  # The time of the first sample, even if that is lost.
        self._has_begun = self._has_sought = False
        self._is_lost = self._is_recovering = self._has_lost_count = False
        self._anchor: int | None = None  # Its position in the file.
        self.first_packet: AudioPacket | None = None  # The first that gave a frame.
        self._next_time = 0.0
        self._correction = 0.0

    @property
    def tick(self) -> float | None:
        """The unit of the timestamps, if they can differ from the count of samples by less than a packet."""
        is_timed = self.container.stores_audio_times and self.container.can_pause
        return float(self.stream.time_base or 0) if is_timed else None

    def packets_from(self, *, pts: int | None = None, position: int = 0) -> Iterator[AudioPacket]:
        """Seek to a time by the container's index, or else to a position in the file."""
        if pts is None:
            self._opened.seek(position, unsupported_byte_offset=True)
        else:
            self._opened.seek(pts, stream=self.stream)
        self._new_complaints()  # About the index, which it can do without.
        self._is_lost, self._has_sought, self._anchor = False, True, None
        return self._packets()

    def pieces(self, packets: Iterator[AudioPacket] | None = None) -> Iterator[Piece]:
        bad_packets, previous = 0, None
        for packet in self._without_repeats(packets or self._packets()):
            frames = self._decode(packet)
            if frames is None and packet.pos is not None and self.container.is_at_end(packet.pos):
                continue
            if previous is not None and not self._keeps_count(packet, previous, is_bad=frames is None):
                self._has_lost_count = True
                return
            if frames is None:
                bad_packets += 1
                # A stream that was copied from a capture may begin with half a frame.
                self._is_lost |= self._has_begun or (bad_packets > 1 and self.container.audio_begins_cleanly)
            for frame in frames or ():
                yield self._piece(frame, packet)
            previous = packet

    def stated_end_if_cut(self) -> float | None:
        """Once the pieces are over, return when the stream should have ended, or None if it is whole."""
        if self._has_lost_count:
            return math.inf
        container, first_position = (
            self.container,
            None if self.first_packet is None else self.first_packet.pos,
        )
        end, is_exact = container.stated_audio_end(self.stream, first_position or 0)
        if not container.can_pause and is_exact and abs(self._next_time - end) < 1e-6:
            return None  # Every sample is there, whatever follows them.
        if self._is_lost and not container.skips_damage_quietly:  # Else it may lie after the audio.
            return max(end, self._next_time + _EDGE_SECONDS) if is_exact else math.inf
        if self._chunks and self._next_time > end + _EDGE_SECONDS:  # Chunks may be repeated.
            end = math.inf
        if self._next_time >= end - _EDGE_SECONDS:
            return None
        if self._is_lost:
            return None if self._has_all_packets() else end
        is_whole = not is_exact and container.ends_whole(self._anchor)
        return None if is_whole else end

    def _has_all_packets(self) -> bool:
        """Tell whether a complaint at the end of the file is about what follows its last packet."""
        position, seconds = opening.end_of_all_streams(self._file, self._setup)
        if duration := whole_duration(self.stream):
            return seconds >= duration - _EDGE_SECONDS
        # A browser may stop just as it begins another block. The last one may have a few fields after it.
        return self._file.size - position - (self.container.packet_header_bytes or 0) < 2 * STRAY_AUDIO_BYTES

    def _piece(self, frame: av.AudioFrame, packet: AudioPacket) -> Piece:
        position, duration = packet.pos, frame.samples / frame.sample_rate
        time = frame.time
        if time is not None:
            time += self._correction
        jump = 0.0 if time is None else time - self._next_time
        is_anchor = position is not None and position != self._anchor
        follows_loss = self._is_lost
        if not self._has_begun:
            is_late = jump > _EDGE_SECONDS and self.container.audio_begins_cleanly
            follows_loss = is_late and (follows_loss or self._doubts_start)
            self.origin = 0.0 if follows_loss else jump
            self._has_begun, self.first_packet = True, packet
        elif not follows_loss and not self._has_sought and jump > -RESET_SECONDS:
            if self._is_recovering and abs(jump) > 1.5 * TIMESTAMP_ERROR_SECONDS:
                follows_loss = True
            elif is_gap(abs(jump), duration):
                follows_loss = self._has_hole_before(position)
            elif position is not None and self._anchor is not None:
                follows_loss = self.container.is_misaligned(self._anchor, position)
        # The first time after a loss may be wrong, so it takes the next anchor to confirm it.
        self._is_recovering = follows_loss or (self._is_recovering and not is_anchor)
        self._is_lost = self._has_sought = False
        self._next_time += jump + duration
        if is_anchor:
            self._anchor = position
        return Piece(frame, time, duration, position, is_anchor, follows_loss)

    def _has_hole_before(self, position: int | None) -> bool:
        if self._doubts_gaps or not self.container.can_pause:
            return True
        if self._anchor is None or position is None:
            return False
        return not self.container.is_unbroken(self._anchor, position)

    def _keeps_count(self, packet: AudioPacket, previous: AudioPacket, *, is_bad: bool) -> bool:
        """Tell whether this packet's time can still be known."""
        if self.container.stores_audio_times or not self._has_begun or not packet.size:
            return True
        if self._chunks:
            if self._chunks.reach(packet):
                return True
            self._is_lost, correction = True, self._chunks.resume_at(packet)
            self._correction = correction or 0.0
            return correction is not None
        return self.container.keeps_count(packet, previous, is_bad=is_bad, is_lost=self._is_lost)

    def _decode(self, packet: AudioPacket) -> list[av.AudioFrame] | None:
        """Return None for a bad packet."""
        if self._is_never_zeros and self._has_begun and memoryview(packet)[: len(_ZEROS)] == _ZEROS:
            return None
        if packet.is_corrupt and self.container.flags_cut_packets:
            return None
        try:
            return self.stream.decode(packet)
        except MemoryError:
            raise
        except av.FFmpegError:
            diagnosis.rule_out_limits((), self._setup)
            return None

    def _without_repeats(self, packets: Iterator[AudioPacket]) -> Iterator[AudioPacket]:
        """A repeat goes back to a packet that was here before. A new recording goes back to the start."""
        recent: collections.deque[tuple[int, int]] = collections.deque(maxlen=_PACKETS_REMEMBERED)
        for packet in packets:
            if (pts := packet.pts) is not None:
                key = pts, packet.size
                if recent and pts <= recent[-1][0]:
                    if pts <= recent[min(2, len(recent) - 1)][0]:  # FFmpeg may retime the very first.
                        recent.clear()
                    elif key in recent and (self._is_lost or pts < recent[-1][0]):
                        self._is_lost = True
                        continue
                recent.append(key)
            yield packet

    def _packets(self) -> Iterator[AudioPacket]:
        errors_in_a_row = end = 0
        while errors_in_a_row < _MOST_ERRORS_IN_A_ROW:
            try:
                for packet in opening.packets(self._opened, self.stream):
                    self._file.tick()
                    opening.refuse_if_encrypted(self.stream, packet)
                    errors_in_a_row, end = 0, (packet.pos or 0) + packet.size
                    if self._new_complaints():
                        self._is_lost = True
                    if packet.size or packet.pts is None:  # An empty packet drains the decoder.
                        yield packet
                return
            except MemoryError:
                raise
            except av.FFmpegError:
                diagnosis.rule_out_limits((), self._setup)
                self._is_lost |= self.container.stores_audio_times or not self.container.is_at_end(end)
                errors_in_a_row += 1

    def _new_complaints(self) -> list[str]:
        """Return what the demuxer has logged since the last call."""
        if log.complaints_so_far() == self._complaints_seen:
            return []
        self._complaints_seen = log.complaints_so_far()
        return [
            complaint.text for complaint in log.take_complaints() if complaint.origin == self.container.name
        ]
