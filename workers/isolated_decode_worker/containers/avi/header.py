"""Reads an AVI's header and its index, without FFmpeg."""

import itertools
import re
import struct
import sys
from array import array
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from ...ffmpeg.input import Input
from ...wire.info import AudioInfo
from ..header import MPEG4_TAGS, Doubt, Header, main_audio
from ..riff import CHUNK_HEADER_BYTES

_VIDEO_CODECS = dict.fromkeys(MPEG4_TAGS, "mpeg4")
_VIDEO_CODECS |= dict.fromkeys((b"H264", b"X264", b"AVC1"), "h264")
_AUDIO_CODECS = {6: "pcm_alaw", 7: "pcm_mulaw", 0x50: "mp2", 0x55: "mp3", 0x2000: "ac3"}
_PCM, _PCM_CODECS = 1, {8: "pcm_u8", 16: "pcm_s16le", 24: "pcm_s24le"}
_CHUNK, _STREAM, _BITMAP = map(struct.Struct, ("<4sI4s", "<4s16x4I", "<Iii4x4s20x"))
_LARGEST_HEADER_BYTES, _MOST_PARTS, _ENTRY_BYTES, _MOST_ENTRIES_PER_FRAME = 1 << 18, 32, 16, 16
_LONGEST_SETTINGS = 2048
_SETTINGS = {
    "mpeg4": re.compile(rb"(?s)\A.+?(?=\0\0\x01[\xb3\xb6])"),
    "h264": re.compile(rb"(?s)\0\0\x01[\x27\x47\x67].+?(?=\0\0\x01[^\x27\x47\x67\x28\x48\x68])"),
}

_Chunks = dict[bytes, list[bytes]]  # The contents of the chunks of each name, and of the lists of each kind.


class Entries(NamedTuple):
    """The video's chunks that hold data, as the index lists them."""

    position: Sequence[int]  # Of each chunk's header.
    size: Sequence[int]
    time: Sequence[int]  # An empty chunk takes its time too.
    stated_count: int
    data_start: int  # Where the first chunk of any stream lies.


def read(file: Input, most: int) -> tuple[Header, Entries]:
    parts, at = dict[bytes, tuple[int, int]](), 12
    end = 8 + _CHUNK.unpack(file.read_at(0, 12))[1]
    while at < end and len(parts) < _MOST_PARTS:
        name, size, kind = _CHUNK.unpack(file.read_at(at, 12).ljust(12))
        parts[kind if name == b"LIST" else name if name == b"idx1" else b"%d" % at] = at + 8, size
        at += 8 + size + size % 2
    (start, size), (data_at, _), (index_at, index_bytes) = parts[b"hdrl"], parts[b"movi"], parts[b"idx1"]
    if end > file.size or size > _LARGEST_HEADER_BYTES:
        raise Doubt("it is shorter than it states")
    streams = list(map(_chunks, _chunks(file.read_at(start + 4, size - 4))[b"strl"]))
    kinds = [stream[b"strh"][0][:4] for stream in streams]
    if kinds.count(b"vids") != 1 or set(kinds) - {b"vids", b"auds"}:
        raise Doubt("it has not just one video stream")
    number = kinds.index(b"vids")
    header, count = _video(streams[number], number)
    if b"auds" in kinds:
        header.audio = main_audio(_audio(stream, n) for n, stream in enumerate(streams) if n != number)
    if count > most or index_bytes > _ENTRY_BYTES * _MOST_ENTRIES_PER_FRAME * (count + 64):
        raise Doubt("its index is too long")
    entries = _entries(file.read_at(index_at, index_bytes), number, count, data_at)
    if not header.extradata:  # Like FFmpeg, take the settings from the start of the first packet.
        first = file.read_at(
            entries.position[0] + CHUNK_HEADER_BYTES, min(entries.size[0], _LONGEST_SETTINGS)
        )
        if not (settings := _SETTINGS[header.codec].search(first)):
            raise Doubt("its first packet brings no settings")
        header.extradata = settings[0]
    return header, entries


def _chunks(data: bytes) -> _Chunks:
    at, found = 0, _Chunks()
    while at + 8 <= len(data):
        name, size, start = data[at : at + 4], int.from_bytes(data[at + 4 : at + 8], "little"), at + 8
        if name == b"LIST":
            name, start = data[start : start + 4], start + 4
        found.setdefault(name, []).append(data[start : at + 8 + size])
        at += 8 + size + size % 2
    return found


def _video(stream: _Chunks, number: int) -> tuple[Header, int]:
    (_, scale, rate, start, count), (bitmap,) = _STREAM.unpack_from(stream[b"strh"][0]), stream[b"strf"]
    _, width, height, tag = _BITMAP.unpack_from(bitmap)
    if (codec := _VIDEO_CODECS.get(tag.upper())) is None:
        raise Doubt("its codec is not one for the direct way")
    if (
        start
        or not 0 < scale < 1 << 31
        or not 0 < rate < 1 << 31
        or min(width, height) <= 0
        or b"strd" in stream
    ):
        raise Doubt("its video stream's header is unusual")
    header = Header(number, codec, width, height, Fraction(scale, rate), Fraction(rate, scale))
    header.extradata, header.tag = bitmap[_BITMAP.size :], tag.decode()
    for properties in stream.get(b"vprp", ()):
        down, across, shown_width, shown_height = struct.unpack_from("<20xHHII", properties)
        if down and across and shown_width and shown_height:
            header.aspect = across * shown_height / (down * shown_width)
    return header, count


def _audio(stream: _Chunks, number: int) -> AudioInfo:
    _, scale, per_second, _, length = _STREAM.unpack_from(stream[b"strh"][0])
    tag, channels, rate, bits = struct.unpack_from("<HHI6xH", stream[b"strf"][0])
    codec = _PCM_CODECS.get(bits) if tag == _PCM else _AUDIO_CODECS.get(tag)
    if not (codec and channels and 0 < rate < 1 << 31 and scale and per_second):
        raise Doubt("its audio's format is unusual")
    duration = length * scale / per_second or None
    return AudioInfo(stream=number, codec=codec, sample_rate=rate, channels=channels, duration=duration)


def _entries(index: bytes, number: int, stated_count: int, data_at: int) -> Entries:
    words = array("I", index)
    if sys.byteorder == "big":
        words.byteswap()
    names = {int.from_bytes(b"%02d%b" % (number, kind), "little") for kind in (b"dc", b"db")}
    is_ours = list(map(names.__contains__, words[::4]))
    offsets, sizes = (list(itertools.compress(words[column::4], is_ours)) for column in (2, 3))
    origin = data_at if words[2] < data_at else 0  # Most writers count from the list of the data.
    position = list(map(origin.__add__, itertools.compress(offsets, sizes)))
    times = list(itertools.compress(itertools.count(), sizes))
    return Entries(position, list(filter(None, sizes)), times, stated_count, data_at + 4)
