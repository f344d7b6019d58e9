"""From NV12 or P010 to the picture that a worker would have sent, by torch operations on any device.

It uses no matrix product, because TF32 and autocast would then change the pixels.
"""

import math
from typing import NamedTuple

import numpy as np
import torch

from isolated_decode_worker.wire.messages import NV12_OF, Nv12Part, PictureFormat

from ...results import VideoInfo
from .taps import Taps, taps_for

# Each matrix has its number in ITU-T H.273, and the shares of red and blue in its luma.
_MATRICES = {
    None: (2, 0.299, 0.114),
    "bt709": (1, 0.2126, 0.0722),
    "fcc": (4, 0.30, 0.11),
    "bt470bg": (5, 0.299, 0.114),
    "smpte170m": (6, 0.299, 0.114),
    "smpte240m": (7, 0.212, 0.087),
    "bt2020nc": (9, 0.2627, 0.0593),
}
_ONE = 1 << 16
_WIDEST_FRAME = 1 << 16  # A row must fit in a buffer of the arena.


def is_convertible(info: VideoInfo, picture: PictureFormat) -> bool:
    """libswscale has ways of its own with an odd size and with fields, so those frames are left to it."""
    return (
        info.pixel_format in NV12_OF
        and picture.pixel_format != "gray16"
        and info.color_space in _MATRICES
        and info.width % 2 == info.height % 2 == 0
        and max(info.width, info.height) <= _WIDEST_FRAME
        and not (info.interlaced or (info.hdr and picture.tone_map))
    )


