"""Reads what a Matroska file says of its tracks (RFC 9559), without FFmpeg."""

import struct
from fractions import Fraction
from typing import NamedTuple

from ...ffmpeg.input import Input
from ...wire.info import AudioInfo
from ..header import MPEG4_TAGS, Doubt, Header, colour_tags, main_audio

_EBML, _SEGMENT, _CLUSTER = 0x1A45DFA3, 0x18538067, 0x1F43B675
_SEEK_HEAD, _SEEK, _SEEK_ID, _SEEK_POSITION = 0x114D9B74, 0x4DBB, 0x53AB, 0x53AC
_INFO, _TIME_SCALE, _DURATION = 0x1549A966, 0x2AD7B1, 0x4489
_TRACKS, _TRACK, _NUMBER, _UID, _TYPE, _IS_DEFAULT = 0x1654AE6B, 0xAE, 0xD7, 0x73C5, 0x83, 0x88
_CODEC, _SETTINGS, _FRAME_DURATION, _VIDEO, _AUDIO = 0x86, 0x63A2, 0x23E383, 0xE0, 0xE1
_WIDTH, _HEIGHT, _SHOWN_WIDTH, _SHOWN_HEIGHT, _SHOWN_UNIT, _COLOUR = (
    0xB0,
    0xBA,
    0x54B0,
    0x54BA,
    0x54B2,
    0x55B0,
)
_PRIMARIES_TRANSFER_MATRIX, _RANGE, _SITING = (0x55BB, 0x55BA, 0x55B1), 0x55B9, (0x55B7, 0x55B8)
_RATE, _OUTPUT_RATE, _CHANNELS, _BITS = 0xB5, 0x78B5, 0x9F, 0x6264
_TAGS, _TAG, _TARGETS, _TARGET_TRACK, _SIMPLE_TAG = 0x1254C367, 0x7373, 0x63C0, 0x63C5, 0x67C8
_TAG_NAME, _TAG_LANGUAGE, _TAG_TEXT = 0x45A3, 0x447A, 0x4487
# Compression or encryption, and a codec's delay; then crops and stereo.
_UNUSUAL_IN_TRACK, _UNUSUAL_IN_VIDEO = (0x6D80, 0x56AA), (0x54AA, 0x54BB, 0x54CC, 0x54DD, 0x53B8)
_PROJECTION, _PROJECTION_TYPE, _YAW_PITCH_ROLL = 0x7670, 0x7671, (0x7673, 0x7674, 0x7675)
_TRACK_TIME_SCALE, _ROLES = 0x23314F, (0x55AB, 0x55AC, 0x55AD, 0x55AF)

_VIDEO_TYPE, _AUDIO_TYPE, _OTHER_TYPES, _UNKNOWN_UNIT = 1, 2, (0x11, 0x21), 4
_VIDEO_CODECS = {b"V_MPEG4/ISO/AVC": "h264", b"V_MPEGH/ISO/HEVC": "hevc", b"V_VP8": "vp8", b"V_VP9": "vp9",
                 b"V_AV1": "av1", b"V_MPEG4/ISO/ASP": "mpeg4"}  # fmt: skip
_AS_IN_AN_AVI, _BITMAP_HEADER_BYTES = b"V_MS/VFW/FOURCC", 40
_AUDIO_CODECS = {b"A_OPUS": "opus", b"A_VORBIS": "vorbis", b"A_AAC": "aac", b"A_AC3": "ac3", b"A_DTS": "dts",
                 b"A_EAC3": "eac3", b"A_MPEG/L3": "mp3", b"A_MPEG/L2": "mp2", b"A_FLAC": "flac",
                 b"A_TRUEHD": "truehd", b"A_ALAC": "alac"}  # fmt: skip
_CHROMA_LOCATIONS = {(1, 2): "left", (2, 2): "center", (1, 1): "topleft", (2, 1): "top"}
_HEAD_BYTES, _LARGEST_PART_BYTES, _MOST_PARTS = 4096, 1 << 16, 32
_NANOSECONDS = 10**9

_Elements = dict[int, list[bytes]]  # The contents of the elements with each id.


class Tracks(NamedTuple):
    header: Header
    number: int  # By which the video's blocks name it.
    total: int
    frame_duration: int  # These two are in ticks, and 0 if they are not stated.
    duration: float


