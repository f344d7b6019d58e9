"""What a container guarantees, and how its losses are found. The base class stands for any other format.

Most demuxers find their way past a break in a file's framing without a word, and take a cut for the end. So a
container follows the units that its format is made of, be they chunks, tags, pages or packets, and says where
they do not lead from one packet to the next.
"""

import itertools
import math
import re
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Protocol, TypeAlias

import av

from ..bitstream import Syntax
from ..ffmpeg.decoder import Packet
from ..ffmpeg.input import Input
from ..packets import (
    ABSENT,
    AFTER_LOSS,
    BROKEN,
    ENTRY,
    HAS_PARAMETERS,
    HIDDEN,
    NEW_PARAMETERS,
    UNKNOWN,
    PacketTable,
)
from ..wire.messages import Setup
from .header import Doubt, Header

# Fewer bytes than this after the last whole unit are a stray tail, such as a newline, and hold no packet.
STRAY_VIDEO_BYTES, STRAY_AUDIO_BYTES = 100, 8
# Left alone, FFmpeg would decode frames to learn more than the header says.
HEADER_ONLY = {"codec_whitelist": "none", "probesize": "32"}
DURATION_SLACK_SECONDS = 1.0  # By so much, a whole file may be shorter than it states.
_LONGEST_REPEAT = 1024

# Where FFmpeg's demuxer complained or failed: the next packet's position (None at the end), and what it said.
DemuxerErrors = Mapping[int | None, str]
# The last packet before each break, and whether the break lies within that packet.
Breaks = dict[int, bool]


@dataclass
class Listing:
    """A stream's packets, from a container's tables or from a pass."""

    packets: PacketTable
    durations: Sequence[int]  # For each packet; 0 where it is unknown.
    every_packet_seen: bool = True
    has_display_order: bool = False  # Whether the pts give it, though the container stores none.
    truncated: bool = False
    lost_frames: bool = False
    unlisted_bytes: int = 0  # Of placeholders that the table leaves out.
    unchecked_keyframes: Sequence[int] = ()  # A look at each would cost a request to a server.
    ranks: Sequence[int] = ()  # From a pass: what each picture's order count says of the display order.

    def entry_points(self) -> list[int]:
        """Return the entry points, less those that would miss parameter sets sent earlier in the stream."""
        if not self.packets.has(NEW_PARAMETERS | ABSENT):
            return self.packets.having(ENTRY)
        entries, parameters_changed = [], False
        flags = self.packets.flags
        for number in self.packets.having(ENTRY | NEW_PARAMETERS):
            parameters_changed |= bool(flags[number] & NEW_PARAMETERS)
            is_whole = flags[number] & HAS_PARAMETERS or not parameters_changed
            if flags[number] & ENTRY and is_whole and not flags[number] & ABSENT:
                entries.append(number)
        return entries


AudioPacket: TypeAlias = "av.Packet[av.AudioStream]"
PacketsAgain = Callable[[], Iterator[AudioPacket]]  # Reads an audio stream's packets from the start.


class AudioSeek(NamedTuple):
    """The time that is `wanted`, and what the stream's first packet is like. Times are in its ticks."""

    stream: av.AudioStream
    wanted: int
    position: int
    size: int
    pts: int
    duration: int
    samples: int
    is_whole_frames: Callable[
        [int], bool
    ]  # Whether counting samples leads to a time so long after the first.
    positions: "array[int]"  # Kept between the reads of a file, for a format whose frames have to be counted.

    @property
    def packets_before(self) -> int:
        """If all are as long as the first."""
        return max(self.wanted - self.pts, 0) // self.duration

    def counted_positions(self) -> "array[int]":
        if not self.positions:
            self.positions.append(self.position)
        return self.positions


class AudioPlace(NamedTuple):
    position: int
    pts: int | None = None  # Of the packet there, if the format stores no times.
    padding: range = range(0)  # The times of samples that are not to be played.
    may_split_frame: bool = False  # Then only the time of the next unit is certain.


class AudioFollower(Protocol):
    """Follows the file along with a demuxer that counts time only by the packets that it finds."""

    def reach(self, packet: AudioPacket) -> bool: ...

    def resume_at(self, packet: AudioPacket) -> float | None: ...


