"""Resizes a box of a frame of any pixel format."""

import re
from typing import NamedTuple

import av

from ..ffmpeg import swscale
from ..ffmpeg.swscale import Shape
from ..wire.messages import PictureFormat

# Each component has a plane of its own, of one or two bytes a sample.
_PLANAR = re.compile(r"(yuvj?4\d\dp|gray|gbrp)(\d+le)?")


class Box(NamedTuple):
    left: int
    top: int
    width: int
    height: int


def box_in(frame: av.VideoFrame, picture: PictureFormat) -> Box:
    """Return where the picture's box lies in this frame, whose size may have changed since the first."""
    across, down = frame.width / picture.scaled_width, frame.height / picture.scaled_height
    width, height = max(round(picture.width * across), 1), max(round(picture.height * down), 1)
    left, top = round(picture.left * across), round(picture.top * down)
    return Box(min(left, frame.width - width), min(top, frame.height - height), width, height)


def resized_box(frame: av.VideoFrame, box: Box, size: list[int], flags: int) -> av.VideoFrame:
    """Return a frame with the same colour tags, and with chroma at full resolution.

    FFmpeg's crop filter will not do: at an odd column, it cuts 10-bit chroma samples in half.
    """
    source = frame if _PLANAR.fullmatch(frame.format.name) else _planar(frame)
    form, planes = source.format, source.planes
    sample_bytes = 1 if form.components[0].bits <= 8 else 2
    across, down = 4 // form.chroma_width(4), 4 // form.chroma_height(4)
    corners = [(box.left, box.top), *[(box.left // across, box.top // down)] * (len(planes) - 1)]
    addresses = [
        plane.buffer_ptr + top * plane.line_size + left * sample_bytes
        for plane, (left, top) in zip(planes, corners, strict=True)
    ]
    result = av.VideoFrame(size[0], size[1], re.sub(r"4\d\dp", "444p", form.name))
    origin = Shape(box.width, box.height, swscale.format_of(source))
    target = Shape(result.width, result.height, swscale.format_of(result))
    sitings = swscale.siting(box.left, across), swscale.siting(box.top, down)
    swscale.resizing(origin, target, flags, *sitings).run(
        swscale.planes_at(addresses, [plane.line_size for plane in planes]),
        box.height,
        swscale.planes_of(result),
    )
    result.colorspace, result.color_range = source.colorspace, source.color_range
    result.color_primaries, result.color_trc = frame.color_primaries, frame.color_trc
    return result


def _planar(frame: av.VideoFrame) -> av.VideoFrame:
    components = frame.format.components
    family = "gbrp" if frame.format.is_rgb or len(components) < 3 else "yuv444p"
    return frame.reformat(format=family + "16le" * (components[0].bits > 8), threads=1)
