"""A Parquet file's column of videos, whose cells hold bytes or paths, alone, in structs or in lists.

Hugging Face writes a struct of `bytes` and `path`. Where it has bytes, the path is only their old name.
"""

import contextlib
import itertools
import os
from collections.abc import Iterator
from concurrent.futures import CancelledError
from typing import IO, Any, TypeAlias

from ...common.interruptions import raise_if_interruption
from ...errors import DecodeError, InvalidVideoError, SourceError, SourceNotFoundError
from ...extras import import_extra
from ...limits import check_size
from ..failures import reason_of
from ..remote.calls import check_wanted
from ..remote.storage import Storage
from .members import LEAST_MEMORY

Video: TypeAlias = bytes | str | None

_LIKELY_NAMES = (
    "video", "video_bytes", "mp4", "clip", "path", "video_path", "file_path", "filepath", "file_name",
    "filename", "file", "url", "video_url", "source",
)  # fmt: skip
_LIKELY_PLURALS = ("videos", "clips", "paths", "video_paths", "files", "urls")
_VIDEOS_AT_A_TIME, _PATHS_AT_A_TIME = 4, 4096
_BUFFER_BYTES = 1 << 20  # Without a buffer, a row group is read whole.
_MILD_CODECS = ("UNCOMPRESSED", "SNAPPY")  # A page of these unpacks to at most some 20 times its size.
_MOST_PAGE_FIELDS = 100


class NoSuchColumn(ValueError):
    pass


@contextlib.contextmanager
def opened_column(storage: Storage, source: str, name: str | None) -> Iterator["Column"]:
    parquet = import_extra("pyarrow.parquet", "parquet", "reading Parquet")
    with storage.opened(source) as file:
        with _reading():
            table = parquet.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
            leaves = [table.schema.column(place) for place in range(table.metadata.num_columns)]
            kinds = {leaf.path: leaf for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"}
            sizes = [table.metadata.row_group(group).num_rows for group in range(table.num_row_groups)]
            if min(sizes, default=0) < 0:
                raise ValueError("a row group has fewer than no rows")
        yield Column(file, table, sizes, kinds, name, storage.max_input)


class Column:
    """The one that is named, or else the one that is plainly meant. `video.bytes` is a struct's field."""

    def __init__(
        self,
        file: IO[bytes],
        table: Any,
        group_sizes: list[int],
        leaves: dict[str, Any],
        name: str | None,
        max_input: float,
    ) -> None:
        self._file, self._file_size = file, file.seek(0, os.SEEK_END)
        self._table, self._max_input = table, max_input
        self._groups = list(
            itertools.starmap(range, itertools.pairwise([0, *itertools.accumulate(group_sizes)]))
        )
        self.name = _chosen(leaves, name)
        self.holds_paths, self.is_list = (
            _is_text(leaves[self.name]),
            bool(leaves[self.name].max_repetition_level),
        )
        self._leaves = [self.name]
        if not self.holds_paths and "." in self.name:
            self._leaves += {f"{self.name.rpartition('.')[0]}.path"} & leaves.keys() - {self.name}
        if self.is_list and _named(leaves, field := self.name.partition(".")[0]) == [self.name]:
            self.name = field  # Not "videos.list.element.bytes".
        self._rest: Iterator[tuple[int, list[Video]]] = iter(())
        self._within_reach, self._cell = range(0), list[Video]()

    def paths(self) -> Iterator[str]:
        for group in range(len(self._groups)):
            for _, videos in self._cells(group):
                yield from (path for path in videos if path and isinstance(path, str))

    def videos(self) -> Iterator[tuple[int, int, int | None, str | None]]:
        """Yield each one's row group, row and place in its list, and its path if the cell has no bytes."""
        for group, rows in enumerate(self._groups):
            if self._has_bytes_throughout(group):  # Then the footer is enough.
                yield from ((group, row, None, None) for row in rows)
                continue
            for row, videos in self._cells(group):
                for item, video in enumerate(videos):
                    yield (
                        group,
                        row,
                        item if self.is_list else None,
                        video if isinstance(video, str) else None,
                    )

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
        with _reading():
            chunk, rows = self._chunks(group)[0], len(self._groups[group])
            # A footer that claims more rows than its pages have bytes is not taken at its word.
            if self.is_list or not rows <= chunk.total_compressed_size <= self._file_size:
                return False
            return len(self._leaves) == 1 or (chunk.is_stats_set and chunk.statistics.null_count == 0)

    def _chunks(self, group: int) -> list[Any]:
        metadata, paths = self._table.metadata.row_group(group), self._table.reader.column_paths
        places = {".".join(path): place for place, path in enumerate(paths)}
        return [metadata.column(places[leaf]) for leaf in self._leaves]

    def _cells(self, group: int) -> Iterator[tuple[int, list[Video]]]:
        rows, at_a_time = (
            iter(self._groups[group]),
            _PATHS_AT_A_TIME if self.holds_paths else _VIDEOS_AT_A_TIME,
        )
        with _reading():
            for chunk in self._chunks(group):
                if chunk.compression not in _MILD_CODECS:
                    self._check_pages(chunk)
            for batch in self._table.iter_batches(at_a_time, [group], self._leaves, use_threads=False):
                check_wanted()
                for cell, row in zip(batch.column(0).to_pylist(), rows, strict=False):
                    yield row, [] if cell is None and self.is_list else _videos_in(cell)
            if next(rows, None) is not None:
                raise ValueError("a row group has fewer rows than it states")

    def _check_pages(self, chunk: Any) -> None:
        """Arrow unpacks a page whole, however large its header says that it is."""
        start = min(chunk.data_page_offset, chunk.dictionary_page_offset or chunk.data_page_offset)
        stop = start + chunk.total_compressed_size
        while start < stop:
            check_wanted()
            self._file.seek(start)
            header, limit = _thrift_integers(self._file), max(self._max_input, LEAST_MEMORY)
            size, packed_size = header.get(2, 0), header.get(3, 0)
            check_size(
                "a page of the Parquet file takes", size, "max_input", limit, "write smaller row groups"
            )
            start = self._file.tell() + packed_size


def _videos_in(cell: Any) -> list[Video]:
    if isinstance(cell, list | tuple):
        return [video for item in cell for video in _videos_in(item)]
    if isinstance(cell, dict):  # A struct, of which only the bytes and the path were read.
        fields = sorted(cell.items(), key=lambda field: field[0] == "path")
        return _videos_in(next((value for _, value in fields if value is not None), None))
    return [cell if isinstance(cell, bytes | str) else None]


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


def _thrift_integers(file: IO[bytes], depth: int = 0) -> dict[int, int]:
    """Read a page's header in Thrift's compact protocol, and return its whole numbers by their field."""
    integers, field = {}, 0
    for _ in range(_MOST_PAGE_FIELDS):
        if not (byte := ord(file.read(1))):
            return integers
        field, kind = field + (byte >> 4) if byte >> 4 else _varint(file) >> 1, byte & 15
        if kind in (4, 5, 6):
            integers[field] = _varint(file) >> 1  # The lowest bit is the sign.
        elif kind == 8:  # Bytes.
            file.seek(_varint(file), os.SEEK_CUR)
        elif kind == 12 and depth < 2:  # A struct.
            _thrift_integers(file, depth + 1)
        elif kind not in (1, 2):  # True and false.
            break
    raise ValueError("a page's header is corrupt")


def _varint(file: IO[bytes]) -> int:
    number = 0
    for shift in range(0, 70, 7):
        number |= ((byte := ord(file.read(1))) & 127) << shift
        if byte < 128:
            break
    return number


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
