"""The worker's own parsers: of packets, of the containers' tables, and of a saved index."""

import contextlib
import io
import itertools
import os
import re
from array import array

import av
import numpy as np

from isolated_decode_worker import bitstream
from isolated_decode_worker.bitstream import vops
from isolated_decode_worker.bitstream.syntax import DisplayOrder
from isolated_decode_worker.containers.header import UNUSUAL
from isolated_decode_worker.containers.matroska import blocks
from isolated_decode_worker.containers.mp4 import boxes, samples
from isolated_decode_worker.containers.mp4 import header as mp4_header
from isolated_decode_worker.decode.damage import Damage
from isolated_decode_worker.decode.plan import plan
from isolated_decode_worker.decode.stream import open_stream
from isolated_decode_worker.ffmpeg.input import Input
from isolated_decode_worker.index import saved
from isolated_decode_worker.refusal import Refusal
from isolated_decode_worker.wire import memory_file
from isolated_decode_worker.wire.messages import Setup, Window

from ..corpus import FILES, MORE, VALID

_CODECS = sorted(bitstream.SYNTAXES)
_SEPARATOR = b"<packet>"
_MOST_PACKETS = 5000
_SETUP = Setup(1, None, 1 << 20, _MOST_PACKETS, False)


def run_bitstream(data):
    extradata, *packets = data[1:].split(_SEPARATOR)
    syntax = bitstream.SYNTAXES[_CODECS[int.from_bytes(data[:1]) % len(_CODECS)]](extradata)
    order = DisplayOrder()
    for packet in packets:
        for flags in (
            syntax.classify(packet, True),
            syntax.judge(packet),
            syntax.glance(packet[syntax.sign]) or 0,
        ):
            array("H", [flags])  # As the packet table holds them.
        assert len(syntax.start_of_picture(packet) or b"") <= len(packet)
        if count := syntax.order_count(packet):
            order.rank(count)


def bitstream_seeds():
    for _, stream, container in _streams():
        if (codec := stream.codec_context.codec.canonical_name) in _CODECS:
            packets = [bytes(packet)[:1200] for packet in itertools.islice(container.demux(stream), 3)]
            parts = [stream.codec_context.extradata or b"", *packets]
            yield bytes([_CODECS.index(codec)]) + _SEPARATOR.join(parts)


@contextlib.contextmanager
def _file(data):
    descriptor = memory_file.create("fuzz")
    try:
        yield Input(Window("", 0, os.write(descriptor, data)), descriptor, lambda: None)
    finally:
        os.close(descriptor)


def run_boxes(data):
    track = None
    with _file(data) as file, contextlib.suppress(*UNUSUAL):
        movie = boxes.children(boxes.movie(file))
        track = samples.read(file, movie, mp4_header.main_tracks(movie)[0], _MOST_PACKETS)
    if track:
        assert (
            len(track.position) == len(track.size) == len(track.duration) == len(track.delay) <= _MOST_PACKETS
        )
        assert set(track.keyframes) <= set(range(len(track.size)))


def boxes_seeds():
    for path, _, container in _streams():
        if "mp4" in container.format.name:
            with _file(data := path.read_bytes()) as file:
                spans = [span for span in boxes._outermost(file) if span[0] in (b"moov", b"moof")]
            yield b"".join(data[start - 8 : end] for _, start, end in spans)


def run_blocks(data):
    with _file(data) as file:
        found = blocks.read(file, 0x81, 2, _MOST_PACKETS, with_tails=True)
    for position, size, _, head, tail in zip(*found[:5], strict=True) if found else ():
        assert 0 < size <= len(data) - position
        assert data[position + size - 1] == tail
        assert data[position : position + size].startswith(head[:size])
    assert not found or set(found.durations) <= set(range(len(found.size)))


