"""Reads what an MP4's movie box says of its tracks (ISO/IEC 14496-12, -14 and -15), without FFmpeg."""

import struct
from fractions import Fraction
from typing import NamedTuple

from ...bitstream.syntax import Bits
from ...wire.info import AudioInfo
from ..header import Doubt, Header, colour_tags, orientation_of
from .boxes import Children, children, only

# For each sample entry: the codec, and the box with its settings.
_VIDEO = {b"avc1": ("h264", b"avcC"), b"avc3": ("h264", b"avcC"), b"hvc1": ("hevc", b"hvcC"),
          b"hev1": ("hevc", b"hvcC"), b"av01": ("av1", b"av1C"), b"vp09": ("vp9", b"vpcC"),
          b"mp4v": ("mpeg4", b"esds")}  # fmt: skip
# The other boxes of a sample entry that are read here, or change neither pixels nor `VideoInfo`.
_UNDERSTOOD = {b"colr", b"pasp", b"clap", b"btrt", b"fiel", b"chrm", b"gama", b"mdcv", b"clli", b"amve",
               b"ccst", b"dvcC", b"dvvC", b"SmDm", b"CoLL", b"uuid", b"free", b"\0\0\0\0"}  # fmt: skip
_VIDEO_FIELDS_BYTES, _AUDIO_FIELDS_BYTES = 78, (28, 44)
_MPEG4_VISUAL, _AAC, _MP3 = 0x20, 0x40, (0x69, 0x6B)
_PCM = {b"sowt": "pcm_s16le", b"twos": "pcm_s16be", b"ulaw": "pcm_mulaw", b"alaw": "pcm_alaw"}
_AAC_RATES = (96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000, 7350)
_AC3_CHANNELS = (2, 1, 2, 3, 3, 4, 4, 5)
_LONGEST_NAMELESS_REFERENCE = 64
_ONE = 1 << 16
_UPRIGHT = struct.pack(">9i", _ONE, 0, 0, 0, _ONE, 0, 0, 0, 1 << 30)


class Edit(NamedTuple):
    """The one stretch of a track that is shown, after a pause. All three are in the track's ticks."""

    pause: int
    start: int
    duration: int


