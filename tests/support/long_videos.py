"""Long videos that are quick to make, whole or with many damaged spots."""

import io
import itertools

import av
import numpy as np

from ..corpus import barcode

GOP = 25
FRAMES_PER_SPOT = 100


def write_video(path, frames):
    """Repeat one closed GOP of tiny H.264 pictures with B-frames, so that our own costs stand out."""
    noise = np.random.default_rng(0).integers(0, 256, (48, 64 + GOP, 3), np.uint8)
    encoded, kind = io.BytesIO(), {".mkv": "matroska", ".ts": "mpegts"}.get(path.suffix, path.suffix[1:])
    with av.open(encoded, "w", format=kind) as container:
        options = {"x264-params": "bframes=2:b-adapt=0:scenecut=0"}
        stream = container.add_stream("libx264", GOP, options, width=64, height=48)
        for shift in range(GOP):
            picture = np.ascontiguousarray(noise[:, shift : shift + 64])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        container.mux(stream.encode())
    with av.open(io.BytesIO(encoded.getvalue())) as source, av.open(str(path), "w") as target:
        template = source.streams.video[0]
        stream, second = target.add_stream_from_template(template), round(1 / template.time_base)
        stream.time_base = template.time_base
        packets = [packet for packet in source.demux(template) if packet.size]
        for number in range(frames):
            repeat, place = divmod(number, GOP)
            packet = av.Packet(bytes(packets[place]))
            packet.stream, packet.time_base = stream, template.time_base
            packet.is_keyframe, packet.duration = not place, second // GOP
            packet.dts = (number - 2) * second // GOP
            is_avi = kind == "avi"  # It stores no display times.
            packet.pts = packet.dts if is_avi else packets[place].pts - packets[0].pts + repeat * second
            target.mux(packet)
    return path


def damage(path):
    """Zero the end of a keyframe at even steps."""
    data = bytearray(path.read_bytes())
    with av.open(str(path)) as container:
        packets = [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]
    for position, size in packets[GOP::FRAMES_PER_SPOT]:
        data[position + size - 200 : position + size - 100] = bytes(100)
    spoilt = path.with_stem(f"{path.stem}_damaged")
    spoilt.write_bytes(data)
    return spoilt


def ten_minutes(path, *, index_first):
    """An MP4 of about 500 kbit/s, with x264's usual GOP of 10 s. A frame shows its number within its GOP."""
    encoded, frames, draws = io.BytesIO(), 250, np.random.default_rng(0)
    with av.open(encoded, "w", format="mp4") as container:
        options = {"preset": "superfast", "b": "500k", "x264-params": "scenecut=0"}
        stream = container.add_stream("libx264", 25, options, width=96, height=64)
        for number in range(frames):
            grainy = barcode.draw(number, 96, 64) * 0.8 + draws.integers(0, 50, (64, 96, 3))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(grainy.astype(np.uint8))))
        container.mux(stream.encode())
    options = {"movflags": "faststart"} if index_first else {}
    with (
        av.open(io.BytesIO(encoded.getvalue())) as source,
        av.open(str(path), "w", options=options) as target,
    ):
        template = source.streams.video[0]
        stream, shift = target.add_stream_from_template(template), round(10 / template.time_base)
        originals = [packet for packet in source.demux(template) if packet.size]
        for repeat, original in itertools.product(range(60), originals):
            packet = av.Packet(bytes(original))
            packet.stream, packet.time_base = stream, template.time_base
            packet.is_keyframe, packet.duration = original.is_keyframe, original.duration
            packet.pts, packet.dts = original.pts + repeat * shift, original.dts + repeat * shift
            target.mux(packet)
    return path
