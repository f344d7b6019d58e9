"""A Parquet file's column of videos, whose cells hold bytes or paths, alone, in structs or in lists.

Hugging Face writes a struct of `bytes` and `path`. Where it has bytes, the path is only their old name.
"""

import contextlib
import itertools
import os
import sys
from collections.abc import Iterator
from concurrent.futures import CancelledError
from typing import IO, Any, TypeAlias

from ...common.interruptions import raise_if_interruption
from ...errors import DecodeError, InvalidVideoError, SourceError, SourceNotFoundError
from ...extras import import_extra
from ..failures import reason_of
from ..remote.calls import check_wanted
from ..remote.storage import Storage
from . import pages
from .members import LEAST_MEMORY

Video: TypeAlias = bytes | str | None

_LIKELY_NAMES = (
    "video", "video_bytes", "mp4", "clip", "path", "video_path", "file_path", "filepath", "file_name",
    "filename", "file", "url", "video_url", "source",
)  # fmt: skip
_LIKELY_PLURALS = ("videos", "clips", "paths", "video_paths", "files", "urls")
_VIDEOS_AT_A_TIME, _PATHS_AT_A_TIME = 4, 4096
_LONGEST_PATH = 64 << 10
_BUFFER_BYTES = 1 << 20  # Without a buffer, a row group is read whole.
_ARROW_BYTES_PER_ITEM = 1000  # It makes room for a list in the footer before it reads any item.


class NoSuchColumn(ValueError):
    pass


@contextlib.contextmanager
def opened_column(storage: Storage, source: str, name: str | None) -> Iterator["Column"]:
    with storage.opened(source) as file:
        yield Column(file, name, storage.max_input)