class Track:
    """The boxes of one track."""

    def __init__(self, box: memoryview, number: int, movie_scale: int) -> None:
        self.number, self.boxes = number, children(box)
        self.header, media = only(self.boxes, b"tkhd"), children(only(self.boxes, b"mdia"))
        self.id = int.from_bytes(self.header[20:24] if self.header[0] else self.header[12:16])
        self.kind = bytes(only(media, b"hdlr")[8:12])
        if self.kind in (b"vide", b"soun"):
            self.scale, self.duration = _clock(only(media, b"mdhd"))
            parts = children(only(media, b"minf"))
            if len(only(parts, b"dinf")) > _LONGEST_NAMELESS_REFERENCE:
                raise Doubt("its samples may lie in another file")
            self.table = children(only(parts, b"stbl"))
            entries = only(self.table, b"stsd")
            count, size, self.entry_name = struct.unpack_from(">II4s", entries, 4)
            self.entry = entries[16 : 8 + size]
            if count != 1:
                raise Doubt("a track has several settings")
            self.edit = self._edit(movie_scale) if b"edts" in self.boxes else None

    def _edit(self, movie_scale: int) -> Edit:
        edits = only(children(only(self.boxes, b"edts")), b"elst")
        *pauses, (length, start, _) = entries = list(
            struct.iter_unpack(">QqI" if edits[0] else ">IiI", edits[8:])
        )
        if start < 0 or [pause[1] for pause in pauses] not in ([], [-1]) or len(entries) != edits[7]:
            raise Doubt("its edit list has several parts")
        lengths = pauses[0][0] if pauses else 0, length
        pause, duration = ((each * self.scale + movie_scale // 2) // movie_scale for each in lengths)
        return Edit(pause, start, duration)


def tracks_of(movie: Children) -> list[Track]:
    scale, _ = _clock(only(movie, b"mvhd"))
    return [Track(box, number, scale) for number, box in enumerate(movie[b"trak"])]


def main_tracks(movie: Children) -> tuple[Track, list[Track]]:
    """Return the one video track, and the audio tracks that may be the main one."""
    tracks, header = tracks_of(movie), only(movie, b"mvhd")
    videos = [track for track in tracks if track.kind == b"vide"]
    if len(videos) != 1 or len({track.id for track in tracks}) != len(tracks):
        raise Doubt("it has not just one video track")
    # FFmpeg makes a stream of cover art where it finds it, which would renumber the later tracks.
    names = list(movie)
    early = [box for name in names[: names.index(b"trak")] for box in movie[name] if name != b"mvhd"]
    if header[-64:-28] != _UPRIGHT or any(b"covr" in bytes(box) for box in early):
        raise Doubt("its movie header is unusual")
    sounds = [track for track in tracks if track.kind == b"soun"]
    if sounds[1:] and any(b"kind" in bytes(box) for track in sounds for box in track.boxes.get(b"udta", ())):
        raise Doubt("its audio tracks have roles")
    return videos[0], [track for track in sounds if track.header[3] & 1] or sounds


def header_of(video: Track) -> Header:
    if video.entry_name not in _VIDEO:
        raise Doubt("its codec is not one for the direct way")
    (codec, settings_name), boxes = _VIDEO[video.entry_name], children(video.entry[_VIDEO_FIELDS_BYTES:])
    width, height = struct.unpack_from(">HH", video.entry, 24)
    if boxes.keys() - _UNDERSTOOD != {settings_name} or _is_cropped(boxes, width, height):
        raise Doubt("its sample entry says more than is usual")
    header = Header(video.number, codec, width, height, Fraction(1, video.scale), None)
    settings = bytes(only(boxes, settings_name))
    if codec == "mpeg4":
        kind, header.extradata = _elementary_stream(settings)
        header.tag = "mp4v"
        if kind != _MPEG4_VISUAL:
            raise Doubt("its codec is not one for the direct way")
    elif codec == "vp9":
        header.colours = colour_tags(*settings[7:10]) | {"color_range": str(1 + (settings[6] & 1))}
        if settings[0] != 1 or next(iter(boxes)) != b"vpcC":
            raise Doubt("its sample entry says more than is usual")
    else:
        header.extradata = settings
    for colours in boxes.get(b"colr", ()):
        if (kind_of_tags := bytes(colours[:4])) in (b"nclx", b"nclc"):
            header.colours |= colour_tags(*struct.unpack_from(">3H", colours, 4))
        if kind_of_tags == b"nclx":
            header.colours["color_range"] = str(1 + (colours[10] >> 7))
    _read_shape(header, video.header, boxes)
    return header


def _clock(header: memoryview) -> tuple[int, int]:
    """Return the ticks in a second and the duration, from the header of a movie or of a track's media."""
    scale, duration = struct.unpack_from(">20xiQ" if header[0] == 1 else ">12xiI", header)
    if scale <= 0 or header[0] > 1:
        raise Doubt("a header has no time scale")
    return scale, duration


def _is_cropped(boxes: Children, width: int, height: int) -> bool:
    if b"clap" not in boxes:
        return False
    wide, per_wide, high, per_high, left, _, top, _ = struct.unpack_from(">8I", only(boxes, b"clap"))
    return (wide, high, left, top) != (width * per_wide, height * per_high, 0, 0)


def _read_shape(header: Header, track_header: memoryview, boxes: Children) -> None:
    """Set the pixels' aspect and the orientation."""
    a, b, _, c, d, _, _, _, _, width, height = struct.unpack_from(
        ">9i2I", track_header, 52 if track_header[0] else 40
    )
    if (abs(a), abs(b), abs(c), abs(d)) not in ((_ONE, 0, 0, _ONE), (0, _ONE, _ONE, 0)):
        raise Doubt("its track is scaled or tilted")
    header.orientation = orientation_of(a, b, c, d)
    across, down = struct.unpack_from(">ii", only(boxes, b"pasp")) if b"pasp" in boxes else (0, 0)
    width, height = width >> 16, height >> 16
    if across > 0 < down:
        header.aspect = across / down
    elif across or down or (width and height and (width, height) != (header.width, header.height)):
        raise Doubt("its track is shown at another size")


def audio_of(track: Track, ticks: int) -> AudioInfo:
    """`ticks` is how long its samples last."""
    name, entry = track.entry_name, track.entry
    version, channels, bits, rate = struct.unpack_from(">8xH6xHH4xH", entry)
    if version > 1:
        raise Doubt("its audio's sample entry is unusual")
    boxes = children(entry[_AUDIO_FIELDS_BYTES[version] :])
    if b"wave" in boxes:  # QuickTime wraps the settings.
        boxes = children(only(boxes, b"wave"))
    kind, settings = _elementary_stream(bytes(only(boxes, b"esds"))) if name == b"mp4a" else (None, b"")
    if kind == _AAC:
        codec, (rate, channels) = "aac", _aac_format(Bits(settings[:8].ljust(8, b"\0")))
    elif kind in _MP3 or name == b".mp3":
        codec = "mp3"
    elif name == b"Opus":
        codec, rate, channels = "opus", 48000, only(boxes, b"dOps")[1]
    elif name == b"ac-3":
        modes = only(boxes, b"dac3")[1]
        codec, channels = "ac3", _AC3_CHANNELS[modes >> 3 & 7] + (modes >> 2 & 1)
    elif name == b"fLaC":
        facts = int.from_bytes(only(boxes, b"dfLa")[18:21])
        codec, rate, channels = "flac", facts >> 4, (facts >> 1 & 7) + 1
    elif name in _PCM and (bits, version) == (16, 0):
        codec = _PCM[name]
    else:
        raise Doubt("its audio's codec is unusual")
    if not rate or not channels:
        raise Doubt("its audio's format is not stated")
    if ticks <= 0:
        raise Doubt("its audio's duration is not stated")
    seconds = ticks / track.scale
    return AudioInfo(stream=track.number, codec=codec, sample_rate=rate, channels=channels, duration=seconds)


def _elementary_stream(box: bytes) -> tuple[int, bytes]:
    """Return an `esds` box's object type and the decoder's settings."""
    at, _ = _descriptor(box, 4, 3)
    if box[at + 2] >> 5:
        raise Doubt("a stream depends on another")
    at, end = _descriptor(box, at + 3, 4)
    return box[at], box[slice(*_descriptor(box, at + 13, 5))] if end > at + 13 else b""


def _descriptor(data: bytes, at: int, tag: int) -> tuple[int, int]:
    """Return where the content of the descriptor at `at` starts and ends."""
    length = 0
    for place in range(at + 1, at + 5):
        length = length << 7 | data[place] & 127
        if data[place] < 128:
            break
    if data[at] != tag or place + length >= len(data):
        raise Doubt("a stream's descriptors are unusual")
    return place + 1, place + 1 + length


def _aac_format(bits: Bits) -> tuple[int, int]:
    """Return the rate and the channels from an AudioSpecificConfig. Band replication raises the rate."""
    kind, rate, layout = bits.take(5), _AAC_RATES[bits.take(4)], bits.take(4)
    if kind not in (2, 5, 29) or not 0 < layout < 8:
        raise Doubt("its kind of AAC is unusual")
    if kind != 2 or (bits.take(14) == 0x2B7 and bits.take(6) == 0b001011):
        rate = _AAC_RATES[bits.take(4)]
    return rate, layout + (layout == 7)
