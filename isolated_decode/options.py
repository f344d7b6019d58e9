"""The keyword options of `read`, `open` and their kin."""

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, get_args

from . import devices
from .common import arguments
from .geometry import Crop, RandomCrop, RandomResizedCrop, Size, checked_crop, checked_size

Interpolation = Literal["bilinear", "bicubic", "area", "lanczos", "nearest"]
PixelFormat = Literal["rgb24", "bgr24", "gray", "rgb48", "gray16"]
Layout = Literal["THWC", "TCHW", "CTHW"]
ArrayKind = Literal["numpy", "torch"]
OnDamage = Literal["raise", "mask", "nearest"]
Correction = Literal["hdr", "aspect", "interlacing"]

HIGHEST_SAMPLE_RATE, MOST_CHANNELS = 1 << 20, 64


@dataclass(frozen=True)
class WithAudio:
    """A value for `audio`: the sound from a clip's first frame to the end of its last.

    It is padded with silence or cut to `length` samples. A video without sound raises `NoAudioError`, or with
    `missing="silence"` gives silence.
    """

    sample_rate: int | None = None
    channels: int | None = None
    length: int | None = None
    missing: Literal["raise", "silence"] = "raise"

    def __post_init__(self) -> None:
        for name, most in (
            ("sample_rate", HIGHEST_SAMPLE_RATE),
            ("channels", MOST_CHANNELS),
            ("length", 1 << 40),
        ):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, arguments.count(name, value, most=most))
        arguments.choice("missing", self.missing, ("raise", "silence"))


class ViewKeywords(TypedDict, total=False):
    """The options in which the views of one read may differ."""

    size: Size
    crop: Crop
    flip: float
    correct: Correction | Literal["all"] | Iterable[Correction] | None
    interpolation: Interpolation
    pixel_format: PixelFormat
    layout: Layout
    audio: WithAudio | None
    seed: int | None


class OptionKeywords(ViewKeywords, total=False):
    output: ArrayKind
    device: str
    on_damage: OnDamage
    stream: int | None
    timeout: float | None
    draft: bool


@dataclass(frozen=True, kw_only=True)
class Options:
    size: Size = None
    crop: Crop = None
    flip: float = 0.0
    correct: tuple[Correction, ...] = ()
    interpolation: Interpolation = "bilinear"
    pixel_format: PixelFormat = "rgb24"
    layout: Layout = "THWC"
    audio: WithAudio | None = None
    seed: int | None = None
    output: ArrayKind = "numpy"
    device: str = "cpu"
    on_damage: OnDamage = "raise"
    stream: int | None = None
    timeout: float | None = None
    draft: bool = False
    # These are not keywords: only the drop-ins set them.
    bicubic_chroma: bool = False
    may_fill_memory: bool = False

    @classmethod
    def checked(cls, keywords: OptionKeywords) -> "Options":
        values = checked_values(keywords, OptionKeywords)
        if values.get("output") == "torch":
            devices.check_can_hold_tensors(values.get("device", "cpu"))
        return cls(**values) if values else DEFAULTS

    @property
    def gives_cuda_tensors(self) -> bool:
        return self.output == "torch" and self.device != "cpu"

    @property
    def is_random(self) -> bool:
        """A function counts, since it may return a random crop."""
        may_be_random = isinstance(self.crop, (RandomCrop, RandomResizedCrop)) or callable(self.crop)
        return may_be_random or 0 < self.flip < 1


DEFAULTS = Options()


def checked_values(keywords: ViewKeywords, kind: type) -> dict[str, Any]:
    """Return a copy of the keywords, which must be among those of this `TypedDict`."""
    values: dict[str, Any] = dict(keywords)
    for name, value in values.items():
        if name not in (known := kind.__annotations__):
            if name in OptionKeywords.__annotations__:
                raise TypeError(f"{name} applies to all views alike; pass it to the read, not to a View")
            raise TypeError(f"there is no option {name!r}; the options are {', '.join(known)}")
        if name in _CHOICES:
            arguments.choice(name, value, get_args(_CHOICES[name]))
        elif value is not None or getattr(DEFAULTS, name) is not None:
            values[name] = _CHECKS[name](value)
    return values


def _is_function(value: Any) -> bool:
    return callable(value) and not isinstance(value, type)


def _corrections(correct: Any) -> tuple[str, ...]:
    known = get_args(Correction)
    if isinstance(correct, Mapping) or not (correct is None or isinstance(correct, Iterable)):
        raise TypeError(f'correct must be "all", a name or a list of names, not {correct!r}')
    names = [correct] if isinstance(correct, str) else list(correct or ())
    for name in names:
        arguments.choice("correct", name, ("all", *known))
    return tuple(name for name in known if name in names or "all" in names)


def _audio(audio: Any) -> WithAudio:
    if not isinstance(audio, WithAudio):
        raise TypeError(f"audio must be a WithAudio(...), not {audio!r}")
    return audio


_CHOICES = {
    "interpolation": Interpolation,
    "pixel_format": PixelFormat,
    "layout": Layout,
    "output": ArrayKind,
    "on_damage": OnDamage,
}
_CHECKS: dict[str, Callable[[Any], Any]] = {
    "size": lambda size: size if _is_function(size) else checked_size(size),
    "crop": lambda crop: crop if _is_function(crop) else checked_crop(crop),
    "flip": lambda flip: float(flip) if arguments.is_bool(flip) else arguments.fraction("flip", flip),
    "correct": _corrections,
    "audio": _audio,
    "seed": functools.partial(arguments.integer, "seed"),
    "device": devices.checked,
    "stream": functools.partial(arguments.count, "stream", least=0),
    "timeout": functools.partial(arguments.positive, "timeout"),
    "draft": functools.partial(arguments.flag, "draft"),
}
