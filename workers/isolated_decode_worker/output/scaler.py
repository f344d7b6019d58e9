"""Turns a decoded frame into the picture that was asked for, and sends it."""

import contextlib
import ctypes
import dataclasses
import functools
import operator
import sys
from collections.abc import Sequence
from typing import Any

import av
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter

from ..ffmpeg import swscale
from ..ffmpeg.swscale import YUV420P, YUV422P, Shape
from ..refusal import Refusal
from ..wire.arena import BUFFER_BYTES
from ..wire.messages import PIXEL_BYTES, PictureFormat, rgb_stride
from . import depth
from .cropping import Box, box_in, resized_box
from .nv12 import Nv12Sender
from .outbox import Item, Outbox

_FILTERS = {
    "bilinear": Interpolation.BILINEAR,
    "bicubic": Interpolation.BICUBIC,
    "area": Interpolation.AREA,
    "lanczos": Interpolation.LANCZOS,
    "nearest": Interpolation.POINT,
}
_FFMPEG_NAMES = {"rgb48": "rgb48le" if sys.byteorder == "little" else "rgb48be", "gray16": depth.FORMAT}
_USUAL_SOURCES, _USUAL_TARGETS = ("yuv420p", "yuvj420p"), {"rgb24": swscale.RGB24, "bgr24": swscale.BGR24}
_USUAL_MATRICES, _RESERVED_MATRIX = (1, 2, 5, 6, 9), 3  # AVColorSpace
_CONVERTED_IN_PAIRS = ("yuv420p", "yuvj420p", "yuva420p", "yuv422p", "yuvj422p")
_MOST_SCRATCH_PIXELS = 1 << 21  # Each costs five bytes, which the worker keeps.
_kind_of = operator.attrgetter(
    "format.name", "width", "height", "colorspace", "color_range", "interlaced_frame"
)
_whole_of = operator.attrgetter("pixel_format", "width", "height", "scaled_width", "scaled_height")

_Rows = tuple[memoryview, int]  # A picture's bytes, and its stride.
_Colours = tuple[int, int, bool]  # The target format, the matrix, and whether the range is full.


