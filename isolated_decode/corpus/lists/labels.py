"""Sources, labels and kept columns, from class folders or from a list file."""

import logging
import os
import re
import unicodedata
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from ... import Segment
from ...errors import naming
from .. import lists
from ..folders import walk
from . import VIDEO_EXTENSIONS, Column, ListFile, error_at
from .names import END_NAME, LABEL_NAMES, NOT_IN_SECONDS, START_NAME, TEXT_NAME, lists_shots, plain

_log = logging.getLogger(__package__)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_SEVERAL_NUMBERS = re.compile(r"\[.*\]|[-+]?[\d.]+([\s,;]+[-+]?[\d.]+)+")
_FEWEST_WORDS_OF_A_SENTENCE = 4


class Listing(NamedTuple):
    sources: Sequence[str | Segment]
    labels: Sequence[float] | None
    classes: list[str] | None
    kept: Sequence[tuple[Any, ...]] = ()
    """For each source, the cells of the kept columns."""


def of_folder(root: str, classes: Sequence[str] | None) -> Listing:
    names = sorted(name for name in os.listdir(root) if not _is_hidden(name))
    folders = [name for name in names if os.path.isdir(os.path.join(root, name))]
    numbers = _numbered(folders if classes is None else classes)
    paths: list[str] = []
    labels: list[int] = []
    for name in folders:
        folder = os.path.join(root, name)
        found = [] if os.path.samefile(folder, root) else _videos_under(folder)  # It may be a link back up.
        if found and name not in numbers:
            raise ValueError(f"the folder {name!r} in {root!r} is not one of the classes given")
        paths += found
        labels += [numbers[name] for _ in found]
    if not paths:
        raise ValueError(f"there are no videos in the sub-folders of {root!r}; each class needs a sub-folder")
    if loose := [name for name in names if _is_video(name) and name not in folders]:
        _log.warning(
            "left out %d videos of %r that are in no class's folder: %r", len(loose), root, loose[:3]
        )
    return Listing(paths, labels, list(numbers))


def _is_hidden(name: str) -> bool:
    """Hidden names are no data: macOS leaves "._clip.mp4", and Jupyter ".ipynb_checkpoints"."""
    return name.startswith(".") or name == "__MACOSX"


def _videos_under(root: str) -> list[str]:
    paths: list[str] = []
    for folder in walk(None, root, _is_hidden):
        if folder.failure:
            with naming(folder.path):
                raise folder.failure
        paths += (os.path.join(folder.path, name) for name in folder.names if _is_video(name))
    return sorted(paths, key=lambda path: path.split(os.sep))


def _is_video(name: str) -> bool:
    return name.lower().endswith(VIDEO_EXTENSIONS)


def of_list(
    file: ListFile,
    *,
    root: str | None,
    classes: Sequence[str] | None,
    path_column: Column | None,
    label_column: Column | Literal[False] | None,
    start_column: Column | Literal[False] | None,
    end_column: Column | Literal[False] | None,
    keep: Sequence[Column],
    other_keys: Sequence[str],
    encoding: str | None,
    start_frame_column: Column | Literal[False] | None = None,
    end_frame_column: Column | Literal[False] | None = None,
) -> Listing:
    bounds = start_column, end_column, start_frame_column, end_frame_column
    if any(column is True for column in bounds):
        raise TypeError("start_column, end_column and their kin take a column's name or position, not True")
    start, end, start_frame, end_frame = (None if column is False else column for column in bounds)
    is_uncut = {*map(type, bounds)} - {type(None)} == {bool}
    # Not for a pipe, which can be read only once.
    if root is None and isinstance(file, str | os.PathLike) and os.path.isfile(file):
        root = lists.root_of(file, path_column, encoding)
    sources: list[str | Segment] = []
    labels: list[str | None] = []
    kept: list[tuple[Any, ...]] = []
    first_lines: dict[str | None, int] = {}
    for row in lists.read_rows(
        file,
        root=root or "",
        path_column=path_column,
        label_column=label_column,
        start_column=start,
        end_column=end,
        start_frame_column=start_frame,
        end_frame_column=end_frame,
        keep=keep,
        encoding=encoding,
    ):
        sources.append(row.path if is_uncut else _source_of(row))
        labels.append(row.label)
        kept.append(row.kept)
        first_lines.setdefault(row.label, row.line)
    if not sources:
        raise error_at(file, 1, "it lists no videos")
    lines = {text: line for text, line in first_lines.items() if text is not None}
    if cause := _unused_bounds(row.header, bounds, keep):
        raise error_at(file, None, cause)
    is_guessed = label_column is None and classes is None and not all(map(_NUMBER.fullmatch, lines))
    if is_guessed and (cause := _text_as_label(row.header, row.label_at, lines.keys(), len(sources))):
        raise error_at(file, None, cause)
    if cause := _hidden_column(row.header, row.path_at, other_keys, keep):
        _log.warning("%s", error_at(file, None, cause))
    if not lines:
        return Listing(sources, None, None if classes is None else list(_numbered(classes)), kept)
    if None in first_lines:
        raise error_at(file, first_lines[None], "it has no label, though other lines do")
    meanings, classes = _meanings(file, lines, classes)
    return Listing(sources, [meanings[str(label)] for label in labels], classes, kept)


