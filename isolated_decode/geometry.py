"""The values of the options `size` and `crop`. `reading/placement` applies them to a video."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from .common import arguments, times
from .results import VideoInfo

_LONGEST_SIDE = 1 << 16
_TRIES_TO_FIT_A_BOX = 10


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


@dataclass(frozen=True)
class Cover:
    """A `size` that keeps the frames' shape, and is the smallest that covers `height` by `width`."""

    height: int
    width: int

    def __post_init__(self) -> None:
        vars(self).update({name: _side(name, getattr(self, name)) for name in ("height", "width")})


class Extent(NamedTuple):
    """How much of the resized frame a crop takes, and where."""

    height: float
    width: float
    position: float | None  # From 0 to 1 along each side that has room. None stands for a random place.


@dataclass(frozen=True)
class RandomCrop:
    """A `crop` of this (height, width) at a random place."""

    size: tuple[int, int]

    def __post_init__(self) -> None:
        vars(self).update(size=_pair("size", self.size))

    def _extent(self, height: int, width: int, draw: Callable[[], float]) -> Extent:
        return Extent(*self.size, None)


@dataclass(frozen=True)
class CropAt:
    """A `crop` of this (height, width) at a `position` from 0 (top and left) to 1 (bottom and right)."""

    size: tuple[int, int]
    position: float

    def __post_init__(self) -> None:
        position = arguments.fraction("position", times.checked("position", self.position))
        vars(self).update(size=_pair("size", self.size), position=position)

    def _extent(self, height: int, width: int, draw: Callable[[], float]) -> Extent:
        return Extent(*self.size, self.position)


@dataclass(frozen=True)
class RandomResizedCrop:
    """A `crop` of a random box, which is resized to this (height, width).

    The box takes a share of the area from within `scale`, and has a width over height from within `ratio`.
    It is drawn as in torchvision: if ten draws do not fit, it is the largest central box of such a ratio.
    """

    size: tuple[int, int]
    scale: tuple[float, float] = (0.08, 1)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)

    def __post_init__(self) -> None:
        scale, ratio = _bounds("scale", self.scale), _bounds("ratio", self.ratio)
        arguments.fraction("scale", scale[0])
        vars(self).update(size=_pair("size", self.size), scale=scale, ratio=ratio)

    def _extent(self, height: int, width: int, draw: Callable[[], float]) -> Extent:
        (least, most), (narrowest, widest) = self.scale, self.ratio
        for _ in range(_TRIES_TO_FIT_A_BOX):
            area = height * width * (least + (most - least) * draw())
            ratio = narrowest * (widest / narrowest) ** draw()
            extent = Extent(math.sqrt(area / ratio), math.sqrt(area * ratio), None)
            if round(extent.height) <= height and round(extent.width) <= width:
                return extent
        return Extent(min(height, width / narrowest), min(width, height * widest), 0.5)


FixedSize: TypeAlias = int | tuple[int, int] | Fit | Cover | None
Size: TypeAlias = FixedSize | Callable[[VideoInfo], FixedSize]
FixedCrop: TypeAlias = tuple[int, int] | RandomCrop | CropAt | RandomResizedCrop | None
Crop: TypeAlias = FixedCrop | Callable[[VideoInfo], FixedCrop]


def checked_size(size: Any) -> FixedSize:
    if size is None or isinstance(size, Fit | Cover):
        return size
    return _pair("size", size) if isinstance(size, tuple | list) else _side("size", size)


def checked_crop(crop: Any) -> FixedCrop:
    if crop is None or isinstance(crop, RandomCrop | CropAt | RandomResizedCrop):
        return crop
    return _pair("crop", crop)


def can_ever_hold(size: FixedSize, height: int, width: int) -> bool:
    """Say whether there is any video whose frames, at this size, have room for `height` by `width`."""
    if isinstance(size, tuple):
        return height <= size[0] and width <= size[1]
    if isinstance(size, Cover):
        return height <= size.height or width <= size.width
    if isinstance(size, Fit):
        is_short_enough = max(height, width) <= (size.max_side or math.inf)
        return is_short_enough and height * width <= (size.max_pixels or math.inf)
    return size is None or min(height, width) <= size


def resized(height: int, width: int, size: FixedSize) -> tuple[int, int]:
    if size is None:
        return height, width
    if isinstance(size, tuple):
        return size
    if isinstance(size, Fit):
        return _fitted(height, width, size), _fitted(width, height, size)
    least_height, least_width = (size.height, size.width) if isinstance(size, Cover) else (size, size)
    is_height_tight = least_height * width >= least_width * height
    new, old = (least_height, height) if is_height_tight else (least_width, width)
    return (2 * height * new + old) // (2 * old), (2 * width * new + old) // (2 * old)


def _fitted(side: int, other: int, fit: Fit) -> int:
    # In integers, so that rounding can never put the result over a bound.
    length = side
    if fit.max_pixels is not None:
        length = min(length, math.isqrt(fit.max_pixels * side // other), fit.max_pixels // fit.multiple_of)
    if fit.max_side is not None:
        length = min(length, fit.max_side * side // max(side, other))
    return max(length // fit.multiple_of, 1) * fit.multiple_of


def _side(name: str, length: Any) -> int:
    return arguments.count(name, length, most=_LONGEST_SIDE)


def _pair(name: str, pair: Any) -> tuple[int, int]:
    height, width = (_side(name, side) for side in _two(name, pair, "(height, width)"))
    return height, width


def _bounds(name: str, pair: Any) -> tuple[float, float]:
    least, most = (arguments.positive(name, bound) for bound in _two(name, pair, "(least, most)"))
    if not least <= most < math.inf:
        raise ValueError(f"{name} must be (least, most), not {pair!r}")
    return least, most


def _two(name: str, pair: Any, form: str) -> tuple[Any, ...]:
    if not isinstance(pair, tuple | list):
        raise TypeError(f"{name} must be {form}, not {type(pair).__name__}")
    if len(pair) != 2:
        raise ValueError(f"{name} must be {form}, not {pair!r}")
    return tuple(pair)
