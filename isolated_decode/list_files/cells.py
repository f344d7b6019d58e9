"""From a list's lines to its header and cells.

The layout is worked out from the first lines, and mostly from where a video's extension stands in them,
because any separator can also be part of a name. The rest is streamed.
"""

import csv
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from .lines import Line, Unclear
from .names import ENDS_AS_VIDEO, EXTENSION, LABEL_NAMES, PATH_NAMES, SEPARATORS, Column, places_of, plain

_SPACES = " "  # As a separator: any run of white space, but only after the path.
_SAMPLE_LINES = 100

_VIDEO_THEN_SEPARATOR = re.compile(rf"{EXTENSION}[\"']?(?: *([{SEPARATORS}])|\s|$)")
_QUOTED_THEN_LABEL = re.compile(r"([\"'])(?P<path>.+?)\1(?:\s+(?P<rest>.*))?")
_VIDEO_THEN_LABEL = re.compile(rf"(?P<path>.*{EXTENSION})(?:\s+(?P<rest>.*))?")
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?")


class Record(NamedTuple):
    line: int
    cells: list[str]


def table_of(lines: Iterator[Line], path_column: Column | None) -> tuple[list[str], Iterator[Record]]:
    """Return the header, which may be empty, and the records under it."""
    sample = list(itertools.islice(lines, _SAMPLE_LINES))
    if not sample:
        return [], iter(())
    if re.match(r'\s*(\{\s*("|$)|\[\s*([{"]|$))', sample[0].text):
        keys = list(_json_object(sample[0]))
        return keys, (_json_record(line, keys) for line in itertools.chain(sample, lines))
    header, separator, start = _layout(sample, path_column)
    rest = itertools.chain(sample[start:], lines)
    if separator != _SPACES:
        return header, _delimited(rest, separator)
    if places_of(header[:1], LABEL_NAMES):
        return header, (Record(line.number, line.text.strip().split(maxsplit=1)) for line in rest)
    videos = [line for line in sample if _VIDEO_THEN_SEPARATOR.search(line.text)]
    if header or videos:
        has_labels = len(header or _spaced(videos[0].text, has_label=False)) > 1
    else:
        has_labels = all(re.search(r"\S\s+-?\d+\s*$", line.text) for line in sample)
    return header, (Record(line.number, _spaced(line.text, has_label=has_labels)) for line in rest)


def _layout(sample: list[Line], path_column: Column | None) -> tuple[list[str], str, int]:
    """Return the header's names, the separator, and where the records start: titles may stand above them."""
    known = {*PATH_NAMES, *LABEL_NAMES, *([plain(path_column)] if isinstance(path_column, str) else [])}
    above = list(itertools.takewhile(lambda line: not _VIDEO_THEN_SEPARATOR.search(line.text), sample))
    has_videos = len(above) < len(sample)
    # Without extensions nothing tells a title from a record, so only the first line can be the header.
    for place, line in reversed(list(enumerate(above if has_videos else above[:1]))):
        for separator in SEPARATORS:
            names = _split(line, separator)
            if len(names) > 1 and known & set(map(plain, names)) and _could_be_names(names):
                return names, separator, place + 1
        for names in ([line.text.strip()], _split(line, _SPACES)):
            if known >= set(map(plain, names)) and _could_be_names(names):
                return names, _SPACES, place + 1
    separator = _separator(sample[len(above) :] or sample, path_column)
    if above and has_videos and _could_be_names(names := _split(above[-1], separator)):
        if separator != _SPACES and len(names) == len(_split(sample[len(above)], separator)):
            return names, separator, len(above)
        if separator != _SPACES or known & set(map(plain, names)):
            return [], separator, len(above)
    return [], separator, 0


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


def _json_record(line: Line, keys: list[str]) -> Record:
    values = map(_json_object(line).get, keys)
    cells = [
        "" if value is None else value if isinstance(value, str) else json.dumps(value) for value in values
    ]
    return Record(line.number, cells)