def blocks_seeds():
    for _, stream, _ in _streams():
        if stream.codec_context.name in ("vp8", "mpeg2video"):
            short = io.BytesIO()
            with av.open(short, "w", format="matroska") as output:
                copy = output.add_stream_from_template(stream, opaque=True)
                for number in range(8):
                    packet = av.Packet(bytes(range(1, 20)))
                    packet.stream, packet.time_base = copy, stream.time_base
                    packet.pts, packet.duration, packet.is_keyframe = 3000 * number, number, not number % 4
                    output.mux(packet)
            yield short.getvalue()


def run_vops(data):
    packets = [packet for packet in data.split(_SEPARATOR) if packet] or [b"\0"]
    joined, sizes = b"".join(packets), list(map(len, packets))
    positions, starts = list(itertools.accumulate(sizes[:-1], initial=0)), [packet[:32] for packet in packets]

    def read(at, count):
        return joined[at : at + count]

    with contextlib.suppress(ValueError, IndexError):
        pictures, _ = vops.unpack(b"", positions, sizes, starts, read)
        assert len(pictures) == len(packets)
        assert all(at >= 0 <= size <= len(joined) - at for at, size, _ in pictures)


def vops_seeds():
    for _, stream, container in _streams():
        if stream.codec_context.name == "mpeg4":
            packets = map(bytes, itertools.islice(container.demux(stream), 30))
            yield _SEPARATOR.join(
                re.sub(rb"(?s)(\0\0\x01\xb6.{12}).*?(?=\0\0\x01|\Z)", rb"\1", p) for p in packets
            )


def run_tables(data):
    """A whole file, so that our readings of its tables meet FFmpeg's. Its index must survive being saved."""
    with contextlib.suppress(Refusal, MemoryError):
        _use(saved.load(saved.save(_index_of(data), b""), b""))


def tables_seeds():
    yield (FILES.parents[1] / "exactness/xvid_by_mkvmerge.mkv").read_bytes()
    fragmented = {"movflags": "frag_keyframe+empty_moov"}
    for codec, options in [
        ("libx264", {"x264-params": "open-gop=1:keyint=5:b-adapt=0"}),
        ("mpeg4", {"bf": "2", "g": "6"}),
        ("libvpx-vp9", {"g": "6"}),
    ]:
        for name, muxing in [("mp4", {}), ("mp4", fragmented), ("matroska", {}), ("avi", {})]:
            file = io.BytesIO()
            with av.open(file, "w", format=name, options=muxing) as output:
                stream = output.add_stream(codec, 25, options, width=16, height=16)
                sound = output.add_stream("mp2" if name == "avi" else "aac", 16000)
                for shade in range(12):
                    picture = np.full((16, 16, 3), 9 * shade, np.uint8)
                    output.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
                silence = av.AudioFrame.from_ndarray(np.zeros((1, 2000), np.int16), layout="mono")
                silence.sample_rate, silence.pts = 16000, 0
                output.mux(stream.encode() + sound.encode(silence) + sound.encode())
            yield file.getvalue()


def run_index(data):
    """The checksum is made to fit, as a hostile writer's would."""
    try:
        index = saved.load(saved._checksum(data, b"") + data, b"")
    except ValueError:
        return
    _use(index)


def index_seeds():
    for path, _, _ in itertools.islice(_streams(), 0, None, 4):
        yield saved.save(_index_of(path.read_bytes()), b"")[saved._CHECKSUM_BYTES :]


def _index_of(data):
    with _file(data) as file:
        stream, demuxer = open_stream(file, None, _SETUP, lambda: None)
        if demuxer:
            demuxer.close()
        else:  # The direct way vouches for its tables.
            places = zip(stream.index.packets.position, stream.index.packets.size, strict=True)
            assert all(at >= 0 < size <= len(data) - at for at, size in places)
    return stream.index


def _use(index):
    Damage(index), index.keyframes(), index.timestamps.tobytes()
    for run in plan(index, range(len(index))):
        assert max(run.entry, run.last_packet) < len(index.packets)


def _streams():
    for path in [*(FILES / name for name in VALID), *sorted(MORE.iterdir())]:
        with av.open(str(path), metadata_errors="replace") as container:
            for stream in container.streams.video[:1]:
                yield path, stream, container
