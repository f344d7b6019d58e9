"""The parsers with which audio seeks, and the walks over a container's framing. None of them may raise."""

import os
from array import array

from isolated_decode_worker.audio import counting, losses, time_search
from isolated_decode_worker.containers.formats import container_of
from isolated_decode_worker.ffmpeg.input import Input
from isolated_decode_worker.wire import memory_file
from isolated_decode_worker.wire.messages import Window

from ..corpus import MORE
from ..support.audio import FORMATS, encoded

_FRAMED = ("avi", "wav", "flv", "ogg", "mpeg", "mpegts", "asf", "matroska,webm")


def run(data):
    """The first byte says how far in to look. A second copy of the rest makes a file of some length."""
    descriptor, wanted = memory_file.create("fuzz"), int.from_bytes(data[:1])
    try:
        file = Input(Window("", 0, os.write(descriptor, data[1:] * 2)), descriptor, lambda: None)
        for name in time_search.FORMATS:
            marks = time_search.Landmarks(name, file, time_search.Landmark(0, 0), 1024)
            if found := marks.last_before(wanted << 12, lambda ticks: True):
                assert 0 <= found[0].position < file.size
        for name in counting.FORMATS:
            number, position = counting.last_before(name, file, array("q", [0]), wanted)
            assert 0 <= number <= min(wanted, position) <= position <= file.size
        if found := counting.at_constant_rate(file, 0, 1024 + wanted, 1024):
            assert 0 <= found[1] < file.size
        losses.stated_mp3_frames(file, file.size)
        assert counting.count_frames(file, 0)[1] <= file.size
        assert losses.size_without_tags(file) <= file.size
        for name in _FRAMED:
            losses.ends_whole(name, file, wanted)
            container_of(name, file).stated_size()
    finally:
        os.close(descriptor)


def seeds():
    """Each stream from its first frame on, and some containers from their start."""
    starts = {"flac": b"\xff\xf8", "mp3": b"\xff", "adts": b"\xff", "ogg": b"OggS", "mpegts": b"\x47\x41\0"}
    for name, (muxer, *_) in FORMATS.items():
        data = encoded(name, 2)
        yield b"\x20" + data[data.find(starts.get(muxer, b"")) :][:4000]
    for name in ("divx3.avi", "sorenson.flv", "mpeg1.mpg", "windows_media.wmv", "av1.webm"):
        yield b"\0" + (MORE / name).read_bytes()[:4000]
