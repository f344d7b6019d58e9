"""Which part of a video's frames a view shows, and at what size."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

from ..common import draws
from ..errors import FrameTooSmallError, VideoError, advising
from ..geometry import CropAt, RandomResizedCrop, can_ever_hold, checked_crop, checked_size, resized
from ..options import Options
from ..results import VideoInfo

_MOST_STRETCH = 256  # Any more is nonsense in the header.
_SLACK_PIXELS = 0.01  # As a float, a position of 0.7 is a little less, which must not cost a pixel.


class Span(NamedTuple):
    """A part of one axis."""

    whole: int
    start: int
    length: int

    def reversed(self) -> "Span":
        return Span(self.whole, self.whole - self.start - self.length, self.length)


class Placement:
    """All is as displayed, that is, upright.

    The frame is scaled to the `whole` of `rows` and `columns`, and their part is cut out. That part is then
    resized to `height` by `width`. At most one of the two scalings changes anything.
    """

    def __init__(self, info: VideoInfo, margins: list[int], options: Options, seed: int | None) -> None:
        seen, rows, columns = info, Span(info.height, 0, info.height), Span(info.width, 0, info.width)
        if "aspect" in options.correct:
            seen, rows, columns = _as_seen(info, margins)
        size = checked_size(options.size(seen)) if callable(options.size) else options.size
        asked = checked_crop(options.crop(seen)) if callable(options.crop) else options.crop
        height, width = resized(seen.height, seen.width, size)
        crop = asked or (height, width)
        self.height, self.width = crop if isinstance(crop, tuple) else crop.size
        if (self.height > height or self.width > width) and not isinstance(crop, RandomResizedCrop):
            raise _too_small((self.height, self.width), (height, width), options)
        self.is_flipped = options.flip == 1 or (options.flip > 0 and _draw(seed, "flip")() < options.flip)

        is_whole = (rows.length, columns.length) == (info.height, info.width)
        if asked or not is_whole:
            draw = _draw(seed, "crop")
            extent = (CropAt(crop, 0.5) if isinstance(crop, tuple) else crop)._extent(height, width, draw)
            rows = _part(rows, extent.height / height, extent.position, draw)
            columns = _part(columns, extent.width / width, extent.position, draw)
        self.box = rows.start, columns.start, rows.length, columns.length
        # A centre crop is cut after scaling, so that it equals the middle of an uncropped read.
        if is_whole and isinstance(crop, tuple):
            rows = Span(height, (height - self.height) // 2, self.height)
            columns = Span(width, (width - self.width) // 2, self.width)
        self.rows, self.columns = rows, columns


def as_stored(info: VideoInfo, rows: Span, columns: Span) -> tuple[Span, Span]:
    for _ in range(info.rotation // 90):
        rows, columns = columns.reversed(), rows
    return rows, columns.reversed() if info.mirrored else columns


def _as_seen(info: VideoInfo, margins: list[int]) -> tuple[VideoInfo, Span, Span]:
    """Return the picture without the container's margins and with square pixels, and where it lies."""
    if not margins:
        raise VideoError(
            'correct="aspect" cannot read a container\'s crop with this version of av; install 18.1.1'
        )
    is_sideways = info.rotation % 180
    height, width = (info.width, info.height) if is_sideways else (info.height, info.width)
    top, bottom, left, right = margins
    rows, columns = Span(height, top, height - top - bottom), Span(width, left, width - left - right)
    # As players do, stretch the stored rows and keep their number.
    aspect = info.sample_aspect_ratio if 1 / _MOST_STRETCH < info.sample_aspect_ratio < _MOST_STRETCH else 1
    stretch = 1 / aspect if is_sideways else aspect
    shape = rows.length, max(round(columns.length * stretch), 1)
    columns = columns.reversed() if info.mirrored else columns
    for _ in range(info.rotation // 90):
        rows, columns, shape = columns, rows.reversed(), shape[::-1]
    return dataclasses.replace(info, height=shape[0], width=shape[1], sample_aspect_ratio=1.0), rows, columns


def _draw(seed: int | None, purpose: str) -> Callable[[], float]:
    return draws.stream(seed or 0, purpose).random  # There is no seed only if nothing will be drawn.


def _part(span: Span, share: float, position: float | None, draw: Callable[[], float]) -> Span:
    length = min(max(round(share * span.length), 1), span.length)
    room = span.length - length
    offset = draw() * (room + 1) if position is None else position * room + _SLACK_PIXELS
    return Span(span.whole, span.start + math.floor(offset), length)


def _too_small(crop: tuple[int, int], frame: tuple[int, int], options: Options) -> ValueError:
    cause = f"crop={crop} does not fit in frames of (height, width) {frame}"
    advice = f"pass a size that is at least as large, such as Cover{crop}"
    if callable(options.size) or callable(options.crop) or can_ever_hold(options.size, *crop):
        return advising(FrameTooSmallError(cause), advice)
    return ValueError(f"{cause}; {advice}")  # No video would do, so this is the caller's mistake.
