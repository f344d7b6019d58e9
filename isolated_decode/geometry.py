"""The values of the options `size` and `crop`. `wire/placement` applies them to a video."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from .common import arguments, times
from .results import VideoInfo

_LONGEST_SIDE = 1 << 16


@dataclass(frozen=True, kw_only=True)
class Fit:
    """A `size` that shrinks frames to these bounds, keeping their shape, and rounds down to `multiple_of`.

    No side gets shorter than one `multiple_of`. With `min_pixels`, it is the rule of Qwen-VL: smaller frames
    grow to that many pixels, and a frame within the bounds is rounded to the nearest multiple. If no size
    meets every bound, the upper bounds hold.
    """

    min_pixels: int | None = None
    max_pixels: int | None = None
    max_side: int | None = None
    multiple_of: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "multiple_of", arguments.count("multiple_of", self.multiple_of))
        for name, least in (("max_pixels", self.multiple_of**2), ("max_side", self.multiple_of)):
            if (bound := getattr(self, name)) is not None:
                object.__setattr__(self, name, arguments.count(name, bound, least=least))
        if self.min_pixels is not None:
            most = self.max_pixels or (self.max_side or _LONGEST_SIDE) ** 2
            object.__setattr__(self, "min_pixels", arguments.count("min_pixels", self.min_pixels, most=most))


@dataclass(frozen=True)
class Cover:
    """A `size` that keeps the frames' shape, and is the smallest that covers `height` by `width`."""

    height: int
    width: int

    def __post_init__(self) -> None:
        vars(self).update({name: _side(name, getattr(self, name)) for name in ("height", "width")})


@dataclass(frozen=True)
class RandomCrop:
    """A `crop` of this (height, width) at a random place."""

    size: tuple[int, int]

    def __post_init__(self) -> None:
        vars(self).update(size=_pair("size", self.size))


@dataclass(frozen=True)
class CropAt:
    """A `crop` of this (height, width) at a `position` from 0 (top and left) to 1 (bottom and right)."""

    size: tuple[int, int]
    position: float

    def __post_init__(self) -> None:
        position = arguments.fraction("position", times.checked("position", self.position))
        vars(self).update(size=_pair("size", self.size), position=position)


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


def sendable_size(size: FixedSize) -> tuple[Any, ...] | None:
    if isinstance(size, Fit):
        return "fit", size.min_pixels, size.max_pixels, size.max_side, size.multiple_of
    if isinstance(size, Cover):
        return "cover", size.height, size.width
    if isinstance(size, tuple):
        return "stretch", *size
    return None if size is None else ("cover", size, size)


def sendable_crop(crop: FixedCrop) -> tuple[Any, ...] | None:
    if isinstance(crop, RandomResizedCrop):
        return "resized", *crop.size, crop.scale, crop.ratio
    if isinstance(crop, RandomCrop):
        return "random", *crop.size
    if isinstance(crop, CropAt):
        return "at", *crop.size, crop.position
    return None if crop is None else ("centre", *crop)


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
