"""Scales and converts a frame in one pass, and sends the part that was asked for."""

import sys

import av
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter

from ..wire.messages import PIXEL_BYTES, PictureFormat
from ..wire.outbox import Outbox
from .direct import DirectConverter
from .refusal import Refusal

_FILTERS = {
    "bilinear": Interpolation.BILINEAR,
    "bicubic": Interpolation.BICUBIC,
    "area": Interpolation.AREA,
    "lanczos": Interpolation.LANCZOS,
    "nearest": Interpolation.POINT,
}
_FFMPEG_NAMES = {"rgb48": "rgb48le" if sys.byteorder == "little" else "rgb48be"}
_RESERVED_COLOR_SPACE = 3


class Scaler:
    def __init__(self) -> None:
        self._reformatter = VideoReformatter()  # It keeps its filters while the formats stay the same.
        self._direct = DirectConverter()

    def send(self, frame: av.VideoFrame, item: int, picture: PictureFormat, outbox: Outbox) -> None:
        if self._direct.send(frame, item, picture, outbox):
            return
        plane = self._convert(frame, picture).planes[0]
        data, stride = memoryview(plane), abs(plane.line_size)
        if plane.line_size < 0:  # A bottom-up frame that needed no conversion.
            data = memoryview(
                b"".join(data[at : at + stride] for at in range(len(data) - stride, -1, -stride))
            )
        pixel_bytes = PIXEL_BYTES[picture.pixel_format]
        box = data[picture.top * stride + picture.left * pixel_bytes :]
        outbox.put(item, 0, picture.height, picture.width * pixel_bytes, box, stride)

    def _convert(self, frame: av.VideoFrame, picture: PictureFormat) -> av.VideoFrame:
        size = picture.scaled_width, picture.scaled_height
        is_resized = size != (frame.width, frame.height)
        matrix = Colorspace.DEFAULT if frame.colorspace == _RESERVED_COLOR_SPACE else None
        try:
            return self._reformatter.reformat(
                frame,
                *size,
                format=_FFMPEG_NAMES.get(picture.pixel_format, picture.pixel_format),
                interpolation=_FILTERS[picture.interpolation if is_resized else "bilinear"],
                src_colorspace=matrix,
                dst_colorspace=matrix,
                dst_color_range=ColorRange.JPEG,
                threads=1,
            )
        except MemoryError:
            raise
        except av.FFmpegError as error:
            what = f"{frame.format.name} (colour matrix {frame.colorspace}) to {picture.pixel_format}"
            raise Refusal(
                "unsupported", f"FFmpeg cannot convert its frames from {what}: {error.strerror}"
            ) from None
