"""From a list's lines to its header and cells.

The layout is worked out from the first lines, and mostly from where a video's extension stands in them,
because any separator can also be part of a name. The rest is streamed.
"""

import csv
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from .lines import Line, Unclear
from .names import (
    ENDS_AS_VIDEO,
    EXTENSION,
    LABEL_NAMES,
    OTHER_NAME,
    PATH_NAMES,
    SEPARATORS,
    Column,
    places_of,
    plain,
)

_SPACES = " "  # As a separator: any run of white space, but only after the path.
_SAMPLE_LINES = 100
_MOST_TITLES = 2

_VIDEO_THEN_SEPARATOR = re.compile(rf"{EXTENSION}[\"']?(?: *([{SEPARATORS}])|\s|$)")
_QUOTED_THEN_LABEL = re.compile(r"([\"'])(?P<path>.+?)\1(?:\s+(?P<rest>.*))?")
_VIDEO_THEN_LABEL = re.compile(rf"(?P<path>.*{EXTENSION})(?:\s+(?P<rest>.*))?")
_HASHTAG = re.compile(r"#[a-zA-Z][^.]*")  # Such a line is a record or a comment.
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?")


class Record(NamedTuple):
    line: int
    cells: list[str]
    keys: Sequence[str] = ()  # Of JSON lines: all that have occurred so far.


def table_of(lines: Iterator[Line], path_column: Column | None) -> tuple[list[str], Iterator[Record]]:
    """Return the header, which may be empty, and the records under it."""
    lines, ahead, hashtags = itertools.tee(lines, 3)
    certain = (line for line in ahead if not _HASHTAG.fullmatch(line.text))
    sample = list(itertools.islice(certain, _SAMPLE_LINES))
    if not (sample := sample or list(itertools.islice(hashtags, _SAMPLE_LINES))):
        return [], iter(())
    if re.match(r'\s*(\{\s*("|$)|\[\s*([{"]|$))', sample[0].text):
        return list(_json_object(sample[0])), _json_records(lines)
    header, separator, start = _layout(sample, path_column)
    videos = [line for line in sample if _VIDEO_THEN_SEPARATOR.search(line.text)]
    width = len(header or _split(sample[start], separator))
    # Above a first record that has an extension, there are only titles and comments.
    top = sample[start].number - 1 if videos and not header else sample[start - 1].number if start else 0

    def is_comment(line: Line) -> bool:
        """A line that starts with a hashtag is a record if it is shaped like the others."""
        cells = _split(line, separator)
        if len(cells) != width or width == 1 or _is_header(cells, path_column, all):
            return True
        if separator == _SPACES:
            return not _NUMBER.fullmatch(cells[-1]) and not places_of(header[:1], LABEL_NAMES)
        if " " in cells[0] and not videos:
            raise Unclear(line.number, 'it could be a comment; start it with "# ", or quote its first cell')
        return bool(videos) and any(" " in cell for cell in cells)

    below = (line for line in lines if line.number > top)
    rest = (line for line in below if not (_HASHTAG.fullmatch(line.text) and is_comment(line)))
    if separator != _SPACES:
        return header, _delimited(rest, separator)
    if places_of(header[:1], LABEL_NAMES):
        return header, (Record(line.number, line.text.strip().split(maxsplit=1)) for line in rest)
    if header or videos:
        has_labels = len(header or _spaced(videos[0].text, has_label=False)) > 1
    else:
        has_labels = all(re.search(r"\S\s+-?\d+\s*$", line.text) for line in sample)
    return header, (Record(line.number, _spaced(line.text, has_label=has_labels)) for line in rest)


def _layout(sample: list[Line], path_column: Column | None) -> tuple[list[str], str, int]:
    """Return the header's names, the separator, and where the records start: titles may stand above them."""
    above = list(itertools.takewhile(lambda line: not _VIDEO_THEN_SEPARATOR.search(line.text), sample))
    has_videos = len(above) < len(sample)
    # Without extensions a title looks like a record, so a header under one must be beyond doubt.
    for place in reversed(range(len(above))) if has_videos else range(min(len(above), _MOST_TITLES + 1)):
        line, is_likely = above[place], has_videos or not place
        for separator in SEPARATORS:
            names = _split(line, separator)
            if len(names) > 1 and _is_header(names, path_column, any if is_likely else all):
                return names, separator, place + 1
        for names in ([line.text.strip()], _split(line, _SPACES)):
            if is_likely and _is_header(names, path_column, all):
                return names, _SPACES, place + 1
    separator = _separator(sample[len(above) :] or sample, path_column)
    if above and has_videos and _could_be_names(names := _split(above[-1], separator)):
        if separator != _SPACES and len(names) == len(_split(sample[len(above)], separator)):
            return names, separator, len(above)
        if separator != _SPACES or _is_header(names, path_column, any):
            return [], separator, len(above)
    return [], separator, 0


