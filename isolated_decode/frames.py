"""The `frames` argument: checked when the call is made, and resolved once the video's length is known."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, SupportsIndex, TypeAlias, cast, get_args

import numpy as np
from numpy.typing import NDArray

from .common import arguments
from .errors import FrameOutOfRangeError, naming
from .selections import (
    MOST_FRAMES_SELECTED,
    BuiltIn,
    Indices,
    RandomClip,
    Timeline,
    Uniform,
    affordable,
    draw_seed,
)

Frames: TypeAlias = SupportsIndex | slice | Sequence[int] | NDArray[Any] | Callable[[Any], Any] | None
# These need no more than the worker that is at hand.
Plain: TypeAlias = slice | Indices | BuiltIn | None
Checked: TypeAlias = Plain | Callable[[Any], Any]

_BEYOND_ANY_VIDEO = 1 << 62
_FEW = 64  # So many numbers are checked faster in Python than in numpy.


def checked(frames: Frames) -> Checked:
    """Return a copy that the caller cannot change."""
    if isinstance(frames, type):
        raise TypeError(f"frames must be an instance such as {frames.__name__}(...), not the class")
    return frames if frames is None or callable(frames) else _explicit(frames)


def with_draw_made(frames: Checked) -> Checked:
    """Make a random draw now, on this thread, so that neither retries nor scheduling can change it."""
    if type(frames) is RandomClip and frames.seed is None:
        return dataclasses.replace(frames, seed=draw_seed())
    return frames


def is_users_selection(frames: Checked) -> bool:
    return callable(frames) and type(frames) not in get_args(BuiltIn)


def made_plain(frames: Checked, reader: Any, label: str) -> Plain:
    """Run a user's own selection on the reader."""
    if not callable(frames):
        return frames
    if is_users_selection(frames):
        with naming(label):
            return _explicit(frames(reader))
    return cast(Plain, with_draw_made(frames))


def _explicit(frames: Any) -> slice | Indices:
    few = [frames] if type(frames) is int else frames
    if (
        type(few) is list
        and len(few) <= _FEW
        and all(type(n) is int and 0 <= n < _BEYOND_ANY_VIDEO for n in few)
    ):
        return np.array(few, np.int64)
    if isinstance(frames, slice):
        parts = (frames.start, frames.stop, frames.step)
        start, stop, step = (
            None if part is None else arguments.integer("a slice index", part) for part in parts
        )
        if step == 0:
            raise ValueError("a slice's step must not be 0")
        return slice(start, stop, step)
    if isinstance(frames, np.ndarray) and frames.dtype.kind == "i" and frames.ndim == 1:
        return frames.astype(np.int64)
    if getattr(frames, "ndim", 0) > 1:
        raise ValueError(f"frame indices must be 1-D, not of shape {tuple(frames.shape)}")
    values = frames.tolist() if hasattr(frames, "tolist") else frames
    if isinstance(values, str | bytes) or not isinstance(values, Sequence | Iterator):
        values = [values]
    if isinstance(values, Iterator):
        values = list(itertools.islice(values, MOST_FRAMES_SELECTED + 1))
    affordable(len(values))
    whole = (value if type(value) is int else arguments.integer("a frame index", value) for value in values)
    return np.fromiter((max(-_BEYOND_ANY_VIDEO, min(value, _BEYOND_ANY_VIDEO)) for value in whole), np.int64)


def is_single(frames: Any) -> bool:
    return hasattr(frames, "__index__") and getattr(frames, "ndim", 0) == 0


def needs_times(frames: Plain) -> bool:
    """Say whether `resolve` will look at the video's timestamps or keyframes."""
    if isinstance(frames, Uniform):
        return frames.snap or frames.start is not None or frames.end is not None
    return callable(frames) and not isinstance(frames, RandomClip)


def resolve(frames: Plain, video: Timeline) -> range | Indices:
    """A slice stays a range, so that its size can be refused before it takes any memory."""
    length = len(video)
    if frames is None or isinstance(frames, slice):
        return range(length)[frames or slice(None)]
    if callable(frames):
        return frames(video)
    if len(frames) <= _FEW and all(0 <= frame < length for frame in frames.tolist()):
        return frames
    outside = frames[(frames < -length) | (frames >= length)]
    if outside.size:
        raise FrameOutOfRangeError(f"there is no frame {outside[0]}; the video has {length} frames")
    return np.where(frames < 0, frames + length, frames)
