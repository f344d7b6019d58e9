"""The size of a result's frames, and where they lie in the frames as stored."""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

from numpy.typing import NDArray

from .common import arguments
from .results import VideoInfo


@dataclass(frozen=True, kw_only=True)
class Fit:
    """A `size` that shrinks frames to these bounds, keeping their shape, and rounds down to `multiple_of`.

    No side gets shorter than one `multiple_of`.
    """

    max_pixels: int | None = None
    max_side: int | None = None
    multiple_of: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "multiple_of", arguments.count("multiple_of", self.multiple_of))
        for name, least in (("max_pixels", self.multiple_of**2), ("max_side", self.multiple_of)):
            if (bound := getattr(self, name)) is not None:
                object.__setattr__(self, name, arguments.count(name, bound, least=least))


Size: TypeAlias = int | tuple[int, int] | Fit | None


def resized(height: int, width: int, size: Size) -> tuple[int, int]:
    if size is None:
        return height, width
    if isinstance(size, tuple):
        return size
    if isinstance(size, Fit):
        return _fitted(height, width, size), _fitted(width, height, size)
    short = min(height, width)
    return (2 * height * size + short) // (2 * short), (2 * width * size + short) // (2 * short)


def _fitted(side: int, other: int, fit: Fit) -> int:
    # In integers, so that rounding can never put the result over a bound.
    length = side
    if fit.max_pixels is not None:
        length = min(length, math.isqrt(fit.max_pixels * side // other), fit.max_pixels // fit.multiple_of)
    if fit.max_side is not None:
        length = min(length, fit.max_side * side // max(side, other))
    return max(length // fit.multiple_of, 1) * fit.multiple_of


@dataclass(frozen=True)
class Span:
    """The part of one axis that is kept."""

    scaled: int
    start: int
    length: int

    def reversed(self) -> "Span":
        return Span(self.scaled, self.scaled - self.start - self.length, self.length)


class Geometry:
    """The worker scales and crops frames as they are stored; turning them is left to the copy out."""

    def __init__(self, info: VideoInfo, size: Size, crop: tuple[int, int] | None) -> None:
        self._turns, self._mirrored = info.rotation // 90, info.mirrored
        height, width = resized(info.height, info.width, size)
        self.is_resized = (height, width) != (info.height, info.width)
        self.height, self.width = crop or (height, width)
        if self.height > height or self.width > width:
            raise ValueError(
                f"crop={crop} does not fit in frames of (height, width) {(height, width)}; "
                "pass a size that is at least as large"
            )
        rows = Span(height, (height - self.height) // 2, self.height)
        columns = Span(width, (width - self.width) // 2, self.width)
        for _ in range(self._turns):
            rows, columns = columns.reversed(), rows
        self.stored_rows = rows
        self.stored_columns = columns.reversed() if self._mirrored else columns

    def as_stored(self, frames: NDArray[Any]) -> NDArray[Any]:
        """Return a view of upright THWC frames in the stored orientation."""
        for _ in range(self._turns):
            frames = frames[:, :, ::-1].swapaxes(1, 2)
        return frames[:, :, ::-1] if self._mirrored else frames