def _is_header(
    cells: list[str], path_column: Column | None, enough: Callable[[Iterable[object]], bool]
) -> bool:
    """Tell whether `any` or `all` of the cells are usual names of columns."""
    known = {*PATH_NAMES, *LABEL_NAMES, *([plain(path_column)] if isinstance(path_column, str) else [])}
    are_usual = (plain(cell) in known or (len(cells) > 1 and OTHER_NAME.fullmatch(cell)) for cell in cells)
    return enough(are_usual) and _could_be_names(cells)


def _could_be_names(cells: list[str]) -> bool:
    return not any(_NUMBER.fullmatch(cell) or "/" in cell for cell in cells)


def _separator(sample: list[Line], path_column: Column | None) -> str:
    found = [match for line in sample if (match := _VIDEO_THEN_SEPARATOR.search(line.text))]
    if after_paths := [match[1] for match in found if match[1]]:
        is_mixed = after_paths[0] == "\t" and len(after_paths) < len(found)  # Typed with tabs and spaces.
        return _SPACES if is_mixed else after_paths[0]
    for separator in SEPARATORS:
        rows = [_split(line, separator) for line in sample]
        if {len(row) for row in rows} != {len(rows[0])} or len(rows[0]) < 2:
            continue
        if not found or separator == "\t" or path_column is not None:
            return separator
        # The path comes last, or the separator is part of every name.
        if all(_NUMBER.fullmatch(row[0]) for row in rows):
            return separator
        if all(ENDS_AS_VIDEO.search(row[-1]) and "/" not in row[0] for row in rows):
            raise Unclear(
                sample[0].number,
                f"{separator!r} could separate columns or be part of the name in {sample[0].text!r}; "
                f'add a header, such as "label{separator}path" or "path"',
            )
    return _SPACES


def _split(line: Line, separator: str) -> list[str]:
    """A trial on one line, which therefore forgives bad quoting."""
    if separator == _SPACES:
        return [word.strip("\"'") for word in line.text.split()]
    cells = next(
        csv.reader([line.text[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
    )
    return [cell.strip() for cell in cells]


def _spaced(text: str, *, has_label: bool) -> list[str]:
    text = text.strip()
    match = _QUOTED_THEN_LABEL.fullmatch(text)
    if not match or _VIDEO_THEN_SEPARATOR.search(match["rest"] or ""):  # The quotes are part of a name.
        match = _VIDEO_THEN_LABEL.fullmatch(text)
    if not match:
        return text.rsplit(maxsplit=1) if has_label else [text]
    words = (rest := (match["rest"] or "").strip('"')).split()
    return [match["path"], *(words if all(map(_NUMBER.fullmatch, words)) else [rest])]


def _delimited(lines: Iterable[Line], separator: str) -> Iterator[Record]:
    numbers: list[int] = []  # Of the record being read: a quoted cell can span lines.

    def texts() -> Iterator[str]:
        for number, text in lines:
            numbers.append(number)
            yield text.rstrip(" ") + "\n"

    try:
        for cells in csv.reader(texts(), delimiter=separator, skipinitialspace=True, strict=True):
            yield Record(numbers[0], [cell.strip() for cell in cells])
            numbers.clear()
    except csv.Error as error:
        raise Unclear(numbers[0], f"its quotes do not pair up ({error})") from None


def _json_object(line: Line) -> dict[str, Any]:
    try:
        value = json.loads(line.text)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise Unclear(line.number, f"it is not one whole JSON object on one line ({cause})") from None
    if not isinstance(value, dict):
        raise Unclear(line.number, 'it is JSON, but not an object such as {"path": "a.mp4"}')
    return value


def _json_records(lines: Iterator[Line]) -> Iterator[Record]:
    fields: dict[str, Any] = {}
    for line in lines:
        if not _HASHTAG.fullmatch(line.text):
            fields = dict.fromkeys(fields) | _json_object(line)
            cells = [v if isinstance(v, str) else "" if v is None else json.dumps(v) for v in fields.values()]
            yield Record(line.number, cells, list(fields))
