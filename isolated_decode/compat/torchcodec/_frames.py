"""What the decoders return."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from typing import Any

from torch import Tensor


@dataclass(repr=False)
class Record:
    """Prints a line for each field, as torchcodec's results do."""

    def __repr__(self) -> str:
        shown = {field.name: getattr(self, field.name) for field in fields(self)}
        if "data" in shown:
            shown = {"data (shape)": shown.pop("data").shape, **shown}
        return f"{type(self).__name__}:\n" + "".join(f"  {name}: {value}\n" for name, value in shown.items())


class _Unpackable(Record, Iterable[Any]):
    def __iter__(self) -> Iterator[Any]:
        return (getattr(self, field.name) for field in fields(self))


@dataclass(repr=False)
class Frame(_Unpackable):
    data: Tensor
    pts_seconds: float
    duration_seconds: float

    def __post_init__(self) -> None:
        _check_dimensions(self.data, self.data.ndim == 3, "3")
        self.pts_seconds, self.duration_seconds = float(self.pts_seconds), float(self.duration_seconds)


@dataclass(repr=False)
class FrameBatch(_Unpackable):
    """Frames under any number of leading dimensions, which the times share."""

    data: Tensor
    pts_seconds: Tensor
    duration_seconds: Tensor

    def __post_init__(self) -> None:
        _check_dimensions(self.data, self.data.ndim >= 3, "at least 3")
        shapes = self.data.shape[:-3], self.pts_seconds.shape, self.duration_seconds.shape
        if len(set(shapes)) > 1:
            raise ValueError(
                "the leading dimensions of the inputs do not match: data, pts_seconds and duration_seconds "
                f"have {', '.join(str(tuple(shape)) for shape in shapes)}"
            )

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, key: Any) -> "FrameBatch":
        return FrameBatch(self.data[key], self.pts_seconds[key], self.duration_seconds[key])

    def __iter__(self) -> Iterator["FrameBatch"]:
        return map(FrameBatch, self.data, self.pts_seconds, self.duration_seconds)


@dataclass(repr=False)
class AudioSamples(_Unpackable):
    data: Tensor
    pts_seconds: float
    duration_seconds: float
    sample_rate: int

    def __post_init__(self) -> None:
        _check_dimensions(self.data, self.data.ndim == 2, "2")
        self.pts_seconds, self.sample_rate = float(self.pts_seconds), int(self.sample_rate)


def _check_dimensions(data: Tensor, is_right: bool, expected: str) -> None:
    if not is_right:
        raise ValueError(f"data must be {expected}-dimensional, not of shape {tuple(data.shape)}")
