"""From a list's cells to its paths, labels, times and kept columns."""

import itertools
import math
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from .cells import Record
from .lines import Unclear
from .names import (
    ENDS_AS_VIDEO,
    EXTENSION,
    FORMULA,
    LABEL_NAMES,
    NOT_IN_SECONDS,
    PATH_NAMES,
    Column,
    Columns,
    lists_shots,
    names_a_time,
    places_of,
    plain,
)

_LINE_BREAK = re.compile("[\r\n]")
_TOTAL = re.compile(r"(grand )?totals?:?|sum", re.IGNORECASE)
_LIST_OF_VIDEOS = re.compile(rf"""\[\s*["'].*{EXTENSION}["']\s*]""", re.DOTALL)
_SECONDS = re.compile(r"\+?((?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d{1,3})?)(?: ?s)?")
# Subtitles have a comma before the fraction, and pandas writes "0 days" before a duration.
_CLOCK = re.compile(r"(?:0 days )?(?:(\d{1,9}):(?=[0-5]?\d:))?(\d{1,9}):([0-5]\d(?:[.,]\d+)?)")
_GROUPED = re.compile(r"\d{1,3}([.,\s])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")  # As in 1,234.5 and 1.234,5
_THOUSANDS_OR_FRACTION = re.compile(r"\+?[1-9]\d{0,2},\d{3}(?: ?s)?")
# A spreadsheet may group the digits, and pandas writes 12.0 in a column that has gaps.
_FRAME = re.compile(r"\+?(\d{1,15}|[1-9]\d{0,2}(?:[,\s]\d{3}){1,4})(?:[.,]00?)?")


class Row(NamedTuple):
    path: str
    label: str | None
    line: int
    span: tuple[float, float | None] | slice | None
    """The start and the end in seconds, or a slice of frames, if such a column was asked for."""
    kept: tuple[Any, ...]
    header: list[str]
    path_at: int
    label_at: int | None
    extent: range
    """Its lines, or its place in a JSON array. The videos of one cell are rows that share it."""
    cells: list[str]


def rows_of(header: list[str], records: Iterator[Record], columns: Columns) -> Iterator[Row]:
    records = (record for record in records if record.cells != header)  # Joined files repeat it.
    if lists_shots(header):
        records = map(_unescaped, records)
        if not columns.times:
            columns = columns._replace(start_frame="start_frame", end_frame="end_frame")
    if (first := next(records, None)) is None:
        return
    width = len(header or first.cells)
    start_at, end_at = (_time_position(column, header, first) for column in (columns.start, columns.end))
    frames_at = [
        None if c is None else _position(c, header, first) for c in (columns.start_frame, columns.end_frame)
    ]
    kept_at = [_position(column, header, first) for column in columns.keep]
    path_at, label_at = _positions(header, first, columns)
    has_times = bool(columns.times)
    reads_only_paths = columns.label is False and not (has_times or columns.keep)
    for record in itertools.chain([first], records):
        line, cells, keys, _, extent, _ = record
        extent = extent or range(line, line + 1)
        if added := list(keys[width:]):
            header, width = header + added, len(keys)
            if (label_at is None and columns.label is None) or places_of(added, PATH_NAMES + LABEL_NAMES):
                before, (path_at, label_at) = (path_at, label_at), _positions(header, record, columns)
                if before not in ((path_at, label_at), (path_at, None)):
                    raise Unclear(
                        first.line, f"it has no {' or '.join(map(repr, added))}, though line {line} does"
                    )
        # A label, though the first row had none.
        if width == 1 and len(cells) == 2 and cells[0] and not (header or has_times):
            label = None if columns.label is False else cells[1] or None
            yield Row(cells[0], label, line, None, _kept(record, kept_at), header, 0, 1, extent, cells)
            continue
        if any(cells[width:]) and not (reads_only_paths and ENDS_AS_VIDEO.search(cells[path_at])):
            raise Unclear(
                line, f"it has {len(cells)} columns, not {width}; put quotes around a name with a separator"
            )
        cells += [""] * (width - len(cells))
        if not (path := cells[path_at]):
            raise Unclear(line, "it has no path")
        if "\0" in path:
            raise Unclear(line, "its path holds a null character")
        if _TOTAL.fullmatch(path) and (ENDS_AS_VIDEO.search(first.cells[path_at]) or "" in cells):
            continue  # A spreadsheet's sum, since it cannot be a video's id.
        is_path = columns.path is not None or ENDS_AS_VIDEO.search(path) or _LIST_OF_VIDEOS.fullmatch(path)
        if not is_path and any(map(ENDS_AS_VIDEO.search, cells)):
            raise Unclear(line, f"{path!r} stands where line {first.line} has its path")
        span: tuple[float, float | None] | slice | None = None
        if has_times:
            frames = [_cell(cells, place) for place in frames_at]
            times = _cell(cells, start_at), _cell(cells, end_at)
            span = _frames_of(frames[0], frames[1], line) if any(frames) else _span_of(*times, line)
        label = _cell(cells, label_at) or None
        yield Row(path, label, line, span, _kept(record, kept_at), header, path_at, label_at, extent, cells)


def _unescaped(record: Record) -> Record:
    cells, written = (
        [cell[1:] if cell[:1] == "'" and FORMULA.match(cell[1:]) else cell for cell in part]
        for part in (record.cells, record.written)
    )
    return record._replace(cells=cells, written=written)


def _cell(cells: list[str], place: int | None) -> str:
    return "" if place is None else cells[place]


