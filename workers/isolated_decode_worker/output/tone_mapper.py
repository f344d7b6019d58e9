"""Takes HDR pictures to BT.709, through a table of colours that FFmpeg's `haldclut` filter interpolates.

libswscale can tone-map too, but spends seconds on its own table for each size of frame. Ours suits all sizes.
"""

import functools
from array import array
from collections.abc import Iterable, Sequence

import av
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from ..ffmpeg.filters import Chain, refusing
from ..wire.messages import PictureFormat
from . import tone_curve
from .outbox import Item, Outbox
from .scaler import box_alone, interpolation_for

_WORKING_FORMAT = "gbrp16"  # The filter's quickest.
_RGB_MATRIX, _UNSTATED_MATRICES = 0, (2, 3)  # AVColorSpace
_WHITE = 255 << 8  # As libswscale has it in 16-bit RGB.
_LEVEL = 6  # A table of this level has 36 points along each axis.
_LOOK_UP = "haldclut=clut=first"
_TO_8_BITS = "scale=sws_dither=none"
# Planes are narrowed first and packed then. In one step, libswscale would go through YUV.
_ENDINGS = {
    "rgb24": [_TO_8_BITS, "format=gbrp", "scale", "format=rgb24"],
    "bgr24": [_TO_8_BITS, "format=gbrp", "scale", "format=bgr24"],
    "gray": [_TO_8_BITS, "format=gbrp", "extractplanes=g"],
    "rgb48": ["scale", "format=rgb48"],
}


def is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in (tone_curve.PQ, tone_curve.HLG)


class ToneMapper:
    """Stands in for the `Scaler` in one output. It scales and crops first, since each pixel is costly."""

    def __init__(self, picture: PictureFormat) -> None:
        self._picture = picture
        self._reformatter = VideoReformatter()
        self._chain: Chain | None = None
        self._table: av.VideoFrame | None = None

    def send(self, frame: av.VideoFrame, item: Item, outbox: Outbox) -> None:
        picture = self._picture
        if picture.resized_box:
            frame, picture = box_alone(frame, picture)
        with refusing("tone-map", frame):
            rgb, matrix = self._scaled(frame, picture), tone_curve.matrix_for(frame.color_primaries)
            table = _table(frame.color_trc, matrix, picture.pixel_format == "gray")
            if self._chain is None or table is not self._table:
                crop = f"crop={picture.width}:{picture.height}:{picture.left}:{picture.top}"
                self._chain = Chain(rgb, [crop, _LOOK_UP, *_ENDINGS[picture.pixel_format]], table)
                self._table = table
            self._chain.push(rgb)
            plane = self._chain.pull().planes[0]
        outbox.put(item, 0, *picture.planes()[0], memoryview(plane), plane.line_size)

    def _scaled(self, frame: av.VideoFrame, picture: PictureFormat) -> av.VideoFrame:
        matrix = Colorspace.BT2020 if frame.colorspace in _UNSTATED_MATRICES else None
        rgb = self._reformatter.reformat(
            frame,
            picture.scaled_width,
            picture.scaled_height,
            format=_WORKING_FORMAT,
            interpolation=interpolation_for(frame, picture),
            src_colorspace=matrix,
            dst_colorspace=matrix,
            dst_color_range=ColorRange.JPEG,
            threads=1,
        )
        rgb.colorspace = _RGB_MATRIX
        return rgb


@functools.cache
def _table(transfer: int, matrix: tone_curve.Matrix, is_gray: bool) -> av.VideoFrame:
    points = _LEVEL**2
    signals = [point / (points - 1) * 0xFFFF / _WHITE for point in range(points)]
    colours = list(tone_curve.mapped_grid(signals, transfer, matrix))
    red, green, blue = [list(map(tone_curve.luma, colours))] * 3 if is_gray else zip(*colours, strict=True)
    planes = dict(zip(_planes_as_read(), (green, blue, red), strict=True))
    return _square(_LEVEL**3, [[round(value * _WHITE) for value in planes[number]] for number in range(3)])


def _planes_as_read() -> list[int]:
    """Return which of a table's planes the filter puts into each of its own. FFmpeg 8 mixes them up."""
    side = 8
    numbered = _square(side, [[number << 8 | 128] * side**2 for number in range(3)])
    chain = Chain(numbered, [_LOOK_UP], numbered)
    chain.push(numbered)
    return [memoryview(plane).cast("H")[0] >> 8 for plane in chain.pull().planes]


def _square(side: int, planes: Iterable[Sequence[int]]) -> av.VideoFrame:
    square = av.VideoFrame(side, side, _WORKING_FORMAT)
    for plane, values in zip(square.planes, planes, strict=True):
        room, stride = memoryview(plane).cast("H"), plane.line_size // 2
        for row in range(side):
            room[row * stride :][:side] = array("H", values[row * side : (row + 1) * side])
    return square
