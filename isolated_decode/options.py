"""The keyword options of `read`, `open` and their kin."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, get_args

from .common import arguments, devices
from .geometry import Fit, Size

Interpolation = Literal["bilinear", "bicubic", "area", "lanczos", "nearest"]
PixelFormat = Literal["rgb24", "bgr24", "gray", "rgb48"]
Layout = Literal["THWC", "TCHW", "CTHW"]
ArrayKind = Literal["numpy", "torch"]
OnDamage = Literal["raise", "mask", "nearest"]

_LONGEST_SIDE = 1 << 16


class OptionKeywords(TypedDict, total=False):
    size: Size
    crop: tuple[int, int] | None
    interpolation: Interpolation
    pixel_format: PixelFormat
    layout: Layout
    output: ArrayKind
    device: str
    on_damage: OnDamage
    stream: int | None
    timeout: float | None
    draft: bool


@dataclass(frozen=True, kw_only=True)
class Options:
    size: Size = None
    crop: tuple[int, int] | None = None
    interpolation: Interpolation = "bilinear"
    pixel_format: PixelFormat = "rgb24"
    layout: Layout = "THWC"
    output: ArrayKind = "numpy"
    device: str = "cpu"
    on_damage: OnDamage = "raise"
    stream: int | None = None
    timeout: float | None = None
    draft: bool = False
    bicubic_chroma: bool = False  # Not a keyword: only the torchcodec drop-in sets it.

    @classmethod
    def checked(cls, keywords: OptionKeywords) -> "Options":
        known = OptionKeywords.__annotations__
        values: dict[str, Any] = dict(keywords)
        for name, value in values.items():
            if name not in known:
                raise TypeError(f"there is no option {name!r}; the options are {', '.join(known)}")
            if name in _CHOICES:
                arguments.choice(name, value, get_args(_CHOICES[name]))
            elif value is not None or name in ("device", "draft"):
                values[name] = _CHECKS[name](value)
        if values.get("output") == "torch":
            devices.check_can_hold_tensors(values.get("device", "cpu"))
        return cls(**values)


def _size(size: Any) -> Size:
    if isinstance(size, Fit):
        return size
    if isinstance(size, tuple | list):
        return _pair("size", size)
    return arguments.count("size", size, most=_LONGEST_SIDE)


def _draft(draft: Any) -> bool:
    if not arguments.is_bool(draft):
        raise TypeError(f"draft must be True or False, not {draft!r}")
    return bool(draft)


def _pair(name: str, pair: Any) -> tuple[int, int]:
    if not isinstance(pair, tuple | list):
        raise TypeError(f"{name} must be (height, width), not {type(pair).__name__}")
    if len(pair) != 2:
        raise ValueError(f"{name} must be (height, width), not {pair!r}")
    height, width = (arguments.count(name, side, most=_LONGEST_SIDE) for side in pair)
    return height, width


_CHOICES = {
    "interpolation": Interpolation,
    "pixel_format": PixelFormat,
    "layout": Layout,
    "output": ArrayKind,
    "on_damage": OnDamage,
}
_CHECKS: dict[str, Callable[[Any], Any]] = {
    "size": _size,
    "device": devices.checked,
    "draft": _draft,
    "crop": lambda crop: _pair("crop", crop),
    "stream": lambda stream: arguments.count("stream", stream, least=0),
    "timeout": lambda timeout: arguments.positive("timeout", timeout),
}
