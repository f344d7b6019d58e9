"""The parsers with which audio seeks, and the walks over a container's framing. None of them may raise."""

import os
from array import array
from fractions import Fraction
from types import SimpleNamespace

from isolated_decode_worker.containers import counting
from isolated_decode_worker.containers.base import AudioSeek
from isolated_decode_worker.containers.formats import container_of
from isolated_decode_worker.ffmpeg.input import Input
from isolated_decode_worker.wire import memory_file
from isolated_decode_worker.wire.messages import Window

from ..corpus import MORE
from ..support.audio import FORMATS, encoded

_SEARCHED = ("flac", "ogg", "mpegts", "mp3", "aac", "wav", "aiff", "au", "w64")
_FRAMED = ("avi", "flv", "mpeg", "asf", "matroska,webm")
_STREAM = SimpleNamespace(
    time_base=Fraction(1, 8000),
    start_time=0,
    duration=0,
    frames=1,
    codec_context=SimpleNamespace(sample_rate=8000),
)


def run(data):
    """The first byte says how far in to look. A second copy of the rest makes a file of some length."""
    descriptor, wanted = memory_file.create("fuzz"), int.from_bytes(data[:1])
    try:
        file = Input(Window("", 0, os.write(descriptor, data[1:] * 2)), descriptor, lambda: None)
        for name in _SEARCHED:
            seek = AudioSeek(_STREAM, wanted << 12, 0, 1024, 0, 4, 1024, lambda ticks: True, array("q"))
            if place := container_of(name, file).seek_audio(seek):
                assert 0 <= place.position <= file.size
        for length in counting.MPEG_HEADER_BYTES, counting.ADTS_HEADER_BYTES:
            number, position = counting.last_before(file, length, array("q", [0]), wanted)
            assert 0 <= number <= min(wanted, position) <= position <= file.size
        if found := counting.at_constant_rate(file, 0, 1024 + wanted, 1024):
            assert 0 <= found[1] < file.size
        if run := container_of("flac", file).run_around(wanted << 4, wanted << 5):
            assert run.first_sample <= wanted << 4
        for name in *_SEARCHED, *_FRAMED:
            container = container_of(name, file)
            container.ends_whole(wanted)
            container.stated_size()
            container.is_audio_shifted(_STREAM, min(wanted << 2, file.size), lambda: iter(()))
            assert container.size_without_tags() <= file.size
    finally:
        os.close(descriptor)


def seeds():
    """Each stream from its first frame on, and some containers from their start."""
    starts = {"flac": b"\xff\xf8", "mp3": b"\xff", "adts": b"\xff", "ogg": b"OggS", "mpegts": b"\x47\x41\0"}
    for name, (muxer, *_) in FORMATS.items():
        data = encoded(name, 2)
        yield b"\x20" + data[data.find(starts.get(muxer, b"")) :][:4000]
    yield b"\x20" + encoded("flac", 2)
    for name in ("divx3.avi", "sorenson.flv", "mpeg1.mpg", "windows_media.wmv", "av1.webm"):
        yield b"\0" + (MORE / name).read_bytes()[:4000]