def _kept(record: Record, places: list[int]) -> tuple[Any, ...]:
    if record.values is None:
        cells = [cell if _LINE_BREAK.search(cell) else cell.strip() for cell in record.written]
        return tuple(map((cells + record.cells[len(cells) :]).__getitem__, places))
    try:
        return tuple(record.values[record.keys[place]] for place in places)
    except KeyError as key:
        raise Unclear(record.line, f"it has no {key}, though other lines do") from None


def _positions(header: list[str], first: Record, columns: Columns) -> tuple[int, int | None]:
    path, label = columns.path, columns.label
    path_at = _path_position(header, first) if path is None else _position(path, header, first)
    if label is None:
        return path_at, _label_position(header, first, path_at, columns)
    return path_at, None if label is False else _position(label, header, first)


def _time_position(column: Column | None, header: list[str], first: Record) -> int | None:
    if column is None:
        return None
    place = _position(column, header, first)
    if isinstance(column, str) and NOT_IN_SECONDS.fullmatch(plain(column)):
        cause = f"by its name, the column {column!r} is not in seconds; if it is, pass its position, {place}"
        if "frame" in plain(column):
            cause += "; for frame numbers, pass start_frame_column= and end_frame_column="
        raise Unclear(first.line, cause)
    return place


def _position(column: Column, header: list[str], first: Record) -> int:
    if isinstance(column, str) and column in header:
        return header.index(column)
    names = list(map(plain, header))
    if isinstance(column, str) and plain(column) in names:
        return names.index(plain(column))
    if isinstance(column, int) and 0 <= column < len(header or first.cells):
        return column
    raise Unclear(first.line, f"there is no column {column!r} in {header or first.cells}")


def _path_position(header: list[str], first: Record) -> int:
    videos = [place for place, cell in enumerate(first.cells) if ENDS_AS_VIDEO.search(cell)]
    if header and not videos and not places_of(header, PATH_NAMES):  # A list may be of related videos.
        videos = [place for place, cell in enumerate(first.cells) if _LIST_OF_VIDEOS.fullmatch(cell)]
    if len(videos) == 1 and videos[0] < len(header or first.cells):
        return videos[0]
    named = [place for place in places_of(header, PATH_NAMES) if place in videos or len(videos) < 2]
    if named or (not header and not videos):
        return named[0] if named else 0
    raise Unclear(
        first.line,
        f'it is unclear which of {header or first.cells} is the path; name that column "path" in a header',
    )


def _label_position(header: list[str], first: Record, path_at: int, columns: Columns) -> int | None:
    taken = {path_at, *(_position(column, header, first) for column in (*columns.times, *columns.keep))}
    if columns.times:
        taken.update(place for place, name in enumerate(header) if names_a_time(name))
    if named := [place for place in places_of(header, LABEL_NAMES) if place not in taken]:
        return named[0]
    if header and (
        columns.keep or lists_shots(header)
    ):  # Beside captions stand scores and sizes, which are no labels.
        return None
    # A nameless column before the path is the index that pandas adds.
    others = [place for place, cell in enumerate(header or first.cells) if place not in taken and cell]
    if len(others) > 1:
        raise Unclear(
            first.line,
            f"it is unclear which of {header or first.cells} is the label; "
            "pass label_column= with its name or position, or False for none. "
            "For captions and times, pass keep=, start_column= and end_column=",
        )
    if not others and len(taken) == 1 and len(header or first.cells) == 2 and (path_at == 0 or not header):
        return 1 - path_at  # It has no name, or no value in the first row.
    return others[0] if others else None


def _frames_of(start: str, end: str, line: int) -> slice:
    """The end is exclusive. An empty cell stands for the video's own start or end."""
    first, last = _frame(start, line) if start else 0, _frame(end, line) if end else None
    if last is not None and last <= first:
        raise Unclear(
            line, f"its end, frame {last}, is not after its start, frame {first}; the end is exclusive"
        )
    return slice(first, last)


def _frame(text: str, line: int) -> int:
    if not (match := _FRAME.fullmatch(text)):
        raise Unclear(line, f"{text[:60]!r} is not a frame number counted from 0, such as 1500")
    return int(re.sub(r"\D", "", match[1]))


def _span_of(start: str, end: str, line: int) -> tuple[float, float | None]:
    """An empty cell stands for the video's own start or end."""
    first, last = _seconds(start, line) if start else 0.0, _seconds(end, line) if end else None
    if last is not None and last <= first:
        raise Unclear(line, f"its end, {end!r}, is not after its start, {start or '0'!r}")
    return first, last


def _seconds(text: str, line: int) -> float:
    if _THOUSANDS_OR_FRACTION.fullmatch(text):
        raise Unclear(line, f"the comma in {text!r} could mark thousands or a fraction; write it as 1234.5")
    if match := _GROUPED.fullmatch(text):
        text = text.replace(match[1], "")
    if (match := _SECONDS.fullmatch(text)) and (seconds := float(match[1].replace(",", "."))) < math.inf:
        return seconds
    if match := _CLOCK.fullmatch(text):
        # Floats would round twice, and 01:00.1 would not be 60.1.
        return float(int(match[1] or 0) * 3600 + int(match[2]) * 60 + Decimal(match[3].replace(",", ".")))
    if text.startswith("["):
        raise Unclear(line, f"{text[:60]!r} is not one time; give each segment its own row")
    raise Unclear(line, f"{text[:60]!r} is not a time from the video's start, such as 83.5 or 00:01:23.5")
