"""A view is one clip of a read: some frames, and the options for their pictures."""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple, Unpack

from . import frames as frames_argument
from .common import draws
from .frames import Checked, Frames
from .options import Options, ViewKeywords, checked_values


class View:
    """One clip for `read_views`. Its options take the place of those that the read has."""

    def __init__(self, frames: Frames = None, **options: Unpack[ViewKeywords]) -> None:
        self.frames = frames_argument.checked(frames)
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
    if seed is None and (options.is_random or frames_argument.is_random(frames)):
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
