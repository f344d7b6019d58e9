"""The `frames` argument: checked when the call is made, and resolved once the video's length is known."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, SupportsIndex, TypeAlias, cast, get_args

import numpy as np
from numpy.typing import NDArray

from .common import arguments, draws
from .errors import FrameOutOfRangeError, naming
from .selections import MOST_FRAMES_SELECTED, BuiltIn, ClipAt, RandomClip, Uniform, affordable
from .timeline import Indices, Timeline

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


def is_random(frames: Checked) -> bool:
    """Say whether this is a built-in selection that needs the read's seed."""
    if type(frames) is RandomClip:
        return frames.seed is None
    return type(frames) is Uniform and frames.jitter


def is_users_selection(frames: Checked) -> bool:
    return callable(frames) and type(frames) not in get_args(BuiltIn)


def made_plain(frames: Checked, seed: int | None, reader: Any, label: str) -> Plain:
    """Run a user's own selection on the reader."""
    if not is_users_selection(frames):
        return cast(Plain, frames)
    with naming(label), draws.following(seed):
        return _explicit(cast(Callable[[Any], Any], frames)(reader))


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
    return frames.fps is not None if isinstance(frames, RandomClip | ClipAt) else callable(frames)


def resolve(frames: Plain, seed: int | None, video: Timeline) -> range | Indices:
    """A slice stays a range, so that its size can be refused before it takes any memory."""
    length = len(video)
    if frames is None or isinstance(frames, slice):
        return range(length)[frames or slice(None)]
    if callable(frames):
        if seed is not None and is_random(frames):
            return cast(RandomClip | Uniform, frames)._drawn(video, seed)
        return frames(video)
    if len(frames) <= _FEW and all(0 <= frame < length for frame in frames.tolist()):
        return frames
    outside = frames[(frames < -length) | (frames >= length)]
    if outside.size:
        raise FrameOutOfRangeError(f"there is no frame {outside[0]}; the video has {length} frames")
    return np.where(frames < 0, frames + length, frames)