class Container:
    """One file, as its format lays it out."""

    signature: ClassVar[re.Pattern[bytes] | None] = None  # First bytes that leave no doubt of the format.
    quick_options: ClassVar[Mapping[str, str]] = {}  # With these, FFmpeg opens it sooner.
    # Whether its times say in which order frames are shown.
    stores_display_order = False
    # Whether FFmpeg makes the times up, by counting packets.
    makes_up_times = False
    # Whether it lists every frame, so that a lost one keeps its number.
    numbers_its_frames = False
    # Whether a packet has the same time after a seek as in the tables. Other formats' times may be guesses.
    has_exact_times = False
    # Whether it has no index, and its times may repeat or be missing.
    seeks_by_byte = False
    # Whether it may be a capture that begins anywhere.
    may_start_mid_packet = True
    # Whether its header has all that a decoder needs, so that a second decoder needs no second opening.
    has_codec_header = False
    # Whether it may have more such headers. FFmpeg remembers which one it sent last.
    may_change_settings = False
    # Whether its tables are quicker to read than a saved index is to fetch. Others are read at every packet.
    tables_come_first = False
    # Whether anything marks a packet's start. If not, bytes that are added or lost shift all later packets.
    marks_packets = True
    # Whether FFmpeg skips its damage with no more than a log line.
    skips_damage_quietly = False
    # Whether its header states the duration of the whole, and whether it states that of each stream.
    states_duration = times_each_stream = False
    # Whether a file that has the stated size is whole.
    size_is_proof = False
    # Whether a packet's position is that of a unit.
    has_unit_per_packet = False
    # How far a packet's bytes lie from the position that FFmpeg gives. None if that varies.
    packet_header_bytes: int | None = None

    # Whether it stores its sound's times. In others FFmpeg counts packets, so those after a loss come early.
    stores_audio_times = False
    # Whether those times can leave the count of samples.
    can_pause = True
    # Whether its sound begins with a whole frame, near time 0.
    audio_begins_cleanly = False
    # Whether FFmpeg can seek its sound by an index.
    has_audio_index = False
    # Whether a seek may miss the very sample of a whole read, with any codec.
    seeks_audio_roughly = False
    # How much FFmpeg reads to open it. What it complains of then can lie anywhere in that.
    opening_reads: Literal["header", "packet", "seconds"] = "seconds"
    # Whether FFmpeg calls a packet corrupt only if that is cut short.
    flags_cut_packets = False
    # Whether a music player may have added a tag to its end, which FFmpeg would take for part of a packet.
    may_end_in_tag = False
    # Whether FFmpeg's parser puts junk into the next frame's packet, rather than into the last one's.
    junk_precedes_frames = False
    # Whether older FFmpeg (5.1, say) made room for Opus's lead-in twice, and so started the video that late.
    may_double_codec_delay = False

    def __init__(self, name: str, file: Input) -> None:
        self.name, self.file = name, file

    def read_header(self, most: int) -> Header:
        """Describe the one video stream, of at `most` so many packets. Raises any of `header.UNUSUAL`."""
        raise Doubt("its format has no tables")

    def list_packets(self, syntax: Syntax) -> Listing:
        """After `read_header`, read the tables of an intact stream. Raises any of `header.UNUSUAL`."""
        raise NotImplementedError

    def list_demuxed(
        self, stream: av.VideoStream, syntax: Syntax, first: Packet, most: int
    ) -> Listing | None:
        """Read the tables of a stream that may be damaged, if FFmpeg's reading of them agrees."""
        return None

    def stated_size(self) -> int | None:
        """Return the file's size by its header. A writer that cannot seek states none."""
        return None

    def stated_duration(self, stream: av.VideoStream) -> float | None:
        return whole_duration(stream) or None

    def stated_audio_duration(self, stream: av.AudioStream) -> float | None:
        """Return the track's own duration. The container's is that of its longest track."""
        seconds = self._audio_seconds(stream)
        if len(stream.container.streams) == 1:
            seconds = seconds or whole_duration(stream)
        return seconds if seconds > 0 else None

    def _audio_seconds(self, stream: av.AudioStream) -> float:
        return float((stream.duration or 0) * (stream.time_base or 0)) if self.times_each_stream else 0

    def stated_audio_end(self, stream: av.AudioStream, first_position: int) -> tuple[float, bool]:
        """Return the time by which the header says that the sound ends, and whether it must last so long."""
        return math.inf, False

    def _exact_audio_end(self, stream: av.AudioStream) -> tuple[float, bool]:
        seconds = float((stream.duration or 0) * (stream.time_base or 0))
        return seconds or math.inf, bool(seconds)

    def may_be_joined(self, stream: av.VideoStream) -> bool:
        """Tell whether the stream's clock can start again."""
        return not self.makes_up_times

    def is_chained(self, packets: PacketTable | None) -> bool:
        """Tell whether another file follows, whose sound FFmpeg mistimes. The video's packets may show it."""
        return False

    def can_seek_audio(self, codec: str) -> bool:
        return False

    def seek_audio(self, seek: AudioSeek) -> AudioPlace | None:
        """Without an index, find where to read on from. None means from the start."""
        return None

    def audio_follower(self, stream: av.AudioStream) -> AudioFollower | None:
        return None

    def keeps_count(self, packet: AudioPacket, previous: AudioPacket, *, is_bad: bool, is_lost: bool) -> bool:
        """Tell whether a packet is one frame, in a format that stores no times. Junk could be any number."""
        if not is_bad or bytes(packet).startswith((b"ID3", b"TAG")):
            return True
        has_usual_size = self.junk_precedes_frames or abs(packet.size - previous.size) <= 2
        return has_usual_size and bytes(packet)[:2] == bytes(previous)[:2]

    def is_audio_shifted(self, stream: av.AudioStream, first_position: int, again: PacketsAgain) -> bool:
        """Tell whether the length contradicts the header, and nothing shows where sound has come or gone."""
        return False

    def is_misaligned(self, start: int, stop: int) -> bool:
        """Tell from two packets' positions alone that bytes have come or gone between them."""
        return False

    def ends_whole(self, last_position: int | None) -> bool:
        """Tell whether nothing is lost after the last audio packet that FFmpeg has found."""
        if self._is_short():
            return False
        if last_position is None or not self.has_unit_per_packet:
            return True
        return self.ends_at(self.follow(last_position, self.file.size))

    def _is_short(self) -> bool:
        return (
            self.stated_size() or 0
        ) > self.file.size + STRAY_AUDIO_BYTES  # Some writers count the header.

    def is_at_end(self, position: int) -> bool:
        return self.file.size - position < STRAY_AUDIO_BYTES

    def ends_at(self, position: int) -> bool:
        """A file may go on with a few stray bytes, or with a tag that a music player has added."""
        rest = self.file.read_at(position, 64)
        is_stray = self.is_at_end(position) or (len(rest) < 64 and not any(rest))
        return position <= self.file.size and (is_stray or rest.startswith((b"TAG", b"ID3", b"APE")))

    def size_without_tags(self) -> int:
        """Return where the ID3v1 and APE tags at the end begin."""
        file = self.file
        if not self.may_end_in_tag:
            return file.size
        size = file.size - 128 if file.read_at(file.size - 128, 3) == b"TAG" else file.size
        if (footer := file.read_at(size - 32, 32)).startswith(b"APETAGEX"):
            size -= int.from_bytes(footer[12:16], "little") + (32 if footer[23] & 0x80 else 0)
        return size if size > 0 else file.size

    def missing_feature(self) -> str | None:
        """Name what this build of FFmpeg lacks, if that is why no frame can be decoded."""
        return None

    def unit_size(self, at: int) -> int | None:
        """Return None if no whole unit begins here."""
        return None

    def follow(self, at: int, stop: int) -> int:
        """Go from unit to unit. Return where the first from `stop` on begins, or where none is whole."""
        while at < stop and (size := self.unit_size(at)):
            at += size
        return at

    def is_unbroken(self, start: int, stop: int) -> bool:
        """Tell whether whole units lead from one packet's position to another's."""
        return not self.has_unit_per_packet or self.follow(start, stop) == max(start, stop)

    def prepare_pass(self, stream: av.VideoStream) -> None:
        """Note what a pass over the packets would change."""

    def find_breaks(
        self, packets: PacketTable, stream: av.VideoStream, errors: DemuxerErrors, corrupt: list[int]
    ) -> Breaks:
        """After a pass, find where bytes were lost or gained. FFmpeg has called these packets `corrupt`."""
        placed = [number for number, position in enumerate(packets.position) if position != UNKNOWN]
        found = Breaks()
        for number, following in itertools.pairwise([*placed, len(packets)]):
            start, size = packets.position[number], packets.size[number]
            stop = packets.position[following] if following < len(packets) else None
            is_in_packet = self._break_after(start, size, stop)
            if is_in_packet is None and (complaint := errors.get(stop)):
                is_in_packet = self._break_at_error(complaint, start + size, stop)
            if is_in_packet is not None:
                found[following - 1] = is_in_packet
        for number in corrupt:
            packets.flags[number] |= BROKEN
        return found

    def _break_after(self, start: int, size: int, stop: int | None) -> bool | None:
        """Return whether a break before the next packet's position lies within this one, or None for none."""
        return None

    def _break_at_error(self, complaint: str, end: int, stop: int | None) -> bool | None:
        return False

    def renumber(
        self, listing: Listing, stream: av.VideoStream, syntax: Syntax, corrupt: list[int], setup: Setup
    ) -> int:
        """After a pass, keep damage from moving frames. Return how many listed packets lie past the end.

        Bytes that were written twice bring packets again, which would push all later times back.
        """
        packets = listing.packets
        flags, pts, size = packets.flags, packets.pts, packets.size
        for after in packets.having(AFTER_LOSS):
            first = max(after - 2, 1)  # A transport stream's parser lags.
            seen = {pts[number]: number for number in range(max(first - _LONGEST_REPEAT, 0), first)}
            for number in range(first, len(packets)):
                twin = seen.setdefault(pts[number], number)
                is_alike = (
                    size[twin] == size[number] or (flags[twin] | flags[number]) & BROKEN or twin >= first - 1
                )
                if twin != number and pts[number] != UNKNOWN and is_alike:
                    flags[number] = HIDDEN | BROKEN | flags[number] & AFTER_LOSS
                elif number > after:
                    break
        return 0


def whole_duration(stream: av.stream.Stream) -> float:
    """Return the seconds that the stream's container states, or 0."""
    assert isinstance(stream.container, av.container.InputContainer)
    return (stream.container.duration or 0) / av.time_base


def first_position(packets: PacketTable) -> int:
    return next(filter(UNKNOWN.__ne__, packets.position), UNKNOWN)
