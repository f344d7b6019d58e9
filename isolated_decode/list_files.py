"""Reads lists of videos as people save them: plain paths, "path label", CSV and its kin, and JSON lines.

The layout is worked out from the first lines, and mostly from where a video's extension stands in them,
because any separator can also be part of a name. The rest is streamed. Where a list could be read in two
ways, the result is a ValueError that names the file, the line and the way out.
"""

import codecs
import contextlib
import csv
import io
import itertools
import json
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import IO, Any, Literal, NamedTuple, TypeAlias

from .internal import printable

ListFile: TypeAlias = str | os.PathLike[str] | IO[bytes]
Column: TypeAlias = str | int  # A name in the header, or a position counted from 0.

VIDEO_EXTENSIONS = (
    ".264", ".265", ".3g2", ".3gp", ".asf", ".avi", ".divx", ".dv", ".f4v", ".flv", ".gif", ".h264", ".h265",
    ".hevc", ".ivf", ".m2ts", ".m2v", ".m4v", ".mjpeg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts",
    ".mxf", ".nut", ".ogv", ".qt", ".rm", ".rmvb", ".ts", ".vob", ".webm", ".wmv", ".y4m",
)  # fmt: skip

# The likeliest come first. They are compared without case, spaces or punctuation.
_PATH_NAMES = (
    "path", "videopath", "filepath", "filename", "file", "videofile", "video", "videoname", "clip", "source",
    "url", "videourl", "uri", "paths", "files", "videos", "name",
)  # fmt: skip
_LABEL_NAMES = (
    "label", "labels", "labelid", "class", "classid", "target", "classname", "labelname", "category",
    "action",
)  # fmt: skip
_SEPARATORS = "\t,;|"
_SPACES = " "  # As a separator: any run of white space, but only after the path.
_SAMPLE_LINES = 100
_LONGEST_LINE = 1 << 24

_EXTENSION = rf"(?i:{'|'.join(map(re.escape, VIDEO_EXTENSIONS))})(?:\?[^\s,;|\"]*)?"  # A URL has its query.
_ENDS_AS_VIDEO = re.compile(rf"{_EXTENSION}$")
_VIDEO_THEN_SEPARATOR = re.compile(rf"{_EXTENSION}[\"']?(?: *([{_SEPARATORS}])|\s|$)")
_QUOTED_THEN_LABEL = re.compile(r"([\"'])(?P<path>.+?)\1(?:\s+(?P<rest>.*))?")
_VIDEO_THEN_LABEL = re.compile(rf"(?P<path>.*{_EXTENSION})(?:\s+(?P<rest>.*))?")
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?")
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
# Blank rows, comments (but not "#shorts.mp4"), Excel's hint at the separator, and Markdown's fences.
_NO_CONTENT = re.compile(rf"[\s\"{_SEPARATORS}]*|(#|//)(\s.*)?|#[#!a-zA-Z][^.]*|sep=.|```\w*")
_TOTAL = re.compile(r"(grand )?totals?:?|sum", re.IGNORECASE)


class Row(NamedTuple):
    path: str
    label: str | None
    line: int


class _Line(NamedTuple):
    number: int
    text: str


class _Record(NamedTuple):
    line: int
    cells: list[str]


class _Unclear(Exception):
    """Its arguments are the line's number and the cause."""


def read_paths(file: ListFile, *, root: str = "") -> Iterator[str]:
    """Yield the paths in a list, whatever else it holds."""
    return (row.path for row in read_rows(file, root=root, label_column=False))


def read_rows(
    file: ListFile,
    *,
    root: str = "",
    path_column: Column | None = None,
    label_column: Column | Literal[False] | None = None,
) -> Iterator[Row]:
    """Yield each video in a list. Relative paths are joined to `root`, and an open stream is left open."""
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(open(file, "rb")) if isinstance(file, str | os.PathLike) else file
        try:
            for path, label, line in _rows(_lines(stream), path_column, label_column):
                yield Row(_as_on_disk(root, path), label and _as_usually_spelled(label), line)
        except _Unclear as unclear:
            raise error_at(file, *unclear.args) from None


def error_at(file: ListFile, line: int, cause: str) -> ValueError:
    name = os.fspath(file) if isinstance(file, str | os.PathLike) else getattr(file, "name", "the list")
    return ValueError(printable(f"{name}, line {line}: {cause}"))


# From bytes to lines