class Conversion:
    """Frames go in as the rows of `part`, and come out as THWC pictures, still as they are stored."""

    def __init__(self, info: VideoInfo, picture: PictureFormat, device: torch.device) -> None:
        width, height = (info.height, info.width) if info.rotation % 180 else (info.width, info.height)
        layout, (matrix, self._red, self._blue) = NV12_OF[info.pixel_format], _MATRICES[info.color_space]
        is_full_range = info.color_range == "pc" or info.pixel_format.startswith("yuvj")
        self._pixel_format = picture.pixel_format

        resized_width, resized_height = picture.resized_box or (None, None)
        across = _Axis.of(width, picture.scaled_width, picture.left, picture.width, resized_width)
        down = _Axis.of(height, picture.scaled_height, picture.top, picture.height, resized_height)
        columns, rows = _taps(across, down, picture, has_8_bits=layout == "nv12")

        (left, right), (top, bottom) = _reach(*columns), _reach(*rows)
        self.part = Nv12Part(
            left, top, right - left, bottom - top, layout, width, height, matrix, is_full_range
        )
        self._luma = _Resampling(rows[0], top, device), _Resampling(columns[0], left, device)
        self._chroma = _Resampling(rows[1], top // 2, device), _Resampling(columns[1], left // 2, device)
        self.floats_per_frame = max(
            rows[0].places.size * self.part.width,
            len(rows[0].places) * max(columns[0].places.size, 2 * columns[1].places.size),
            self.part.height * self.part.width,
        )

    def __call__(self, rows: torch.Tensor) -> torch.Tensor:
        """Return whole numbers, as floats."""
        part = self.part
        # What an 8-bit level is worth, and the highest sample.
        unit, highest = (1, 255) if part.layout == "nv12" else (256, 1023 << 6)
        black, luma_span, chroma_span = (
            (0, highest, highest) if part.is_full_range else (16 * unit, 219 * unit, 224 * unit)
        )
        white = 65535 if self._pixel_format == "rgb48" else 255
        samples = rows if unit == 1 else rows.view(torch.int16).int() & 0xFFFF
        y = _resampled(samples[:, : part.height, :, None], *self._luma).sub_(black).mul_(white / luma_span)
        if self._pixel_format == "gray":
            return y.round_().clamp_(0, white)
        chroma = _resampled(torch.unflatten(samples[:, part.height :], 2, (-1, 2)), *self._chroma)
        u, v = chroma.sub_(128 * unit).mul_(white / chroma_span).chunk(2, dim=3)
        to_red, to_blue, green = 2 * (1 - self._red), 2 * (1 - self._blue), 1 - self._red - self._blue
        channels = [
            y.add(v, alpha=to_red),
            y.sub(v, alpha=to_red * self._red / green).sub_(u, alpha=to_blue * self._blue / green),
            y.add(u, alpha=to_blue),
        ]
        ordered = channels[::-1] if self._pixel_format == "bgr24" else channels
        return torch.cat(ordered, dim=3).round_().clamp_(0, white)


class _Axis(NamedTuple):
    """The frame's pixels in `source` are scaled to `scaled` pixels, of which `kept` make the picture."""

    source: range
    scaled: int
    kept: range

    @classmethod
    def of(cls, whole: int, scaled: int, start: int, length: int, resized: int | None) -> "_Axis":
        if resized:
            return cls(range(start, start + length), resized, range(resized))
        return cls(range(whole), scaled, range(start, start + length))

    def taps(self, interpolation: str, subsampling: int = 1, sharing: int = 1, shift: float = 0) -> Taps:
        """A plane has a sample for `subsampling` pixels. In the picture, `sharing` pixels get one value."""
        first, length = self.source.start // subsampling, math.ceil(len(self.source) / subsampling)
        # In libswscale's fixed point, so that "nearest" settles a tie as it does.
        step = round(length / math.ceil(self.scaled / sharing) * _ONE) / _ONE
        middles = np.arange(self.kept.start, self.kept.stop) // sharing + 0.5
        centres = self.source.start / subsampling + shift + middles * step
        is_copy = step == 1 and centres[0] % 1 == 0.5
        return taps_for(centres, step, range(first, first + length), "nearest" if is_copy else interpolation)


def _taps(
    across: _Axis, down: _Axis, picture: PictureFormat, *, has_8_bits: bool
) -> tuple[tuple[Taps, Taps], ...]:
    """Return those of luma and chroma, for the columns and for the rows, as `output/scaler` applies them."""
    if has_8_bits and not (picture.interpolation and picture.pixel_format == "rgb48"):  # Its quick ways.
        interpolation, sharing, shift = picture.interpolation or "nearest", 2, 0.0
    else:
        interpolation = picture.interpolation or "bilinear"
        sharing = 1 if picture.resized_box or across.scaled % 2 else 2
        # PyAV follows the stream's siting of chroma, which is nearly always at the left pixel of a pair.
        shift = 0 if picture.resized_box else 0.25
    return (
        (across.taps(interpolation), across.taps(interpolation, 2, sharing, shift)),
        (down.taps(interpolation), down.taps(interpolation, 2)),
    )


def _reach(luma: Taps, chroma: Taps) -> tuple[int, int]:
    """Return the even bounds of the pixels that the taps read."""
    first = min(luma.places.min() // 2, chroma.places.min())
    last = max(luma.places.max() // 2, chroma.places.max())
    return 2 * int(first), 2 * int(last) + 2


class _Resampling:
    def __init__(self, taps: Taps, origin: int, device: torch.device) -> None:
        self._places = torch.from_numpy(taps.places.ravel() - origin).to(device, non_blocking=True)
        self._weights = torch.from_numpy(taps.weights).to(device, non_blocking=True)

    def __call__(self, plane: torch.Tensor, axis: int) -> torch.Tensor:
        picked = plane.index_select(axis, self._places)
        if self._weights.shape[1] == 1:
            return picked
        weights = self._weights.view(*self._weights.shape, *[1] * (plane.ndim - axis - 1))
        return (torch.unflatten(picked, axis, self._weights.shape) * weights).sum(axis + 1)


def _resampled(plane: torch.Tensor, down: _Resampling, across: _Resampling) -> torch.Tensor:
    return across(down(plane, 1), 2).float()
