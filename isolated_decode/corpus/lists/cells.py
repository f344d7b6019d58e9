"""From a list's lines to its header and cells.

The layout is worked out from the first lines, and mostly from where a video's extension stands in them,
because any separator can also be part of a name. The rest is streamed.
"""

import csv
import itertools
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ...sources import Location
from .lines import OPENS_AN_ARRAY, Line, Unclear, items_of
from .names import (
    ENDS_AS_VIDEO,
    EXTENSION,
    LABEL_NAMES,
    OTHER_NAME,
    PATH_NAMES,
    SEPARATORS,
    TEXT_NAME,
    Column,
    Columns,
    names_a_time,
    places_of,
    plain,
)

_SPACES = " "  # As a separator: any run of white space, but only after the path.
_SAMPLE_LINES = 100
_MOST_TITLES = 2
_MOST_LINES_IN_A_SAMPLED_ROW = 1000

_VIDEO_THEN_SEPARATOR = re.compile(rf"{EXTENSION}[\"']?(?: *([{SEPARATORS}])|\s|$)")
_SEPARATOR = re.compile(f"[{SEPARATORS}]")
_OPENS_A_CELL = re.compile(f'(?:^|[{SEPARATORS}]) *"(?:[^"]|"")*$')
_QUOTED_THEN_LABEL = re.compile(r"([\"'])(?P<path>.+?)\1(?:\s+(?P<rest>.*))?")
_VIDEO_THEN_LABEL = re.compile(rf"(?P<path>.*{EXTENSION})(?:\s+(?P<rest>.*))?")
_HASHTAG = re.compile(r"#[a-zA-Z][^.]*")  # Such a line is a record or a comment.
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?")

_Object = tuple[int, dict[str, Any], range | None]  # With its line, and its extent.


class Record(NamedTuple):
    line: int
    cells: list[str]
    keys: Sequence[str] = ()  # Of JSON lines: all that have occurred so far.
    values: Mapping[str, Any] | None = None  # Of JSON lines: this line's object.
    extent: range | None = None  # As in `Row`, if that is not just its line.
    written: Sequence[str] = ()  # Of a row that spans lines: its cells, with the line breaks at their edges.


def table_of(lines: Iterator[Line], columns: Columns) -> tuple[list[str], Iterator[Record]]:
    """Return the header, which may be empty, and the records under it."""
    lines, ahead = itertools.tee(lines)
    sample, last_lines = _sample(ahead)
    del ahead  # Or it would keep every line.
    if not sample:
        return [], iter(())
    if OPENS_AN_ARRAY.match(sample[0].text):
        objects = list(_array_objects("\n".join(line.text for line in lines)))
        return list(objects[0][1]) if objects else [], _json_records(objects)
    if re.match(r'\s*\{\s*("|$)', sample[0].text):
        records = (line for line in lines if line.has_content and not _HASHTAG.fullmatch(line.text))
        return list(_json_object(sample[0])), _json_records(
            (line.number, _json_object(line), None) for line in records
        )
    if not columns.path and _are_whole_names(sample):
        names = (line for line in lines if line.has_content and not _HASHTAG.fullmatch(line.text))
        return [], (Record(line.number, _whole_or_spaced(line.text)) for line in names)
    header, separator, start = _layout(sample, columns)
    videos = [line for line in sample if _VIDEO_THEN_SEPARATOR.search(line.text)]
    width = len(header or _split(sample[start], separator))
    # Above a first record that has an extension, there are only titles and comments.
    top = sample[start].number - 1 if videos and not header else last_lines[start - 1] if start else 0

    def is_comment(line: Line) -> bool:
        """A line that starts with a hashtag is a record if it is shaped like the others."""
        cells = _split(line, separator)
        if len(cells) != width or width == 1 or _is_header(cells, columns.path, all):
            return True
        if separator == _SPACES:
            return not _NUMBER.fullmatch(cells[-1]) and not places_of(header[:1], LABEL_NAMES)
        if " " in cells[0] and not videos:
            raise Unclear(line.number, 'it could be a comment; start it with "# ", or quote its first cell')
        return bool(videos) and any(" " in cell for cell in cells)

    def is_record(line: Line) -> bool:
        if line.number <= top or not line.has_content:
            return False
        return not (
            _HASHTAG.fullmatch(line.text) and not _OPENS_A_CELL.search(line.text) and is_comment(line)
        )

    if separator != _SPACES:
        return header, _delimited(lines, separator, is_record)
    rest = filter(is_record, lines)
    times = [place for place, name in enumerate(header) if names_a_time(name)]
    words = max([0, *times, *(column for column in columns.times if isinstance(column, int))])
    if places_of(header[:1], LABEL_NAMES):
        return header, (Record(line.number, line.text.strip().split(maxsplit=words or 1)) for line in rest)
    if header or videos:
        has_labels = len(header or _spaced(videos[0].text, has_label=False)) > 1
    else:
        has_labels = all(re.search(r"\S\s+-?\d+\s*$", line.text) for line in sample)
    return header, (Record(line.number, _spaced(line.text, has_labels, words)) for line in rest)


