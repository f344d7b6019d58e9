"""A Parquet file's column of videos: either their bytes or their paths."""

import contextlib
import dataclasses
import os
from collections.abc import Generator, Iterator
from typing import Any

from .. import InvalidVideoError, SourceError, VideoError
from ..extras import import_extra
from ..sources import is_url
from . import storage
from .entries import Entry, Stamp

_LIKELY_NAMES = (
    "video", "video_bytes", "mp4", "clip", "path", "video_path", "file_path", "filepath", "file_name",
    "filename", "file", "url", "video_url", "source",
)  # fmt: skip
_PATHS_AT_A_TIME, _VIDEOS_AT_A_TIME = 4096, 4
_BUFFER_BYTES = 1 << 20  # Without a buffer, a row group is read whole.


class Column:
    """The one that is named, or else the one that is plainly meant. `video.bytes` is a struct's field."""

    def __init__(self, source: str, name: str | None) -> None:
        self._source = source
        with _opened(source) as file:
            metadata = file.metadata
        leaves = [metadata.schema.column(place) for place in range(metadata.num_columns)]
        is_text = {
            leaf.path: leaf.logical_type.type == "STRING"
            for leaf in leaves
            if leaf.physical_type == "BYTE_ARRAY" and not leaf.max_repetition_level
        }
        self.name = _chosen(is_text, name, storage.public(source))
        self.holds_paths = is_text[self.name]
        self._group_sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]

    def paths(self, root: str) -> Iterator[str]:
        with _opened(self._source) as file:
            for path in _values(file, self.name, None, _PATHS_AT_A_TIME):
                if path:
                    yield path if is_url(path) else os.path.join(root, path)

    def rows(self, stamp: Stamp) -> Iterator[Entry]:
        """Only the footer is needed for these. `RowLoader` adds the bytes."""
        start = 0
        for group, size in enumerate(self._group_sizes):
            for row in range(start, start + size):
                yield Entry(self._source, column=self.name, row=row, row_group=group, archive=stamp)
            start += size


class RowLoader:
    """Reads on from the row before, because Parquet cannot seek within a row group."""

    def __init__(self) -> None:
        self._rest: Generator[tuple[int, bytes | None], None, None] | None = None
        self._place: tuple[str, str | None] | None = None
        self._within_reach = range(0)

    def loaded(self, entry: Entry) -> Entry:
        if entry.row is None:
            return entry
        if self._place != (entry.source, entry.column) or entry.row not in self._within_reach:
            self.close()
            self._place, self._rest = (entry.source, entry.column), self._group_of(entry)
        try:
            content = next((content for row, content in self._rest or () if row == entry.row), None)
        except VideoError as error:
            self.close()
            return dataclasses.replace(entry, failure=error)
        if content is None:
            return dataclasses.replace(entry, failure=InvalidVideoError("the cell is null"))
        return dataclasses.replace(entry, content=content, size=len(content))

    def close(self) -> None:
        if self._rest:
            self._rest.close()
        self._place = self._rest = None

    def _group_of(self, entry: Entry) -> Generator[tuple[int, bytes | None], None, None]:
        assert entry.row is not None and entry.column is not None  # noqa: PT018
        with _opened(entry.source) as file:
            stop = 0
            for group in range(file.num_row_groups):
                start, stop = stop, stop + file.metadata.row_group(group).num_rows
                if entry.row < stop:
                    values = _values(file, entry.column, [group], _VIDEOS_AT_A_TIME)
                    for row, content in enumerate(values, start):
                        self._within_reach = range(row + 1, stop)
                        yield row, content
                    return
        raise SourceError("the Parquet file has changed since it was listed")


@contextlib.contextmanager
def _opened(source: str) -> Iterator[Any]:
    """Arrow's errors are SourceErrors too: it reports a corrupt page as it does a failed read."""
    arrow = import_extra("pyarrow", "parquet", "reading Parquet")
    parquet = import_extra("pyarrow.parquet", "parquet", "reading Parquet")
    with storage.opened(source) as file:
        try:
            yield parquet.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        except arrow.ArrowException as error:
            raise SourceError(f"the Parquet file cannot be read ({error})") from error


def _values(file: Any, column: str, groups: list[int] | None, at_a_time: int) -> Iterator[Any]:
    for batch in file.iter_batches(at_a_time, groups, [column], use_threads=False):
        for value in batch.column(0).to_pylist():
            while isinstance(value, dict):  # A struct, of which only this field was read.
                (value,) = value.values()
            yield value


def _chosen(is_text: dict[str, bool], name: str | None, source: str) -> str:
    if name in is_text:
        return name
    wanted = _LIKELY_NAMES if name is None else [name.lower()]
    named = [column for column in is_text if column.partition(".")[0].lower() in wanted]
    candidates = named or ([] if name else list(is_text))
    candidates = [column for column in candidates if not is_text[column]] or candidates
    if len(candidates) == 1:
        return candidates[0]
    cause = f"it has no column {name!r}" if name else "it is unclear which column holds the videos"
    raise ValueError(f"{source}: {cause}; its columns of bytes or text are {list(is_text)} (see --column)")
