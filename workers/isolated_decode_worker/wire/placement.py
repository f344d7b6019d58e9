"""Which part of a video's frames a view shows, at what size, and so what the worker is to send.

Sizes and crops are meant for the upright picture. The frame is scaled to a whole size, a part of that is cut
out, and the part is resized to the result; at most one of the two scalings changes anything. The worker does
all this to frames as they are stored, and the parent's copy out of the arena turns and flips them.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .info import VideoInfo
from .messages import PictureFormat, Unmet

_TRIES_TO_FIT_A_BOX = 10
DRAWS_FOR_A_BOX = 2 * _TRIES_TO_FIT_A_BOX + 2
_MOST_STRETCH = 256  # Any more is nonsense in the header.
_SLACK_PIXELS = 0.01  # As a float, a position of 0.7 is a little less, which must not cost a pixel.
_WIDEST_FRAME = 1 << 18  # A row must fit in a buffer of the arena.


class Geometry(NamedTuple):
    """A view's options as plain values, which the parent has checked."""

    # "stretch" or "cover" with a height and a width, or "fit" with the fields of a `Fit`.
    size: Sequence[Any] | None
    # A kind, a height and a width: "centre", "random", "at" with a position, "resized" with scale and ratio.
    crop: Sequence[Any] | None
    draws: Sequence[float]  # For a random crop, each in [0, 1).
    correct: Sequence[str]
    pixel_format: str
    interpolation: str
    bicubic_chroma: bool
    max_pixels: float


class Placement(NamedTuple):
    picture: PictureFormat
    height: int  # Of the upright result.
    width: int
    box: tuple[int, int, int, int]  # As in `Clip.box`.


class _Stretch:
    """A part of one axis."""

    __slots__ = "length", "start", "whole"

    def __init__(self, whole: int, start: int, length: int) -> None:
        self.whole, self.start, self.length = whole, start, length

    def reversed(self) -> "_Stretch":
        return _Stretch(self.whole, self.whole - self.start - self.length, self.length)

    def part(self, share: float, position: float | None, draw: Callable[[], float]) -> "_Stretch":
        """Without a position, it lies at a random place."""
        length = min(max(round(share * self.length), 1), self.length)
        room = self.length - length
        offset = draw() * (room + 1) if position is None else position * room + _SLACK_PIXELS
        return _Stretch(self.whole, self.start + math.floor(offset), length)


