"""From a list's cells to its paths and labels."""

import itertools
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from .cells import Record
from .lines import Unclear
from .names import ENDS_AS_VIDEO, LABEL_NAMES, PATH_NAMES, Column, places_of, plain

_TOTAL = re.compile(r"(grand )?totals?:?|sum", re.IGNORECASE)


class Row(NamedTuple):
    path: str
    label: str | None
    line: int


def rows_of(
    header: list[str],
    records: Iterator[Record],
    path_column: Column | None,
    label_column: Column | Literal[False] | None,
) -> Iterator[Row]:
    records = (record for record in records if record.cells != header)  # Joined files repeat it.
    if (first := next(records, None)) is None:
        return
    width = len(header or first.cells)
    path_at, label_at = _positions(header, first, path_column, label_column)
    for record in itertools.chain([first], records):
        line, cells, keys = record
        if added := list(keys[width:]):
            header, width = header + added, len(keys)
            if (label_at is None and label_column is None) or places_of(added, PATH_NAMES + LABEL_NAMES):
                before, (path_at, label_at) = (
                    (path_at, label_at),
                    _positions(header, record, path_column, label_column),
                )
                if before not in ((path_at, label_at), (path_at, None)):
                    raise Unclear(
                        first.line, f"it has no {' or '.join(map(repr, added))}, though line {line} does"
                    )
        # A label, though the first row had none.
        if width == 1 and len(cells) == 2 and cells[0] and not header:
            yield Row(cells[0], None if label_column is False else cells[1] or None, line)
            continue
        if any(cells[width:]) and not (label_column is False and ENDS_AS_VIDEO.search(cells[path_at])):
            raise Unclear(
                line, f"it has {len(cells)} columns, not {width}; put quotes around a name with a separator"
            )
        cells += [""] * (width - len(cells))
        if not (path := cells[path_at]):
            raise Unclear(line, "it has no path")
        if "\0" in path:
            raise Unclear(line, "its path holds a null character")
        if _TOTAL.fullmatch(path) and ENDS_AS_VIDEO.search(first.cells[path_at]):
            continue  # A spreadsheet's sum.
        if path_column is None and not ENDS_AS_VIDEO.search(path) and any(map(ENDS_AS_VIDEO.search, cells)):
            raise Unclear(line, f"{path!r} stands where line {first.line} has its path")
        yield Row(path, None if label_at is None else cells[label_at] or None, line)


def _positions(
    header: list[str], first: Record, path_column: Column | None, label_column: Column | Literal[False] | None
) -> tuple[int, int | None]:
    path_at = _path_position(header, first) if path_column is None else _position(path_column, header, first)
    if label_column is None:
        return path_at, _label_position(header, first, path_at)
    return path_at, None if label_column is False else _position(label_column, header, first)


def _position(column: Column, header: list[str], first: Record) -> int:
    names = list(map(plain, header))
    if isinstance(column, str) and plain(column) in names:
        return names.index(plain(column))
    if isinstance(column, int) and 0 <= column < len(header or first.cells):
        return column
    raise Unclear(first.line, f"there is no column {column!r} in {header or first.cells}")


def _path_position(header: list[str], first: Record) -> int:
    videos = [place for place, cell in enumerate(first.cells) if ENDS_AS_VIDEO.search(cell)]
    if len(videos) == 1 and videos[0] < len(header or first.cells):
        return videos[0]
    named = [place for place in places_of(header, PATH_NAMES) if place in videos or len(videos) < 2]
    if named or (not header and not videos):
        return named[0] if named else 0
    raise Unclear(
        first.line,
        f'it is unclear which of {header or first.cells} is the path; name that column "path" in a header',
    )


def _label_position(header: list[str], first: Record, path_at: int) -> int | None:
    # A nameless column before the path is the index that pandas adds.
    others = [place for place, cell in enumerate(header or first.cells) if place != path_at and cell]
    if named := [place for place in places_of(header, LABEL_NAMES) if place != path_at]:
        return named[0]
    if len(others) > 1:
        raise Unclear(
            first.line,
            f"it is unclear which of {header or first.cells} is the label; "
            "pass label_column= with its name or position, or False for none",
        )
    if not others and len(header or first.cells) == 2 and (path_at == 0 or not header):
        return 1 - path_at  # It has no name, or no value in the first row.
    return others[0] if others else None