class Column:
    """The one that is named, or else the one that is plainly meant. `video.bytes` is a struct's field."""

    def __init__(self, file: IO[bytes], name: str | None, max_input: float) -> None:
        parquet = import_extra("pyarrow.parquet", "parquet", "reading Parquet")
        self._file, self._file_size = file, file.seek(0, os.SEEK_END)
        self._limit = max(max_input, LEAST_MEMORY)
        with _reading():
            footer = pages.footer_of(file, self._limit)
            most_items = int(min(len(footer), self._limit / _ARROW_BYTES_PER_ITEM))
            self._table = table = parquet.ParquetFile(
                file, buffer_size=_BUFFER_BYTES, pre_buffer=False, thrift_container_size_limit=most_items
            )
            columns = [table.schema.column(place) for place in range(table.metadata.num_columns)]
            places = {leaf.path: place for place, leaf in enumerate(columns)}
            leaves = {leaf.path: leaf for leaf in columns if leaf.physical_type == "BYTE_ARRAY"}
            sizes = [table.metadata.row_group(group).num_rows for group in range(table.num_row_groups)]
            if min(sizes, default=0) < 0 or sum(sizes) > sys.maxsize:
                raise ValueError("its count of rows is corrupt")
        self._groups = [range(*ends) for ends in itertools.pairwise([0, *itertools.accumulate(sizes)])]
        self.name = _chosen(leaves, name)
        self.holds_paths = _is_text(leaves[self.name])
        self.is_list = bool(leaves[self.name].max_repetition_level)
        self._leaves = [self.name]
        if not self.holds_paths and "." in self.name:
            self._leaves += {f"{self.name.rpartition('.')[0]}.path"} & leaves.keys() - {self.name}
        if self.is_list and _named(leaves, field := self.name.partition(".")[0]) == [self.name]:
            self.name = field  # Not "videos.list.element.bytes".
        with _reading():
            self._chunks = pages.chunks_in(footer, tuple(places[leaf] for leaf in self._leaves))
            if len(self._chunks) != len(sizes):
                raise ValueError("its list of row groups is corrupt")
        self._rest: Iterator[tuple[int, list[Video]]] = iter(())
        self._within_reach, self._cell = range(0), list[Video]()

    def paths(self) -> Iterator[str]:
        for group in range(len(self._groups)):
            for _, videos in self._cells(group):
                yield from (_checked_path(path) for path in videos if path and isinstance(path, str))

    def videos(self) -> Iterator[tuple[int, int, int | None, str | None]]:
        """Yield each one's row group, row and place in its list, and its path if the cell has no bytes."""
        for group, rows in enumerate(self._groups):
            if self._has_bytes_throughout(group):  # Then the footer is enough.
                yield from ((group, row, None, None) for row in rows)
                continue
            for row, videos in self._cells(group):
                for item, video in enumerate(videos):
                    path = video if isinstance(video, str) else None
                    yield group, row, item if self.is_list else None, path

    def video_at(self, row: int, item: int | None) -> bytes | str:
        """Read on from the row before, because Parquet cannot seek within a row group."""
        if row not in self._within_reach:
            group = next((group for group, rows in enumerate(self._groups) if row in rows), None)
            if group is None:
                raise SourceNotFoundError(f"the Parquet file has only {sum(map(len, self._groups))} rows")
            self._rest, self._within_reach = self._cells(group), self._groups[group]
        elif row == self._within_reach.start:
            self._rest = itertools.chain([(row, self._cell)], self._rest)
        stop, self._within_reach = self._within_reach.stop, range(0)
        self._cell = videos = next(videos for number, videos in self._rest if number == row)
        self._within_reach = range(row, stop)
        if (item or 0) >= len(videos) or (item is None and len(videos) > 1):
            raise SourceNotFoundError(
                f"the cell holds {len(videos)} videos, which are named column[row][number]"
            )
        if (video := videos[item or 0]) is None or video == "":
            raise InvalidVideoError("the cell is null")
        return video

    def _has_bytes_throughout(self, group: int) -> bool:
        """A footer that claims more rows than its pages have bytes is not taken at its word."""
        chunk, rows = self._chunks[group][0], len(self._groups[group])
        is_credible = rows <= chunk.stop - chunk.start <= self._file_size
        return is_credible and not self.is_list and (len(self._leaves) == 1 or chunk.nulls == 0)

    def _cells(self, group: int) -> Iterator[tuple[int, list[Video]]]:
        rows, count = iter(self._groups[group]), len(self._groups[group])
        is_thorough = self.holds_paths or self.is_list  # Many values are read at once.
        with _reading():
            row_bytes = sum(
                pages.checked_row_bytes(self._file, chunk, count, self._limit, is_thorough=is_thorough)
                for chunk in self._chunks[group]
            )
            at_a_time = _PATHS_AT_A_TIME if self.holds_paths else _VIDEOS_AT_A_TIME
            at_a_time = min(at_a_time, max(LEAST_MEMORY // row_bytes, 1))
            for batch in self._table.iter_batches(at_a_time, [group], self._leaves, use_threads=False):
                check_wanted()
                for cell, row in zip(batch.column(0).to_pylist(), rows, strict=False):
                    yield row, [] if cell is None and self.is_list else _videos_in(cell)
            if next(rows, None) is not None:
                raise ValueError("a row group has fewer rows than it states")


def _videos_in(cell: Any) -> list[Video]:
    if isinstance(cell, list | tuple):
        return [video for item in cell for video in _videos_in(item)]
    if isinstance(cell, dict):  # A struct, of which only the bytes and the path were read.
        fields = sorted(cell.items(), key=lambda field: field[0] == "path")
        return _videos_in(next((value for _, value in fields if value is not None), None))
    return [cell if isinstance(cell, bytes | str) else None]


def _checked_path(path: str) -> str:
    if len(path) > _LONGEST_PATH:
        raise NoSuchColumn(f"its column holds a text of {len(path):,} characters, which is no path")
    return path


def _is_text(leaf: Any) -> bool:
    return bool(leaf.logical_type.type == "STRING")


def _named(leaves: dict[str, Any], *names: str) -> list[str]:
    """Return the leaves that have one of the names, or lie under one. Bytes are preferred to text."""
    if len(names) == 1 and names[0] in leaves:
        return [*names]
    starts = tuple(f"{name.lower()}." for name in names)
    found = [path for path in leaves if f"{path.lower()}.".startswith(starts)]
    return [path for path in found if not _is_text(leaves[path])] or found


def _chosen(leaves: dict[str, Any], name: str | None) -> str:
    """A list counts only where no plain column does."""
    plain = {path: leaf for path, leaf in leaves.items() if not leaf.max_repetition_level}
    if name:
        candidates = _named(plain, name) or _named(leaves, name)
    else:
        lists = {path: leaf for path, leaf in leaves.items() if path not in plain}
        candidates = _named(plain, *_LIKELY_NAMES) or _named(lists, *_LIKELY_NAMES, *_LIKELY_PLURALS)
        candidates = candidates or _named(plain, *plain)
    if len(candidates) == 1:
        return candidates[0]
    cause = (
        f"it has no column {name!r}"
        if name and not candidates
        else "it is unclear which column holds the videos"
    )
    raise NoSuchColumn(f"{cause}; its columns of bytes or text are {list(leaves)}")


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    """Arrow reports a corrupt page as it does a failed read, and with many classes of error."""
    try:
        yield
    except (DecodeError, CancelledError):
        raise
    except Exception as error:
        raise_if_interruption(error)
        raise SourceError(f"the Parquet file cannot be read ({reason_of(error)})") from error
