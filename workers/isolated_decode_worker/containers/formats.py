"""Which class stands for each of FFmpeg's formats, and the classes that need no module of their own."""

import functools
import re
import struct

from ..ffmpeg.input import Input
from ..packets import PacketTable
from .audio_formats import Adts, Aiff, Au, BareAudio, Mp3, Wav, Wave64
from .avi import Avi
from .base import AudioPlace, AudioSeek, Container
from .flac import Flac
from .matroska import Matroska
from .mp4 import Mp4
from .mpegts import TransportStream
from .time_search import Landmarks, head_at

MP4, MATROSKA, TRANSPORT_STREAM = "mov,mp4,m4a,3gp,3g2,mj2", "matroska,webm", "mpegts"
AVI, FLV = "avi", "flv"
_FLV_HEADER_BYTES, _TAG_HEADER_BYTES = 13, 11
_OGG_PAGE, _FIRST_PAGE, _LAST_PAGE = struct.Struct("<5xBq4s"), 2, 4


class Flv(Container):
    stores_display_order = states_duration = has_unit_per_packet = True
    stores_audio_times = audio_begins_cleanly = flags_cut_packets = True

    def stated_size(self) -> int | None:
        return _size_field(self.file, rb"(?s)\0\x08filesize\0(.{8})", ">d")

    def unit_size(self, at: int) -> int | None:
        head = self.file.read_at(at, _TAG_HEADER_BYTES)
        if head.startswith(b"FLV"):  # Recordings are often joined whole.
            return _FLV_HEADER_BYTES
        length = _TAG_HEADER_BYTES + int.from_bytes(head[1:4])
        if at + length > self.file.size:
            return None
        is_whole = length.to_bytes(4).startswith(self.file.read_at(at + length, 4))
        if not is_whole and head[0] & 0x1F in (8, 9, 18) and head[8:] == bytes(3):
            # A tag should end in its own length, but some writers get that wrong from the first tag on.
            first = _TAG_HEADER_BYTES + int.from_bytes(self.file.read_at(_FLV_HEADER_BYTES + 1, 3))
            is_whole = self.file.read_at(_FLV_HEADER_BYTES + first, 4) != first.to_bytes(4)
        return min(length + 4, self.file.size - at) if is_whole else None

    def _break_after(self, start: int, size: int, stop: int | None) -> bool | None:
        goal = self.file.size if stop is None else stop
        reached = self.follow(start, goal)
        if reached == goal or (stop is None and reached > start and goal - reached <= 4):
            return None
        return not start < self.follow(start, start + 1) <= goal

    def ends_whole(self, last_position: int | None) -> bool:
        # FFmpeg stops at the stated size, even if another recording follows.
        stated = self.stated_size() or 0
        is_joined = (last_position or 0) < stated and self.file.read_at(stated, 3) == b"FLV"
        return not is_joined and super().ends_whole(last_position)


class Asf(Container):
    states_duration = True
    stores_audio_times = True

    def stated_size(self) -> int | None:
        return _size_field(self.file, rb"(?s)\xa1\xdc\xab\x8c\x47\xa9\xcf\x11.{32}(.{8})", "<q")


class Ogg(Container):
    times_each_stream = has_unit_per_packet = True
    stores_audio_times = audio_begins_cleanly = True

    def unit_size(self, at: int) -> int | None:
        head = self.file.read_at(at, 27 + 255)
        return (
            27 + head[26] + sum(head[27 : 27 + head[26]]) if len(head) > 26 and head[:4] == b"OggS" else None
        )

    def is_chained(self, packets: PacketTable | None) -> bool:
        """The first pages of all streams come together, before any other. RFC 3533, section 4."""
        at, has_begun = 0, False
        while size := self.unit_size(at):
            self.file.tick()
            is_first = self.file.read_at(at + 5, 1)[0] & _FIRST_PAGE
            if is_first and has_begun:
                return True
            at, has_begun = at + size, not is_first
        return False

    def can_seek_audio(self, codec: str) -> bool:
        return True

    def seek_audio(self, seek: AudioSeek) -> AudioPlace | None:
        pts_of = functools.partial(_end_of_ogg_page, head_at(self.file, seek.position))
        marks = Landmarks(self.file, seek.position, b"OggS\0", pts_of)
        position = marks.start_for(seek.wanted, float(seek.stream.time_base or 1), seek.is_whole_frames)
        return None if position is None else AudioPlace(position, may_split_frame=True)


class ProgramStream(Container):
    seeks_by_byte = times_each_stream = has_unit_per_packet = True
    stores_audio_times = True

    def unit_size(self, at: int) -> int | None:
        head = self.file.read_at(at, 24)
        zeros = head.find(b"\0\0\1")  # A video CD has 20 between its sectors.
        if zeros or len(head) < 14:
            return zeros if zeros > 0 and not any(head[:zeros]) else None
        if head[3] == 0xBA:
            return 14 + head[13] % 8 if head[4] >> 6 == 1 else 12
        return 4 if head[3] == 0xB9 else 6 + int.from_bytes(head[4:6])


class Mxf(Container):
    states_duration = times_each_stream = True
    stores_audio_times = True


class Nut(Container):
    stores_display_order = True
    stores_audio_times = True


class TimedFormat(Container):
    stores_audio_times = True


class ElementaryStream(Container):
    seeks_by_byte = True


class Webp(Container):
    def missing_feature(self) -> str | None:
        return "animated WebP" if b"ANIM" in self.file.read_at(0, 1 << 16) else None


CLASSES: dict[str, type[Container]] = {
    MP4: Mp4,
    MATROSKA: Matroska,
    AVI: Avi,
    TRANSPORT_STREAM: TransportStream,
    FLV: Flv,
    "asf": Asf,
    "mpeg": ProgramStream,
    "mxf": Mxf,
    "nut": Nut,
    "ogg": Ogg,
    "wav": Wav,
    "w64": Wave64,
    "aiff": Aiff,
    "au": Au,
    "flac": Flac,
    "mp3": Mp3,
    "aac": Adts,
    **dict.fromkeys(("ac3", "eac3", "dts", "wv"), BareAudio),
    **dict.fromkeys(("rm", "wtv"), TimedFormat),
    "webp_pipe": Webp,
    **dict.fromkeys(("h264", "hevc", "m4v", "mpegvideo"), ElementaryStream),
}
_SIGNATURES = {name: kind.signature for name, kind in CLASSES.items() if kind.signature}


def container_of(name: str, file: Input) -> Container:
    """`name` is FFmpeg's name for the file's format."""
    return CLASSES.get(name, Container)(name, file)


def recognised(head: bytes) -> str | None:
    """Return the format of which a file's first twelve bytes leave no doubt."""
    return next((name for name, signature in _SIGNATURES.items() if signature.match(head)), None)


def _size_field(file: Input, pattern: bytes, layout: str) -> int | None:
    field = re.search(pattern, file.read_at(0, 4096))
    (stated,) = struct.unpack(layout, field[1]) if field else (0,)
    return int(min(stated, 1 << 63)) if stated > 0 else None


def _end_of_ogg_page(model: bytes, head: bytes) -> int | None:
    """RFC 3533, section 6. A page on which no packet ends states no time, and the last may be trimmed."""
    flags, granule, serial = _OGG_PAGE.unpack_from(head)
    is_ours = serial == _OGG_PAGE.unpack_from(model)[2]
    return granule if is_ours and granule >= 0 and not flags & _LAST_PAGE else None