def place(geometry: Sequence[Any], info: VideoInfo, margins: Sequence[int]) -> Placement:
    """Apply a `Geometry`, or the list that it arrives as, to a video. Raises `Unmet`."""
    wanted = Geometry._make(geometry)
    seen, rows, columns = _as_seen(info, margins, wanted.correct)
    height, width = _resized(*seen, wanted.size)
    crop = wanted.crop or ("centre", height, width)
    kind, result = crop[0], (crop[1], crop[2])
    if (result[0] > height or result[1] > width) and kind != "resized":
        raise Unmet("crop", f"crop={result} does not fit in frames of (height, width) {height, width}")
    is_whole = (rows.length, columns.length) == (info.height, info.width)
    if wanted.crop or not is_whole:
        draw = iter(wanted.draws).__next__
        high, wide, position = _extent(crop, height, width, draw)
        rows, columns = rows.part(high / height, position, draw), columns.part(wide / width, position, draw)
    box = rows.start, columns.start, rows.length, columns.length
    # A centre crop is cut after scaling, so that it equals the middle of an uncropped read.
    if is_whole and kind == "centre":
        rows = _Stretch(height, (height - result[0]) // 2, result[0])
        columns = _Stretch(width, (width - result[1]) // 2, result[1])
    return Placement(_picture(wanted, info, rows, columns, result), *result, box)


def info_as_seen(info: VideoInfo, margins: Sequence[int], correct: Sequence[str]) -> VideoInfo:
    """Return what a function given as `size` or `crop` gets."""
    if "aspect" not in correct:
        return info
    (height, width), _, _ = _as_seen(info, margins, correct)
    return dataclasses.replace(info, height=height, width=width, sample_aspect_ratio=1.0)


def _as_seen(
    info: VideoInfo, margins: Sequence[int], correct: Sequence[str]
) -> tuple[tuple[int, int], _Stretch, _Stretch]:
    """Return the picture's height and width after any correction of its aspect, and where it lies."""
    height, width = info.height, info.width
    if "aspect" not in correct:
        return (height, width), _Stretch(height, 0, height), _Stretch(width, 0, width)
    if not margins:
        cause = 'correct="aspect" cannot read a container\'s crop with this version of av; install 18.1.1'
        raise Unmet("margins", cause)
    if is_sideways := info.rotation % 180:
        height, width = width, height
    top, bottom, left, right = margins
    rows, columns = _Stretch(height, top, height - top - bottom), _Stretch(width, left, width - left - right)
    # As players do, stretch the stored rows and keep their number.
    aspect = info.sample_aspect_ratio if 1 / _MOST_STRETCH < info.sample_aspect_ratio < _MOST_STRETCH else 1
    shape = rows.length, max(round(columns.length * (1 / aspect if is_sideways else aspect)), 1)
    columns = columns.reversed() if info.mirrored else columns
    for _ in range(info.rotation // 90):
        rows, columns, shape = columns, rows.reversed(), shape[::-1]
    return shape, rows, columns


def _resized(height: int, width: int, size: Sequence[Any] | None) -> tuple[int, int]:
    if size is None:
        return height, width
    if size[0] == "fit":
        _, min_pixels, max_pixels, max_side, multiple_of = size
        if min_pixels:
            high, wide = _budgeted(height, width, min_pixels, max_pixels or math.inf, multiple_of)
            if high * wide <= (max_pixels or math.inf) and max(high, wide) <= (max_side or math.inf):
                return high, wide
            growth = math.ceil(max(high, wide) / max(height, width))  # `_fitted` only shrinks.
            height, width = height * growth, width * growth
        return _fitted(height, width, *size[2:]), _fitted(width, height, *size[2:])
    kind, least_height, least_width = size
    if kind == "stretch":
        return least_height, least_width
    is_height_tight = least_height * width >= least_width * height
    new, old = (least_height, height) if is_height_tight else (least_width, width)
    return (2 * height * new + old) // (2 * old), (2 * width * new + old) // (2 * old)


def _budgeted(height: int, width: int, least: int, most: float, multiple_of: int) -> tuple[int, int]:
    """In floats, as Qwen-VL's preprocessing has it, so that a model sees the sizes that it was trained on."""
    steps = [max(round(side / multiple_of), 1) for side in (height, width)]
    pixels = math.prod(steps) * multiple_of**2
    if pixels > most:
        shrink = math.sqrt(height * width / most)
        steps = [max(math.floor(side / shrink / multiple_of), 1) for side in (height, width)]
    elif pixels < least:
        growth = math.sqrt(least / (height * width))
        steps = [math.ceil(side * growth / multiple_of) for side in (height, width)]
    return steps[0] * multiple_of, steps[1] * multiple_of


def _fitted(side: int, other: int, max_pixels: int | None, max_side: int | None, multiple_of: int) -> int:
    # In integers, so that rounding can never put the result over a bound.
    length = side
    if max_pixels is not None:
        length = min(length, math.isqrt(max_pixels * side // other), max_pixels // multiple_of)
    if max_side is not None:
        length = min(length, max_side * side // max(side, other))
    return max(length // multiple_of, 1) * multiple_of


def _extent(
    crop: Sequence[Any], height: int, width: int, draw: Callable[[], float]
) -> tuple[float, float, float | None]:
    """Return the height and width that a crop takes of the resized frame, and its position if it has one."""
    kind, high, wide, *more = crop
    if kind != "resized":
        return high, wide, 0.5 if kind == "centre" else more[0] if kind == "at" else None
    (least, most), (narrowest, widest) = more
    for _ in range(_TRIES_TO_FIT_A_BOX):
        area = height * width * (least + (most - least) * draw())
        ratio = narrowest * (widest / narrowest) ** draw()
        high, wide = math.sqrt(area / ratio), math.sqrt(area * ratio)
        if round(high) <= height and round(wide) <= width:
            return high, wide, None
    return min(height, width / narrowest), min(width, height * widest), 0.5


def _picture(
    wanted: Geometry, info: VideoInfo, rows: _Stretch, columns: _Stretch, result: tuple[int, int]
) -> PictureFormat:
    is_frame_resized = (rows.whole, columns.whole) != (info.height, info.width)
    for _ in range(info.rotation // 90):
        rows, columns = columns.reversed(), rows
    columns = columns.reversed() if info.mirrored else columns
    sent = result if info.rotation % 180 else result[::-1]
    for width, height in (columns.whole, rows.whole), sent:
        if width * height > wanted.max_pixels or width > _WIDEST_FRAME:
            raise Unmet("max_pixels", f"frames of {width}x{height} are too large")
    is_box_resized = sent != (columns.length, rows.length)
    interpolation = wanted.interpolation if is_box_resized or is_frame_resized else None
    tone_map = "hdr" in wanted.correct and wanted.pixel_format != "gray16"  # That gives the stored values.
    return PictureFormat(
        columns.whole, rows.whole, columns.start, rows.start, columns.length, rows.length,
        wanted.pixel_format, interpolation, wanted.bicubic_chroma,
        list(sent) if is_box_resized else None, tone_map, "interlacing" in wanted.correct,
    )  # fmt: skip