def _source_of(row: lists.Row) -> str | Segment:
    if isinstance(row.span, slice):
        return Segment(row.path, frames=row.span)
    return row.path if row.span is None else Segment(row.path, *row.span)


def _unused_bounds(
    header: list[str], bounds: Sequence[Column | Literal[False] | None], keep: Sequence[Column]
) -> str | None:
    """Only the user knows whether to cut: Kinetics and others have such columns for files that are cut."""
    if any(column is False for column in bounds) or lists_shots(header):
        return None
    kept = {plain(column) for column in keep if isinstance(column, str)}
    names = [name for place, name in enumerate(header) if place not in keep and plain(name) not in kept]
    has_times, has_frames = (any(column is not None for column in pair) for pair in (bounds[:2], bounds[2:]))
    # Frames are exact, so they are preferred, if their names promise that the end is exclusive.
    prefers_frames = has_frames or (not has_times and {"startframe", "endframe"} <= set(map(plain, names)))
    unused = {}
    for place, (side, pattern) in enumerate((("start", START_NAME), ("end", END_NAME))):
        found = [name for name in names if pattern.fullmatch(plain(name))]
        if found and bounds[place] is None and bounds[place + 2] is None:
            name = min(found, key=lambda name: bool(NOT_IN_SECONDS.fullmatch(plain(name))) != prefers_frames)
            unused[f"{side}_frame_column" if "frame" in plain(name) else f"{side}_column"] = name
    if not unused:
        return None
    remedy = ", ".join(f"{argument}={name!r}" for argument, name in unused.items())
    if any(NOT_IN_SECONDS.fullmatch(plain(name)) and "frame" not in plain(name) for name in unused.values()):
        remedy = "columns of seconds as start_column= and end_column="
    return (
        f"it is unclear whether to cut its videos at {' and '.join(map(repr, unused.values()))}; "
        f"to cut them, pass {remedy}, or if the files are cut already, pass {next(iter(unused))}=False"
    )


def _text_as_label(header: list[str], place: int | None, labels: Collection[str], rows: int) -> str | None:
    """`labels` are the distinct values in the column at `place`, which was taken as the label unasked."""
    name = header[place] if place is not None and place < len(header) else ""
    sentences = sum(len(label.split()) >= _FEWEST_WORDS_OF_A_SENTENCE for label in labels)
    # A class's name can be a sentence too, but then many rows share it.
    if plain(name) in LABEL_NAMES or not (TEXT_NAME.fullmatch(plain(name)) or 2 * sentences > rows):
        return None
    column = repr(name or place)
    return (
        f"it is unclear whether column {column} holds captions or the names of classes; "
        f"to get the text, pass keep=[{column}], or if they are classes, pass label_column={column}"
    )


def _hidden_column(
    header: list[str], path_at: int, keys: Collection[str], keep: Collection[Column]
) -> str | None:
    """`keys` are kept too, but mean something other than a column."""
    for place, name in enumerate(header):
        if name in keys and place != path_at and place not in keep:
            return f"keep=[{name!r}] is not its column of that name; to get the column, add {place} to keep"
    return None


def _meanings(
    file: ListFile, lines: dict[str, int], classes: Sequence[str] | None
) -> tuple[dict[str, float], list[str] | None]:
    """Return the value of each label as it is written, and the classes' names if there are any."""
    numbers = {text: float(text) for text in lines if _NUMBER.fullmatch(text)}
    if classes is not None:
        known = _numbered(classes)
        if not lines.keys() <= known.keys() and len(numbers) == len(lines):  # The list has their numbers.
            known = {text: int(value) for text, value in numbers.items() if value in range(len(known))}
        if unknown := [text for text in lines if text not in known]:
            raise error_at(file, lines[unknown[0]], f"{unknown[0]!r} is not one of the classes given")
        return dict(known), list(classes)
    if len(numbers) == len(lines):
        if all(value.is_integer() for value in numbers.values()):
            return {text: int(Decimal(text)) for text in numbers}, None  # A float would round a long id.
        return numbers, None
    spellings: dict[str, str] = {}
    for text, line in lines.items():
        if _SEVERAL_NUMBERS.fullmatch(text):
            cause = f"{text!r} is not one label; write a number as 1234.5, or pass several as labels="
            raise error_at(file, line, cause)
        if numbers and text not in numbers:
            cause = f"{text!r} is not a number, though other labels are; if all are names, pass classes="
            raise error_at(file, line, cause)
        if (other := spellings.setdefault(_loosely(text), text)) != text:
            cause = f"{text!r} may be {other!r}; spell them alike, or pass classes= to keep them apart"
            raise error_at(file, line, cause)
    return dict(_numbered(sorted(lines))), sorted(lines)


def _loosely(name: str) -> str:
    return re.sub(r"[\s._-]", "", unicodedata.normalize("NFKC", name).casefold())


def _numbered(classes: Sequence[str]) -> dict[str, int]:
    numbers = {name: number for number, name in enumerate(classes)}
    if isinstance(classes, str) or len(numbers) < len(classes):
        raise ValueError("classes must be a list of distinct names")
    return numbers