class _Rejoined(io.RawIOBase):
    """A stream with its first bytes put back, since a pipe cannot seek. Closing it leaves the stream open."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head = head
        self._read = getattr(rest, "read1", rest.read)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data, self._head = self._head or self._read(len(buffer)), b""
        buffer[: len(data)] = data
        return len(data)


def _encoding(head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    zeros = tuple(place for place, byte in enumerate(head) if not byte)
    return "utf-16-le" if zeros == (1, 3) else "utf-16-be" if zeros == (0, 2) else "utf-8"


def _lines(stream: IO[bytes]) -> Iterator[_Line]:
    head = stream.read(4)
    if not isinstance(head, bytes):
        raise TypeError('a list must be a path, or a file opened in binary mode ("rb")')
    encoding = _encoding(head)
    # Names that are not UTF-8 keep their bytes, as they do in os.listdir.
    errors = "surrogateescape" if encoding == "utf-8" else "strict"
    with io.TextIOWrapper(io.BufferedReader(_Rejoined(head, stream)), encoding, errors) as reader:
        for number in itertools.count(1):
            try:
                text = reader.readline(_LONGEST_LINE)
            except UnicodeError:
                raise _Unclear(number, f"it starts as {encoding}, but does not go on so") from None
            if not text:
                return
            if "\0" in text or len(text) == _LONGEST_LINE:
                raise _Unclear(number, "this is not lines of text; save the list as text, CSV or JSON lines")
            text = text.strip("\ufeff\x1a\n")  # Joined files have a byte order mark each.
            if not _NO_CONTENT.fullmatch(text):
                yield _Line(number, text)


# From lines to cells


def _table(lines: Iterator[_Line], path_column: Column | None) -> tuple[list[str], Iterator[_Record]]:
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
    if _named(header[:1], _LABEL_NAMES):
        return header, (_Record(line.number, line.text.strip().split(maxsplit=1)) for line in rest)
    videos = [line for line in sample if _VIDEO_THEN_SEPARATOR.search(line.text)]
    if header or videos:
        has_labels = len(header or _spaced(videos[0].text, has_label=False)) > 1
    else:
        has_labels = all(re.search(r"\S\s+-?\d+\s*$", line.text) for line in sample)
    return header, (_Record(line.number, _spaced(line.text, has_label=has_labels)) for line in rest)


def _layout(sample: list[_Line], path_column: Column | None) -> tuple[list[str], str, int]:
    """Return the header's names, the separator, and where the records start: titles may stand above them."""
    known = {*_PATH_NAMES, *_LABEL_NAMES, *([_plain(path_column)] if isinstance(path_column, str) else [])}
    above = list(itertools.takewhile(lambda line: not _VIDEO_THEN_SEPARATOR.search(line.text), sample))
    has_videos = len(above) < len(sample)
    # Without extensions nothing tells a title from a record, so only the first line can be the header.
    for place, line in reversed(list(enumerate(above if has_videos else above[:1]))):
        for separator in _SEPARATORS:
            names = _split(line, separator)
            if len(names) > 1 and known & set(map(_plain, names)) and _could_be_names(names):
                return names, separator, place + 1
        for names in ([line.text.strip()], _split(line, _SPACES)):
            if known >= set(map(_plain, names)) and _could_be_names(names):
                return names, _SPACES, place + 1
    separator = _separator(sample[len(above) :] or sample, path_column)
    if above and has_videos and _could_be_names(names := _split(above[-1], separator)):
        if separator != _SPACES and len(names) == len(_split(sample[len(above)], separator)):
            return names, separator, len(above)
        if separator != _SPACES or known & set(map(_plain, names)):
            return [], separator, len(above)
    return [], separator, 0


def _could_be_names(cells: list[str]) -> bool:
    return not any(_NUMBER.fullmatch(cell) or "/" in cell for cell in cells)


def _separator(sample: list[_Line], path_column: Column | None) -> str:
    found = [match for line in sample if (match := _VIDEO_THEN_SEPARATOR.search(line.text))]
    if after_paths := [match[1] for match in found if match[1]]:
        is_mixed = after_paths[0] == "\t" and len(after_paths) < len(found)  # Typed with tabs and spaces.
        return _SPACES if is_mixed else after_paths[0]
    for separator in _SEPARATORS:
        rows = [_split(line, separator) for line in sample]
        if {len(row) for row in rows} != {len(rows[0])} or len(rows[0]) < 2:
            continue
        if not found or separator == "\t" or path_column is not None:
            return separator
        # The path comes last, or the separator is part of every name.
        if all(_NUMBER.fullmatch(row[0]) for row in rows):
            return separator
        if all(_ENDS_AS_VIDEO.search(row[-1]) and "/" not in row[0] for row in rows):
            raise _Unclear(
                sample[0].number,
                f"{separator!r} could separate columns or be part of the name in {sample[0].text!r}; "
                f'add a header, such as "label{separator}path" or "path"',
            )
    return _SPACES


def _split(line: _Line, separator: str) -> list[str]:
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


def _delimited(lines: Iterable[_Line], separator: str) -> Iterator[_Record]:
    numbers: list[int] = []  # Of the record being read: a quoted cell can span lines.

    def texts() -> Iterator[str]:
        for number, text in lines:
            numbers.append(number)
            yield text.rstrip(" ") + "\n"

    try:
        for cells in csv.reader(texts(), delimiter=separator, skipinitialspace=True, strict=True):
            yield _Record(numbers[0], [cell.strip() for cell in cells])
            numbers.clear()
    except csv.Error as error:
        raise _Unclear(numbers[0], f"its quotes do not pair up ({error})") from None