def read(file: Input) -> Tracks:
    parts, origin = _parts_before_clusters(file)
    (info,), (tracks,) = map(_elements, parts[_INFO]), map(_elements, parts[_TRACKS])
    entries = list(map(_elements, tracks[_TRACK]))
    types = [_number(entry, _TYPE) for entry in entries]
    if types.count(_VIDEO_TYPE) != 1 or set(types) - {_VIDEO_TYPE, _AUDIO_TYPE, *_OTHER_TYPES}:
        raise Doubt("it has not just one video track")
    if not all(_CODEC in entry for entry in entries):
        raise Doubt("a track names no codec")
    stream, scale = types.index(_VIDEO_TYPE), _number(info, _TIME_SCALE, 10**6)
    entry = entries[stream]
    codec, (video,) = _VIDEO_CODECS.get(entry[_CODEC][0].rstrip(b"\0")), map(_elements, entry[_VIDEO])
    settings, tag = entry.get(_SETTINGS, [b""])[0], b""
    if entry[_CODEC][0].rstrip(b"\0") == _AS_IN_AN_AVI and settings[16:20].upper() in MPEG4_TAGS:
        codec, tag, settings = "mpeg4", settings[16:20], settings[_BITMAP_HEADER_BYTES:]
    if codec is None:
        raise Doubt("its codec is not one for the direct way")
    is_odd = (
        any(_number(entry, name) for name in _UNUSUAL_IN_TRACK) or _real(entry, _TRACK_TIME_SCALE, 1) != 1
    )
    if is_odd or any(_number(video, name) for name in _UNUSUAL_IN_VIDEO):
        raise Doubt("its video track says more than is usual")
    width, height, step = _number(video, _WIDTH), _number(video, _HEIGHT), _number(entry, _FRAME_DURATION)
    rate = Fraction(_NANOSECONDS, step) if step else None
    header = Header(stream, codec, width, height, Fraction(scale, _NANOSECONDS), rate)
    header.extradata, header.tag = b"" if codec == "vp9" else settings, tag.decode()
    if _PROJECTION in video:
        header.orientation = _orientation(_elements(video[_PROJECTION][0]))
    if _number(video, _SHOWN_UNIT) < _UNKNOWN_UNIT:
        shown = _number(video, _SHOWN_WIDTH, width), _number(video, _SHOWN_HEIGHT, height)
        header.aspect = shown[0] * height / (shown[1] * width)
    if _COLOUR in video:
        header.colours = _colours(_elements(video[_COLOUR][0]))
    if _AUDIO_TYPE in types:
        sounds = [number for number, kind in enumerate(types) if kind == _AUDIO_TYPE]
        if sounds[1:] and any(_number(entries[number], role) for number in sounds for role in _ROLES):
            raise Doubt("its audio tracks have roles")
        marked = [number for number in sounds if _number(entries[number], _IS_DEFAULT, 1)]
        durations = _durations(parts.get(_TAGS, []) + _later_tags(file, parts, origin))
        header.audio = main_audio(_audio(entries[number], number, durations) for number in marked or sounds)
    return Tracks(header, _number(entry, _NUMBER), len(entries), step // scale, _real(info, _DURATION, 0))


def _parts_before_clusters(file: Input) -> tuple[_Elements, int]:
    """Return the segment's parts that are read here, and where its content starts."""
    head, parts, at, origin = file.read_at(0, _HEAD_BYTES), _Elements(), 0, 0
    for _ in range(_MOST_PARTS):
        name, start, end = _element(head[at : at + 12] if at + 12 <= len(head) else file.read_at(at, 12), 0)
        start, end = at + start, at + end
        if name == _CLUSTER and origin:
            return parts, origin
        if name in (_EBML, _SEEK_HEAD, _INFO, _TRACKS, _TAGS):
            parts.setdefault(name, []).append(
                head[start:end] if end <= len(head) else _content(file, start, end)
            )
        at, origin = (start, start) if name == _SEGMENT else (end, origin)
    raise Doubt("its header has too many parts")


def _later_tags(file: Input, parts: _Elements, origin: int) -> list[bytes]:
    """Some muxers write the tags last, and say where."""
    found = []
    for seek in map(_elements, _elements(parts[_SEEK_HEAD][0]).get(_SEEK, ())) if _SEEK_HEAD in parts else ():
        if _number(seek, _SEEK_ID) == _SEEK_HEAD:
            raise Doubt("it has a second list of its parts")
        if _number(seek, _SEEK_ID) == _TAGS and _TAGS not in parts:
            at = origin + _number(seek, _SEEK_POSITION)
            _, start, end = _element(file.read_at(at, 12), 0)
            found.append(_content(file, at + start, at + end))
    return found


def _content(file: Input, start: int, end: int) -> bytes:
    if end - start > _LARGEST_PART_BYTES:
        raise Doubt("its header is too large")
    return file.read_at(start, end - start)


def _colours(colour: _Elements) -> dict[str, str]:
    tags = colour_tags(*(_number(colour, name, 2) for name in _PRIMARIES_TRANSFER_MATRIX))
    if _number(colour, _RANGE) in (1, 2):
        tags["color_range"] = str(_number(colour, _RANGE))
    if location := _CHROMA_LOCATIONS.get((_number(colour, _SITING[0]), _number(colour, _SITING[1]))):
        tags["chroma_sample_location"] = location
    return tags


def _orientation(projection: _Elements) -> tuple[int, bool]:
    yaw, pitch, roll = (_real(projection, name, 0) for name in _YAW_PITCH_ROLL)
    if _number(projection, _PROJECTION_TYPE) or pitch or abs(yaw) not in (0, 180) or roll % 90:
        raise Doubt("its track is tilted or not flat")
    return int(-roll) % 360, bool(yaw)


def _audio(entry: _Elements, stream: int, durations: dict[int, float | None]) -> AudioInfo:
    codec, (audio,) = _AUDIO_CODECS.get(entry[_CODEC][0].rstrip(b"\0")), map(_elements, entry[_AUDIO])
    if entry[_CODEC][0].rstrip(b"\0") == b"A_PCM/INT/LIT" and (bits := _number(audio, _BITS)) in (16, 24, 32):
        codec = f"pcm_s{bits}le"
    rate = 48000 if codec == "opus" else int(_real(audio, _OUTPUT_RATE, 0) or _real(audio, _RATE, 8000))
    channels = _number(audio, _CHANNELS, 1)
    if codec is None or not 0 < rate < 1 << 31 or not 0 < channels < 256:
        raise Doubt("its audio's format is unusual")
    duration = durations.get(_number(entry, _UID))
    return AudioInfo(stream=stream, codec=codec, sample_rate=rate, channels=channels, duration=duration)


def _durations(parts: list[bytes]) -> dict[int, float | None]:
    """Return the seconds that the tags state for each track."""
    found = dict[int, float | None]()
    for tag in (
        _elements(tag) for part in parts for tag in _elements(part).get(_TAG, ()) if b"DURATION" in tag
    ):
        track = _number(_elements(tag[_TARGETS][0]), _TARGET_TRACK)
        for simple in (_elements(simple) for simple in tag[_SIMPLE_TAG] if b"DURATION" in simple):
            if simple[_TAG_NAME][0].startswith(b"DURATION"):
                # A tag with a language survives when FFmpeg trims the file, and is then wrong.
                if simple[_TAG_NAME] != [b"DURATION"] or simple.get(_TAG_LANGUAGE, [b"und"]) != [b"und"]:
                    raise Doubt("a track's stated duration may be out of date")
                hours, minutes, seconds = simple[_TAG_TEXT][0].rstrip(b"\0").split(b":")
                total = int(hours) * 3600 + int(minutes) * 60 + float(seconds)
                found[track] = total if 0 < total < _NANOSECONDS else None
    return found


def _elements(data: bytes) -> _Elements:
    at, found = 0, _Elements()
    while at < len(data):
        name, start, at = _element(data, at)
        found.setdefault(name, []).append(data[start:at])
    if at > len(data):
        raise Doubt("an element of its header is cut short")
    return found


def _element(data: bytes, at: int) -> tuple[int, int, int]:
    """Return the id of the element at `at`, and where its content starts and ends."""
    size_at = at + 9 - data[at].bit_length()
    width = 9 - data[size_at].bit_length()
    start = size_at + width
    return (
        int.from_bytes(data[at:size_at]),
        start,
        start + (int.from_bytes(data[size_at:start]) ^ 1 << 7 * width),
    )


def _number(elements: _Elements, name: int, default: int = 0) -> int:
    return int.from_bytes(elements[name][0]) if name in elements else default


def _real(elements: _Elements, name: int, default: float) -> float:
    data = elements[name][0] if name in elements else b""
    return struct.unpack(">f" if len(data) == 4 else ">d", data)[0] if data else default
