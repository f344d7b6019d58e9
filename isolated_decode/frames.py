"""What a read asks for: the `frames` argument, and views, each of which is some frames with their options.

Both are checked and seeded when the call is made, and resolved once the video is known.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, SupportsIndex, TypeAlias, Unpack, cast, get_args

import numpy as np
from numpy.typing import NDArray

from isolated_decode_worker.wire.selections import MOST_FRAMES_SELECTED, Selection

from .common import arguments, draws
from .errors import naming
from .options import Options, ViewKeywords, checked_values
from .results import Indices
from .selections import BuiltIn, ClipAt, Keyframes, RandomClip, Uniform, affordable

Frames: TypeAlias = SupportsIndex | slice | Sequence[int] | NDArray[Any] | Callable[[Any], Any] | None
# These need no more than the worker that is at hand.
Plain: TypeAlias = slice | Indices | BuiltIn | None
Checked: TypeAlias = Plain | Callable[[Any], Any]

_BUILT_IN = frozenset(get_args(BuiltIn))
_BEYOND_ANY_VIDEO = 1 << 62
_FEW = 64  # So many numbers are checked faster in Python than in numpy.


def checked(frames: Frames) -> Checked:
    """Return a copy that the caller cannot change."""
    if isinstance(frames, type):
        raise TypeError(f"frames must be an instance such as {frames.__name__}(...), not the class")
    return frames if frames is None or callable(frames) else _explicit(frames)


def is_random(frames: Checked) -> bool:
    """Say whether this is a built-in selection that needs the read's seed."""
    return type(frames) in _BUILT_IN and cast(BuiltIn, frames)._is_random


def is_users_selection(frames: Checked) -> bool:
    return callable(frames) and type(frames) not in _BUILT_IN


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
            None if part is None else _bounded(arguments.integer("a slice index", part)) for part in parts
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
    return np.fromiter(map(_bounded, whole), np.int64)


def _bounded(number: int) -> int:
    return max(-_BEYOND_ANY_VIDEO, min(number, _BEYOND_ANY_VIDEO))


def is_single(frames: Any) -> bool:
    return hasattr(frames, "__index__") and getattr(frames, "ndim", 0) == 0


def needs_times(frames: Plain) -> bool:
    """Say whether choosing them looks at the video's timestamps or keyframes."""
    if isinstance(frames, Uniform):
        return frames.snap or frames.start is not None or frames.end is not None
    return frames.fps is not None if isinstance(frames, RandomClip | ClipAt) else callable(frames)


def needs_keyframes(frames: Plain) -> bool:
    return isinstance(frames, Keyframes) or bool(getattr(frames, "snap", False))


def sendable(frames: Plain, seed: int | None) -> Selection:
    """Return the frames as `wire.selections.choose` takes them, with any draws made from the seed."""
    if isinstance(frames, np.ndarray):
        return "numbers", frames.tobytes()
    if frames is None:
        return "slice", None, None, None
    if isinstance(frames, slice):
        return "slice", frames.start, frames.stop, frames.step
    return frames._sendable(seed)


class View:
    """One clip for `read_views`. Its options take the place of those that the read has."""

    def __init__(self, frames: Frames = None, **options: Unpack[ViewKeywords]) -> None:
        self.frames = checked(frames)
        self.options: dict[str, Any] = checked_values(options, ViewKeywords)

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self.options.items())
        return f"View({self.frames!r}{options})"


class SeededView(NamedTuple):
    """A view as a request holds it, with all its options and its seed."""

    frames: Checked
    options: Options
    seed: int | None  # None if none was given, and nothing built in needs one.


def seeded(frames: Checked, options: Options, seed: int | None) -> SeededView:
    """Draw a seed now, on the caller's thread, so that neither retries nor scheduling can change it."""
    if seed is None and (options.is_random or is_random(frames)):
        seed = draws.new_seed()
    return SeededView(frames, options, seed)


def seeded_views(views: Iterable[View], shared: Options) -> list[SeededView]:
    """The first view draws what a lone read with that seed would. The others have draws of their own."""
    result = []
    for number, view in enumerate(checked_views(views)):
        seed = view.options.get("seed")
        if seed is None and shared.seed is not None:
            seed = draws.derived(shared.seed, f"view {number}") if number else shared.seed
        options = dataclasses.replace(shared, **view.options) if view.options else shared
        result.append(seeded(view.frames, options, seed))
    return result


def checked_views(views: Iterable[View]) -> list[View]:
    listed = list(views) if isinstance(views, Iterable) else None
    if listed is None or not all(isinstance(view, View) for view in listed):
        raise TypeError("views must be a list of View(frames, ...)")
    if not listed:
        raise ValueError("views must hold at least one View")
    return listed