class Scaler:
    """The usual frames, 8-bit 4:2:0 to RGB, have quick ways of their own. PyAV converts most others."""

    def __init__(self) -> None:
        self._reformatter = VideoReformatter()  # It keeps its filters while the formats stay the same.
        self._scratch = bytearray()
        self._nv12 = Nv12Sender()
        self._convertible: set[tuple[str, int]] = set()

    def send(self, frame: av.VideoFrame, item: Item, picture: PictureFormat, outbox: Outbox) -> None:
        if picture.nv12 and self._nv12.send(frame, item, picture.nv12, outbox):
            return
        if picture.pixel_format == "gray16":
            frame = depth.stored_values(frame)
        try:
            if self._send_usual(frame, item, picture, outbox):
                return
            if not picture.resized_box and _is_beyond_pyav(frame, picture):
                _send_box(_converted(frame, picture.pixel_format), item, picture, outbox)
                return
        except swscale.Declined:  # PyAV will say why.
            pass
        if picture.resized_box:
            frame, picture = box_alone(frame, picture)
            self.send(frame, item, picture, outbox)
        else:
            _send_box(self._reformatted(frame, picture), item, picture, outbox)

    def send_all(
        self, frames: Sequence[av.VideoFrame], item: Item, picture: PictureFormat, outbox: Outbox
    ) -> None:
        """Like `send` for frames that follow one another from `item` on. Most go straight into the arena."""
        (plane, place), kinds = item, set(map(_kind_of, frames))
        to_rgb = (
            _straight(kinds.pop(), _whole_of(picture))
            if len(kinds) == 1 and not (picture.resized_box or picture.nv12)
            else None
        )
        if to_rgb is None:
            for offset, frame in enumerate(frames):
                self.send(frame, (plane, place + offset), picture, outbox)
            return
        height, stride, done = picture.height, rgb_stride(picture.width), 0
        while done < len(frames):
            address, count = outbox.reserve_frames(
                (plane, place + done), len(frames) - done, height, 3 * picture.width, stride
            )
            to_rgb.run_all(frames[done : done + count], height, address, stride)
            done += count

    def check(self, frame: av.VideoFrame) -> None:
        """Refuse what `send` would, by converting one frame of each kind."""
        if (kind := (frame.format.name, frame.colorspace)) not in self._convertible:
            if kind[0] not in _USUAL_SOURCES or kind[1] not in _USUAL_MATRICES:
                size = frame.width, frame.height
                self._reformatted(frame, PictureFormat(*size, 0, 0, *size, "rgb24", None))
            self._convertible.add(kind)

    def _send_usual(self, frame: av.VideoFrame, item: Item, picture: PictureFormat, outbox: Outbox) -> bool:
        source, target = frame.format.name, _USUAL_TARGETS.get(picture.pixel_format)
        if (
            source not in _USUAL_SOURCES
            or target is None
            or frame.colorspace not in _USUAL_MATRICES
            or frame.interlaced_frame
        ):
            return False
        colours = target, frame.colorspace, swscale.is_full_range(frame)
        size = width, height = frame.width, frame.height
        scaled = picture.scaled_width, picture.scaled_height
        if picture.resized_box:
            box, picture = box_in(frame, picture), _of_box_alone(picture)
        elif size != scaled or (width | height) & 1:
            box = Box(0, 0, width, height)
        elif size == (picture.width, picture.height):
            _convert_into_arena(frame, swscale.to_rgb(Shape(width, height, YUV420P), *colours), item, outbox)
            return True
        elif picture.width * picture.height <= _MOST_SCRATCH_PIXELS:
            rows = self._converted_box(frame, picture, colours)
            outbox.put(item, 0, picture.height, 3 * picture.width, *rows)
            return True
        else:
            return False
        if not picture.interpolation or picture.scaled_width * picture.scaled_height > _MOST_SCRATCH_PIXELS:
            return False
        _send_box(self._resized(frame, box, picture, colours), item, picture, outbox)
        return True

    def _converted_box(self, frame: av.VideoFrame, picture: PictureFormat, colours: _Colours) -> _Rows:
        """Convert little more than the box. From an even corner, that gives the whole frame's pixels."""
        skipped_columns, skipped_rows = picture.left % 32, picture.top % 2
        width, height = (
            _rounded_up(skipped_columns + picture.width, 2),
            _rounded_up(skipped_rows + picture.height, 2),
        )
        stride = rgb_stride(width)
        address, memory = self._room(stride * height)
        planes = _planes(frame, picture.top - skipped_rows, picture.left - skipped_columns)
        swscale.to_rgb(Shape(width, height, YUV420P), *colours).run(
            planes, height, swscale.packed(address, stride)
        )
        return memory[skipped_rows * stride + 3 * skipped_columns :], stride

    def _resized(self, frame: av.VideoFrame, box: Box, picture: PictureFormat, colours: _Colours) -> _Rows:
        """Scale in YUV and then convert. Both steps have SIMD code, which scaling straight to RGB lacks."""
        scaled = Shape(picture.scaled_width, picture.scaled_height, YUV422P)
        even = Shape(_rounded_up(scaled.width, 2), _rounded_up(scaled.height, 2), YUV422P)
        stride = _rounded_up(scaled.width, 64)
        luma_bytes = stride * even.height
        rgb, memory = self._room(5 * luma_bytes)
        y = rgb + 3 * luma_bytes
        yuv = swscale.planar((y, y + luma_bytes, y + luma_bytes * 3 // 2), (stride, stride // 2, stride // 2))
        flags = _FILTERS[picture.interpolation or "bilinear"].value
        sitings = swscale.siting(box.left, 2), swscale.siting(box.top, 2)
        resizing = swscale.resizing(Shape(box.width, box.height, YUV420P), scaled, flags, *sitings)
        resizing.run(_planes(frame, box.top, box.left), box.height, yuv)
        swscale.to_rgb(even, *colours).run(yuv, even.height, swscale.packed(rgb, 3 * stride))
        return memory, 3 * stride

    def _room(self, size: int) -> tuple[int, memoryview]:
        """Return scratch memory that is aligned and padded as SIMD code needs it, and its address."""
        if len(self._scratch) < size + 128:
            self._scratch = bytearray(size + 128)
        start = ctypes.addressof(ctypes.c_char.from_buffer(self._scratch))
        return _rounded_up(start, 64), memoryview(self._scratch)[-start % 64 :]

    def _reformatted(self, frame: av.VideoFrame, picture: PictureFormat) -> _Rows:
        size = picture.scaled_width, picture.scaled_height
        matrix = Colorspace.DEFAULT if frame.colorspace == _RESERVED_MATRIX else None
        try:
            plane = self._reformatter.reformat(
                frame,
                *size,
                format=_FFMPEG_NAMES.get(picture.pixel_format, picture.pixel_format),
                interpolation=interpolation_for(frame, picture),
                src_colorspace=matrix,
                dst_colorspace=matrix,
                dst_color_range=ColorRange.JPEG,
                threads=1,
            ).planes[0]
        except MemoryError:
            raise
        except av.FFmpegError as error:
            what = f"{frame.format.name} (colour matrix {frame.colorspace}) to {picture.pixel_format}"
            raise Refusal(
                "unsupported", f"FFmpeg cannot convert its frames from {what}: {error.strerror}"
            ) from None
        data, stride = memoryview(plane), abs(plane.line_size)
        if plane.line_size < 0:  # A bottom-up frame that needed no conversion.
            starts = range(len(data) - stride, -1, -stride)
            data = memoryview(b"".join(data[at : at + stride] for at in starts))
        return data, stride


@functools.lru_cache(8)
def _straight(kind: tuple[Any, ...], picture: tuple[Any, ...]) -> swscale.Conversion | None:
    """Return the conversion of such a frame to such a picture, if `_send_usual` would use just that."""
    source, width, height, matrix, scope, is_interlaced = kind
    target = _USUAL_TARGETS.get(picture[0])
    is_usual = (
        source in _USUAL_SOURCES and matrix in _USUAL_MATRICES and not (is_interlaced or (width | height) & 1)
    )
    fits = rgb_stride(width) * height <= BUFFER_BYTES
    if target is None or not (is_usual and fits and picture[1:] == (width, height) * 2):
        return None
    with contextlib.suppress(swscale.Declined):
        return swscale.to_rgb(
            Shape(width, height, YUV420P), target, matrix, scope == ColorRange.JPEG or "j" in source
        )
    return None


def interpolation_for(frame: av.VideoFrame, picture: PictureFormat) -> Interpolation:
    is_resized = (picture.scaled_width, picture.scaled_height) != (frame.width, frame.height)
    return _FILTERS[(is_resized and picture.interpolation) or "bilinear"]


def box_alone(frame: av.VideoFrame, picture: PictureFormat) -> tuple[av.VideoFrame, PictureFormat]:
    """Return the picture's resized box as a frame, and what is left to do to that."""
    assert picture.resized_box
    assert picture.interpolation
    box = box_in(frame, picture)
    try:
        resized = resized_box(frame, box, picture.resized_box, _FILTERS[picture.interpolation].value)
    except MemoryError:
        raise
    except (av.FFmpegError, swscale.Declined):
        sizes = "from {}x{} to {}x{}".format(*box[2:], *picture.resized_box)
        raise Refusal(
            "unsupported",
            f"FFmpeg cannot resize a box of its {frame.format.name} frames {sizes}",
            blame="request",
        ) from None
    return resized, _of_box_alone(picture)


def _of_box_alone(picture: PictureFormat) -> PictureFormat:
    """Return what to ask of a frame that shows only the picture's box."""
    assert picture.resized_box
    width, height = picture.resized_box
    return dataclasses.replace(
        picture,
        scaled_width=width,
        scaled_height=height,
        left=0,
        top=0,
        width=width,
        height=height,
        resized_box=None,
        nv12=None,
    )


def _is_beyond_pyav(frame: av.VideoFrame, picture: PictureFormat) -> bool:
    """PyAV cannot be told to ignore the chroma siting, nor to convert an odd width as the next even one."""
    # x86's SIMD code does write the last column of 8-bit RGB, so interlaced frames can be left to PyAV.
    is_at_risk = picture.pixel_format == "rgb48" or (
        picture.pixel_format != "gray" and not frame.interlaced_frame
    )
    return (
        (picture.bicubic_chroma or (is_at_risk and _loses_last_column(frame)))
        and (frame.width, frame.height) == (picture.scaled_width, picture.scaled_height)
        and frame.colorspace in swscale.PLAIN_MATRICES
        and len(frame.format.components) >= 3  # Grey has no chroma, and its range is PyAV's to judge.
    )


def _loses_last_column(frame: av.VideoFrame) -> bool:
    """libswscale converts these frames two pixels at a time, and leaves an odd one unwritten."""
    return frame.width % 2 == 1 and frame.height % 2 == 0 and frame.format.name in _CONVERTED_IN_PAIRS


def _converted(frame: av.VideoFrame, pixel_format: str) -> _Rows:
    rgb = av.VideoFrame(
        _rounded_up(frame.width, 32), frame.height, _FFMPEG_NAMES.get(pixel_format, pixel_format)
    )
    source = Shape(frame.width + _loses_last_column(frame), frame.height, swscale.format_of(frame))
    to_rgb = swscale.to_rgb(source, swscale.format_of(rgb), frame.colorspace, swscale.is_full_range(frame))
    to_rgb.run(swscale.planes_of(frame), frame.height, swscale.planes_of(rgb))
    return memoryview(rgb.planes[0]), rgb.planes[0].line_size


def _convert_into_arena(frame: av.VideoFrame, to_rgb: swscale.Conversion, item: Item, outbox: Outbox) -> None:
    width, height, row = frame.width, frame.height, 0
    stride = rgb_stride(width)
    while row < height:
        address, count = outbox.reserve(item, row, height - row, 3 * width, stride, multiple=2)
        to_rgb.run(_planes(frame, row), count, swscale.packed(address, stride))
        row += count


def _send_box(rows: _Rows, item: Item, picture: PictureFormat, outbox: Outbox) -> None:
    (data, stride), pixel_bytes = rows, PIXEL_BYTES[picture.pixel_format]
    box = data[picture.top * stride + picture.left * pixel_bytes :]
    outbox.put(item, 0, picture.height, picture.width * pixel_bytes, box, stride)


def _planes(frame: av.VideoFrame, row: int, column: int = 0) -> swscale.Planes:
    """Return a 4:2:0 frame from this corner on."""
    y, u, v = frame.planes
    strides = y.line_size, u.line_size, v.line_size
    addresses = (
        y.buffer_ptr + row * strides[0] + column,
        u.buffer_ptr + row // 2 * strides[1] + column // 2,
        v.buffer_ptr + row // 2 * strides[2] + column // 2,
    )
    return swscale.planar(addresses, strides)


def _rounded_up(number: int, multiple: int) -> int:
    return -number // multiple * -multiple
