"""Reads lists of videos as people save them: plain paths, "path label", CSV and its kin, and JSON lines.

bytes -> lines -> cells -> rows -> spelling

Where a list could be read in two ways, the result is a ValueError that names the file, the line and the way
out.
"""

import contextlib
import itertools
import logging
import os
from collections.abc import Callable, Iterator
from typing import IO, Literal, TypeAlias

from ..common.text import printable
from .cells import table_of
from .lines import NAME_THE_ENCODING, UNDECODED, Text, Unclear, checked_encoding, is_text
from .names import VIDEO_EXTENSIONS, Column
from .rows import Row, rows_of
from .spelling import as_on_disk, as_usually_spelled

__all__ = [
    "VIDEO_EXTENSIONS", "Column", "ListFile", "checked_encoding", "error_at", "is_text", "likely_root",
    "read_paths", "read_rows",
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
    encoding: str | None = None,
) -> Iterator[Row]:
    """Yield each video in a list. Relative paths are joined to `root`, and an open stream is left open."""
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(open(file, "rb")) if isinstance(file, str | os.PathLike) else file
        text, has_warned = Text(stream, encoding), False
        try:
            header, records = table_of(text.lines(), path_column)
            for path, label, line in rows_of(header, records, path_column, label_column):
                # The disk tells whether a path was read rightly. Nothing tells that for a label.
                if label and UNDECODED.search(label):
                    raise Unclear(line, f"the encoding of its label is unclear; {NAME_THE_ENCODING}")
                if label and text.code_page and not label.isascii() and not has_warned:
                    guess = f"read {label!r} as {text.code_page}; if that is wrong, {NAME_THE_ENCODING}"
                    _log.warning("%s", error_at(file, line, guess))
                    has_warned = True
                yield Row(as_on_disk(root, path, text.code_page), label and as_usually_spelled(label), line)
        except Unclear as unclear:
            raise error_at(file, *unclear.args) from None


def error_at(file: ListFile, line: int, cause: str) -> ValueError:
    name = os.fspath(file) if isinstance(file, str | os.PathLike) else getattr(file, "name", "the list")
    return ValueError(printable(f"{name}, line {line}: {cause}"))


def likely_root(file: str, paths_from: Callable[[str], Iterator[str]]) -> str:
    """Lists are written for their own folder or for the working directory. The files there tell which."""

    def found_in(root: str) -> int:
        return sum(map(os.path.lexists, itertools.islice(paths_from(root), _PATHS_TRIED)))

    return max(os.path.dirname(file), "", key=found_in)