def _json_object(line: _Line) -> dict[str, Any]:
    try:
        value = json.loads(line.text)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise _Unclear(line.number, f"it is not one whole JSON object on one line ({cause})") from None
    if not isinstance(value, dict):
        raise _Unclear(line.number, 'it is JSON, but not an object such as {"path": "a.mp4"}')
    return value


def _json_record(line: _Line, keys: list[str]) -> _Record:
    values = map(_json_object(line).get, keys)
    cells = [
        "" if value is None else value if isinstance(value, str) else json.dumps(value) for value in values
    ]
    return _Record(line.number, cells)


# From cells to rows


def _rows(
    lines: Iterator[_Line], path_column: Column | None, label_column: Column | Literal[False] | None
) -> Iterator[Row]:
    header, records = _table(lines, path_column)
    records = (record for record in records if record.cells != header)  # Joined files repeat it.
    if (first := next(records, None)) is None:
        return
    width = len(header or first.cells)
    path_at = _path_position(header, first) if path_column is None else _position(path_column, header, first)
    if label_column is None:
        label_at = _label_position(header, first, path_at)
    else:
        label_at = None if label_column is False else _position(label_column, header, first)
    for line, cells in itertools.chain([first], records):
        # A label, though the first row had none.
        if width == 1 and len(cells) == 2 and cells[0] and not header:
            yield Row(cells[0], None if label_column is False else cells[1] or None, line)
            continue
        if any(cells[width:]) and not (label_column is False and _ENDS_AS_VIDEO.search(cells[path_at])):
            raise _Unclear(
                line, f"it has {len(cells)} columns, not {width}; put quotes around a name with a separator"
            )
        cells += [""] * (width - len(cells))
        if not (path := cells[path_at]):
            raise _Unclear(line, "it has no path")
        if "\0" in path:
            raise _Unclear(line, "its path holds a null character")
        if _TOTAL.fullmatch(path) and _ENDS_AS_VIDEO.search(first.cells[path_at]):
            continue  # A spreadsheet's sum.
        if path_column is None and not _ENDS_AS_VIDEO.search(path) and any(map(_ENDS_AS_VIDEO.search, cells)):
            raise _Unclear(line, f"{path!r} stands where line {first.line} has its path")
        yield Row(path, None if label_at is None else cells[label_at] or None, line)


def _position(column: Column, header: list[str], first: _Record) -> int:
    names = list(map(_plain, header))
    if isinstance(column, str) and _plain(column) in names:
        return names.index(_plain(column))
    if isinstance(column, int) and 0 <= column < len(header or first.cells):
        return column
    raise _Unclear(first.line, f"there is no column {column!r} in {header or first.cells}")


def _path_position(header: list[str], first: _Record) -> int:
    videos = [place for place, cell in enumerate(first.cells) if _ENDS_AS_VIDEO.search(cell)]
    if len(videos) == 1 and videos[0] < len(header or first.cells):
        return videos[0]
    named = [place for place in _named(header, _PATH_NAMES) if place in videos or len(videos) < 2]
    if named or (not header and not videos):
        return named[0] if named else 0
    raise _Unclear(
        first.line,
        f'it is unclear which of {header or first.cells} is the path; name that column "path" in a header',
    )


def _label_position(header: list[str], first: _Record, path_at: int) -> int | None:
    # A nameless column before the path is the index that pandas adds.
    others = [place for place, cell in enumerate(header or first.cells) if place != path_at and cell]
    if named := [place for place in _named(header, _LABEL_NAMES) if place != path_at]:
        return named[0]
    if len(others) > 1:
        raise _Unclear(
            first.line,
            f"it is unclear which of {header or first.cells} is the label; "
            "pass label_column= with its name or position, or False for none",
        )
    if not others and len(header or first.cells) == 2 and (path_at == 0 or not header):
        return 1 - path_at  # It has no name, or no value in the first row.
    return others[0] if others else None


def _named(header: list[str], names: tuple[str, ...]) -> list[int]:
    plain = list(map(_plain, header))
    return [plain.index(name) for name in names if name in plain]


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _as_on_disk(root: str, path: str) -> str:
    """Editors and other systems respell names. Each spelling is also a legal name, so the disk decides."""
    if "://" in path:
        return path
    written = os.path.join(root, path) if root else path
    usual = _as_usually_spelled(path).replace("\\", "/")
    spellings = dict.fromkeys([path, usual, *(unicodedata.normalize(form, usual) for form in ("NFC", "NFD"))])
    if len(spellings) == 1:
        return written
    return next(filter(os.path.lexists, (os.path.join(root, spelling) for spelling in spellings)), written)


def _as_usually_spelled(text: str) -> str:
    """Undo Windows' code page, macOS's separate accents and a word processor's no-break spaces."""
    if text.isascii():
        return text
    if _NOT_UTF8.search(text):
        text = text.encode(errors="surrogateescape").decode("cp1252", "surrogateescape")
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")