def _sample(lines: Iterator[Line]) -> tuple[list[Line], list[int]]:
    """Return the first rows, each as one line, and the number of the line on which each ends.

    Lines that start with a hashtag may be comments, so they count only if there is nothing else.
    """
    certain: list[tuple[Line, int]] = []
    hashtags: list[tuple[Line, int]] = []
    while len(certain) < _SAMPLE_LINES and (line := next(lines, None)):
        if not line.has_content:
            continue
        row = [line]
        is_open = line.text.count('"') % 2 == 1 and _OPENS_A_CELL.search(line.text)
        if is_open and not line.text.lstrip().startswith(("{", "[", "/")):  # Not JSON, or a list of names.
            for following in itertools.islice(lines, _MOST_LINES_IN_A_SAMPLED_ROW):
                row.append(following)
                if following.text.count('"') % 2:
                    break
        whole = Line(line.number, " ".join(part.text for part in row))
        (hashtags if _HASHTAG.fullmatch(whole.text) else certain).append((whole, row[-1].number))
    rows = certain or hashtags[:_SAMPLE_LINES]
    return [line for line, _ in rows], [last for _, last in rows]


def _are_whole_names(sample: list[Line]) -> bool:
    """Names from `find` or `report --list` may hold any separator. The disk tells them from columns."""
    doubtful = [line.text for line in sample if not _is_plain_name(line.text)]
    return bool(doubtful) and all(map(_is_there, doubtful))


def _whole_or_spaced(text: str) -> list[str]:
    return [text] if _is_plain_name(text) or _is_there(text) else _spaced(text, has_label=False)


def _is_plain_name(text: str) -> bool:
    return text.startswith("/") and bool(ENDS_AS_VIDEO.search(text)) and not _SEPARATOR.search(text)


def _is_there(text: str) -> bool:
    if not text.startswith("/"):
        return False
    location = Location.named(text)
    is_member = location.is_inside and (location.row is not None or ENDS_AS_VIDEO.search(text))
    return os.path.isfile(location.file) if is_member else os.path.lexists(text)


def _layout(sample: list[Line], columns: Columns) -> tuple[list[str], str, int]:
    """Return the header's names, the separator, and where the records start: titles may stand above them."""
    above = list(itertools.takewhile(lambda line: not _VIDEO_THEN_SEPARATOR.search(line.text), sample))
    has_videos, path_column = len(above) < len(sample), columns.path
    asked = {plain(column) for column in (*columns.times, *columns.keep) if isinstance(column, str)}
    # Without extensions a title looks like a record, so a header under one must be beyond doubt.
    for place in reversed(range(len(above))) if has_videos else range(min(len(above), _MOST_TITLES + 1)):
        line, is_likely = above[place], has_videos or not place
        for separator in SEPARATORS:
            names = _split(line, separator)
            is_as_asked = asked and asked <= set(map(plain, names))
            if len(names) > 1 and (is_as_asked or _is_header(names, path_column, any if is_likely else all)):
                return names, separator, place + 1
        for names in ([line.text.strip()], _split(line, _SPACES)):
            if is_likely and _is_spaced_header(names, path_column):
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


def _is_spaced_header(names: list[str], path_column: Column | None) -> bool:
    """Times and texts may stand in a header, but are no sign of one: "stop" and "text" are labels too."""
    others = [name for name in names[1:] if not (names_a_time(name) or TEXT_NAME.fullmatch(plain(name)))]
    return _is_header(names, path_column, all) or _is_header(names[:1] + others, path_column, all)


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


def _spaced(text: str, has_label: bool, words: int = 0) -> list[str]:
    """So many `words` after the path are cells of their own. What follows them is one cell, or numbers."""
    text = text.strip()
    match = _QUOTED_THEN_LABEL.fullmatch(text)
    if not match or _VIDEO_THEN_SEPARATOR.search(match["rest"] or ""):  # The quotes are part of a name.
        match = _VIDEO_THEN_LABEL.fullmatch(text)
    if not match and words:
        return text.split(maxsplit=words + 1)
    if not match:
        return text.rsplit(maxsplit=1) if has_label else [text]
    rest = match["rest"] or ""
    if not all(map(_NUMBER.fullmatch, cells := rest.strip('"').split())):
        cells = [cell.strip('"') for cell in rest.split(maxsplit=words)]
    return [match["path"], *cells]


def _delimited(lines: Iterable[Line], separator: str, is_record: Callable[[Line], bool]) -> Iterator[Record]:
    numbers: list[int] = []  # Of the record being read: a quoted cell can span lines.

    def texts() -> Iterator[str]:
        quotes = 0
        for line in lines:
            if numbers or is_record(line):  # Within a cell, blank lines and comments are text.
                quotes = line.text.count('"') + (quotes if numbers else 0)
                numbers.append(line.number)
                bare = line.text.rstrip(" ")  # The csv module refuses spaces after a closing quote.
                yield (bare if bare.endswith('"') and quotes % 2 == 0 else line.text) + line.ending

    try:
        for cells in csv.reader(texts(), delimiter=separator, skipinitialspace=True, strict=True):
            stripped, extent = [cell.strip() for cell in cells], range(numbers[0], numbers[-1] + 1)
            yield Record(numbers[0], stripped, extent=extent, written=cells if len(extent) > 1 else ())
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


def _array_objects(text: str) -> Iterator[_Object]:
    for number, (value, line, _, _) in enumerate(items_of(text)):
        if not isinstance(value, dict | str):
            raise Unclear(
                line,
                f'item {number} of its array is neither a path nor an object such as {{"path": "a.mp4"}}',
            )
        yield line, {"path": value} if isinstance(value, str) else value, range(number, number + 1)


def _json_records(objects: Iterable[_Object]) -> Iterator[Record]:
    fields: dict[str, Any] = {}
    for line, values, extent in objects:
        fields = dict.fromkeys(fields) | values
        cells = [v if isinstance(v, str) else "" if v is None else json.dumps(v) for v in fields.values()]
        yield Record(line, cells, list(fields), values, extent)
