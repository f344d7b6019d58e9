"""Reads lists of videos as people save them: plain paths, "path label", CSV and its kin, and JSON.

bytes -> lines -> cells -> rows -> spelling

Where a list could be read in two ways, the result is a ValueError that names the file, the line and the way
out.
"""

import contextlib
import gzip
import itertools
import logging
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, Literal, TypeAlias

from ...common.text import printable
from ...sources import without_secrets
from .cells import table_of
from .lines import NAME_THE_ENCODING, UNDECODED, Text, Unclear, checked_encoding, copy_without, is_text
from .names import VIDEO_EXTENSIONS, Column, Columns
from .rows import Row, rows_of
from .spelling import Disk, as_usually_spelled

__all__ = [
    "VIDEO_EXTENSIONS", "Column", "ListFile", "Row", "checked_encoding", "copy_without", "error_at",
    "is_text", "likely_root", "read_paths", "read_rows", "root_of",
]  # fmt: skip


ListFile: TypeAlias = str | os.PathLike[str] | IO[bytes]

_PATHS_TRIED = 100
_log = logging.getLogger(__package__)


def read_paths(
    file: ListFile, *, root: str = "", column: Column | None = None, encoding: str | None = None
) -> Iterator[str]:
    """Yield the paths in a list, whatever else it holds."""
    rows = read_rows(file, root=root, path_column=column, label_column=False, encoding=encoding)
    return (row.path for row in rows)


def read_rows(
    file: ListFile,
    *,
    root: str = "",
    path_column: Column | None = None,
    label_column: Column | Literal[False] | None = None,
    start_column: Column | None = None,
    end_column: Column | None = None,
    start_frame_column: Column | None = None,
    end_frame_column: Column | None = None,
    keep: Sequence[Column] = (),
    encoding: str | None = None,
) -> Iterator[Row]:
    """Yield each video in a list. Relative paths are joined to `root`, and an open stream is left open."""
    columns = Columns(
        path_column, label_column, start_column, end_column, tuple(keep), start_frame_column, end_frame_column
    )
    disk = Disk(root)
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(open(file, "rb")) if isinstance(file, str | os.PathLike) else file
        text, has_warned = Text(stream, encoding), False
        try:
            header, records = table_of(text.lines(), columns)
            for row in rows_of(header, records, columns):
                # The disk tells whether a path was read rightly. Nothing tells that for other text.
                for cell in (row.label, *row.kept):
                    if not isinstance(cell, str) or cell.isascii():
                        continue
                    if UNDECODED.search(cell):
                        what = "label" if cell is row.label else "text"
                        raise Unclear(row.line, f"the encoding of its {what} is unclear; {NAME_THE_ENCODING}")
                    if text.code_page and not has_warned:
                        guess = f"read {cell!r} as {text.code_page}; if that is wrong, {NAME_THE_ENCODING}"
                        _log.warning("%s", error_at(file, row.line, guess))
                        has_warned = True
                if not (paths := disk.paths_in(row.path)):
                    raise Unclear(row.line, "it has no path")
                for path in paths:
                    yield Row(
                        disk.find(path, text.code_page), row.label and as_usually_spelled(row.label), *row[2:]
                    )
        except Unclear as unclear:
            raise error_at(file, *unclear.args) from None
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise error_at(file, None, f"it is gzipped, but cut off or corrupt ({error})") from None


def error_at(file: ListFile, line: int | None, cause: str) -> ValueError:
    name = os.fspath(file) if isinstance(file, str | os.PathLike) else getattr(file, "name", "the list")
    place = name if line is None else f"{name}, line {line}"
    return ValueError(printable(without_secrets(f"{place}: {cause}")))  # The cause may quote a signed URL.


def root_of(file: str | os.PathLike[str], column: Column | None, encoding: str | None) -> str:
    return likely_root(
        os.fspath(file), lambda root: read_paths(file, root=root, column=column, encoding=encoding)
    )


def likely_root(file: str, paths_from: Callable[[str], Iterable[str]]) -> str:
    """Lists are written for their own folder or for the working directory. The files there tell which."""

    def found_in(root: str) -> int:
        return sum(map(os.path.lexists, itertools.islice(paths_from(root), _PATHS_TRIED)))

    return max(os.path.dirname(file), "", key=found_in)
