"""Videos that need correcting, and what FFmpeg's own filters make of them."""

import io
import re
import struct
from fractions import Fraction

import av
import numpy as np

PQ, HLG, BT2020 = 16, 18, 9
_BT709_TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
_BT2020_LUMA = np.array([0.2627, 0.6780, 0.0593])
X264_INTERLACED = {"flags": "+ildct+ilme", "g": "8", "sc_threshold": "0"}


def written(frames, codec, options=None, *, container="mp4", matrix=None, **attributes):
    file, first = io.BytesIO(), frames[0]
    with av.open(file, "w", format=container) as output:
        stream = output.add_stream(codec, 25, dict(options or {}), width=first.width, height=first.height)
        stream.pix_fmt, stream.thread_count = first.format.name, 1
        for name, value in attributes.items():
            setattr(stream.codec_context, name, value)
        stream.set_display_matrix(matrix)
        for number, frame in enumerate(frames):
            frame.pts, frame.time_base, frame.pict_type = number, Fraction(1, 25), 0
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return file.getvalue()


def filtered(frames, *filters):
    graph, first = av.filter.Graph(), frames[0]
    graph.threads = 1
    source = graph.add_buffer(first, time_base=Fraction(1, 25))
    graph.link_nodes(source, *(graph.add(*each.split("=", 1)) for each in (*filters, "buffersink")))
    for number, frame in enumerate(frames):
        frame.pts = number
        graph.push(frame)
    graph.push(None)
    results = []
    try:
        while True:
            results.append(graph.pull())
    except EOFError:
        return results


def decoded(data):
    with av.open(io.BytesIO(data)) as container:
        container.streams.video[0].thread_count = 1
        return list(container.decode(video=0))


def as_rgb(frames):
    return np.stack([frame.to_ndarray(format="rgb24", threads=1) for frame in frames])


def yuv_frames(pictures, pixel_format="yuv420p"):
    frames = (av.VideoFrame.from_ndarray(np.ascontiguousarray(picture)) for picture in pictures)
    return [frame.reformat(format=pixel_format, threads=1) for frame in frames]


def woven(pictures, order, pixel_format="yuv420p"):
    """Make each pair of pictures into the fields of one frame. The `order` is "tff" or "bff"."""
    first, frames = int(order == "bff"), yuv_frames(pictures, pixel_format)
    for frame, later in zip(frames[::2], frames[1::2], strict=True):
        for plane, other in zip(frame.planes, later.planes, strict=True):
            rows, others = (
                np.frombuffer(each, np.uint8).reshape(plane.height, -1) for each in (plane, other)
            )
            rows[1 - first :: 2] = others[1 - first :: 2]
    return filtered(frames[::2], f"setfield={order}")


def hdr_frames(lights, transfer, pixel_format="yuv420p10le"):
    """Encode linear BT.709 pictures, in which 1 is a white of 203 nits, as ITU-R BT.2100 says."""
    frames = []
    for light in lights:
        nits = 203 * light @ _BT709_TO_BT2020.T
        if transfer == PQ:
            power = (nits / 10_000) ** 0.1593017578125
            signal = ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
        else:
            scene = nits / 1000 * np.maximum(nits / 1000 @ _BT2020_LUMA, 1e-9)[..., None] ** (1 / 1.2 - 1)
            bright = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
            signal = np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)
        rgb = av.VideoFrame.from_ndarray((signal * 0xFF00).round().astype(np.uint16), format="rgb48le")
        frame = rgb.reformat(format=pixel_format, dst_colorspace="bt2020", dst_color_range="MPEG", threads=1)
        frame.color_trc, frame.color_primaries = transfer, BT2020
        frames.append(frame)
    return frames


def with_clean_aperture(mp4, width, height, rightwards=0, downwards=0):
    """Add a `clap` box to an H.264 MP4 whose movie box comes last. The offsets are those of its centre."""
    clap, data = (
        struct.pack(">I4s8i", 40, b"clap", width, 1, height, 1, rightwards, 1, downwards, 1),
        bytearray(mp4),
    )
    at = data.rindex(b"moov")
    for name in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        at = data.index(name, at)
        size = int.from_bytes(data[at - 4 : at])
        data[at - 4 : at] = (size + len(clap)).to_bytes(4)
    data[at - 4 + size : at - 4 + size] = clap
    return bytes(data)


def remuxed(data, container):
    file = io.BytesIO()
    with av.open(io.BytesIO(data)) as source, av.open(file, "w", format=container) as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for packet in source.demux(video=0):
            if packet.size:
                packet.stream = stream
                output.mux(packet)
    return file.getvalue()


def with_pulldown(h264):
    """Mark the frames of a stream from x264, made with `pic-struct=1`, as film that is shown 3:2."""
    cycle = iter([0x51, 0x42, 0x61, 0x32] * len(h264))  # Each is a `pic_struct`, no clock, and padding.
    return re.sub(rb"(?s)(?<=\x06\x01\x01).(?=\x80)", lambda _: bytes([next(cycle)]), h264)
