"""The worker's own parsers: of packets, which must never raise, and of an MP4's boxes."""

import itertools
import os
import struct
from array import array

import av

from isolated_decode_worker import bitstream
from isolated_decode_worker.demux import boxes
from isolated_decode_worker.ffmpeg.input import Input
from isolated_decode_worker.wire import memory_file
from isolated_decode_worker.wire.messages import Window

from ..corpus import FILES, MORE, VALID

_CODECS = sorted(bitstream._SYNTAXES)
_SEPARATOR = b"<packet>"
_TRACK = struct.Struct("=BH")  # Its id, and its number of samples.


def run_bitstream(data):
    extradata, *packets = data[1:].split(_SEPARATOR)
    syntax = bitstream._SYNTAXES[_CODECS[int.from_bytes(data[:1]) % len(_CODECS)]](extradata)
    for packet in packets:
        for flags in (syntax.classify(packet, True), syntax.judge(packet)):
            array("H", [flags])  # As the packet table holds them.


def bitstream_seeds():
    for _, stream, container in _streams():
        if (codec := stream.codec_context.codec.canonical_name) in _CODECS:
            packets = [bytes(packet)[:1200] for packet in itertools.islice(container.demux(stream), 3)]
            parts = [stream.codec_context.extradata or b"", *packets]
            yield bytes([_CODECS.index(codec)]) + _SEPARATOR.join(parts)


def run_boxes(data):
    track, count = _TRACK.unpack(data[: _TRACK.size].ljust(_TRACK.size, b"\1"))
    descriptor = memory_file.create("fuzz")
    try:
        size = os.write(descriptor, data[_TRACK.size :])
        timing = boxes.sample_timing(Input(Window("", 0, size), descriptor, lambda: None), track, count + 1)
    finally:
        os.close(descriptor)
    assert timing is None or list(map(len, timing)) == [count + 1] * 2


def boxes_seeds():
    for path, stream, _ in _streams():
        data = path.read_bytes()
        if (at := data.find(b"moov") - 4) > 0 and stream.frames:
            yield (
                _TRACK.pack(stream.id, stream.frames - 1) + data[at : at + int.from_bytes(data[at : at + 4])]
            )


def _streams():
    for path in [*(FILES / name for name in VALID), *sorted(MORE.iterdir())]:
        with av.open(str(path), metadata_errors="replace") as container:
            for stream in container.streams.video[:1]:
                yield path, stream, container
