"""Sources, labels and kept columns, from class folders or from a list file."""

import functools
import logging
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from ... import Segment
from .. import lists
from . import VIDEO_EXTENSIONS, Column, ListFile, error_at

_log = logging.getLogger(__package__)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_SEVERAL_NUMBERS = re.compile(r"\[.*\]|[-+]?[\d.]+([\s,;]+[-+]?[\d.]+)+")


class Listing(NamedTuple):
    sources: Sequence[str | Segment]
    labels: Sequence[float] | None
    classes: list[str] | None
    kept: Sequence[tuple[Any, ...]] = ()
    """For each source, the cells of the kept columns."""


def of_folder(root: str, classes: Sequence[str] | None) -> Listing:
    entries = _visible(root)
    folders = [entry.name for entry in entries if entry.is_dir()]
    numbers = _numbered(folders if classes is None else classes)
    paths: list[str] = []
    labels: list[int] = []
    for name in folders:
        found = list(_videos_under(os.path.join(root, name), {os.path.realpath(root)}))
        if found and name not in numbers:
            raise ValueError(f"the folder {name!r} in {root!r} is not one of the classes given")
        paths += found
        labels += [numbers[name] for _ in found]
    if not paths:
        raise ValueError(f"there are no videos in the sub-folders of {root!r}; each class needs a sub-folder")
    if loose := [entry.name for entry in entries if entry.is_file() and _is_video(entry.name)]:
        _log.warning(
            "left out %d videos of %r that are in no class's folder: %r", len(loose), root, loose[:3]
        )
    return Listing(paths, labels, list(numbers))


def _visible(folder: str) -> list[os.DirEntry[str]]:
    """Hidden names are no data: macOS leaves "._clip.mp4", and Jupyter ".ipynb_checkpoints"."""
    with os.scandir(folder) as entries:
        kept = (entry for entry in entries if not entry.name.startswith(".") and entry.name != "__MACOSX")
        return sorted(kept, key=lambda entry: entry.name)


def _videos_under(folder: str, above: set[str]) -> Iterator[str]:
    if (real := os.path.realpath(folder)) in above:  # A link leads back up.
        return
    for entry in _visible(folder):
        if entry.is_dir():
            yield from _videos_under(entry.path, above | {real})
        elif _is_video(entry.name):
            yield entry.path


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
) -> Listing:
    if start_column is True or end_column is True:
        raise TypeError("start_column and end_column take a column's name or position, not True")
    # Not for a pipe, which can be read only once.
    if root is None and isinstance(file, str | os.PathLike) and os.path.isfile(file):
        paths_from = functools.partial(lists.read_paths, file, column=path_column, encoding=encoding)
        root = lists.likely_root(os.fspath(file), lambda start: paths_from(root=start))
    sources: list[str | Segment] = []
    labels: list[str | None] = []
    kept: list[tuple[Any, ...]] = []
    first_lines: dict[str | None, int] = {}
    for row in lists.read_rows(
        file,
        root=root or "",
        path_column=path_column,
        label_column=label_column,
        start_column=None if start_column is False else start_column,
        end_column=None if end_column is False else end_column,
        keep=keep,
        encoding=encoding,
    ):
        sources.append(row.path if row.span is None else Segment(row.path, *row.span))
        labels.append(row.label)
        kept.append(row.kept)
        first_lines.setdefault(row.label, row.line)
    if not sources:
        raise error_at(file, 1, "it lists no videos")
    lines = {text: line for text, line in first_lines.items() if text is not None}
    advice = [
        lists.unused_times(row.header, start_column, end_column),
        lists.hidden_column(row.header, row.path_at, other_keys, keep),
    ]
    if label_column is None and classes is None and not all(map(_NUMBER.fullmatch, lines)):
        advice.append(lists.text_as_label(row.header, row.label_at, lines.keys(), len(sources)))
    for cause in filter(None, advice):
        _log.warning("%s", error_at(file, None, cause))
    if not lines:
        return Listing(sources, None, None if classes is None else list(_numbered(classes)), kept)
    if None in first_lines:
        raise error_at(file, first_lines[None], "it has no label, though other lines do")
    meanings, classes = _meanings(file, lines, classes)
    return Listing(sources, [meanings[str(label)] for label in labels], classes, kept)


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
