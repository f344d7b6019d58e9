"""A Parquet file's column of videos: either their bytes or their paths."""

import os
from collections.abc import Collection, Iterator
from typing import Any

from ..corpus.entries import Entry
from ..sources import Stamp, Storage, is_url, without_secrets
from ..sources.archives import parquet

_LIKELY_NAMES = (
    "video", "video_bytes", "mp4", "clip", "path", "video_path", "file_path", "filepath", "file_name",
    "filename", "file", "url", "video_url", "source",
)  # fmt: skip
_LIKELY_PLURALS = ("videos", "clips", "paths", "video_paths", "files", "urls")
_PATHS_AT_A_TIME = 4096


class Column:
    """The one that is named, or else the one that is plainly meant. `video.bytes` is a struct's field."""

    def __init__(self, storage: Storage, source: str, name: str | None) -> None:
        self._storage, self._source = storage, source
        with parquet.opened(storage, source) as file:
            metadata = file.metadata
        leaves = [metadata.schema.column(place) for place in range(metadata.num_columns)]
        is_text = {
            leaf.path: leaf.logical_type.type == "STRING"
            for leaf in leaves
            if leaf.physical_type == "BYTE_ARRAY" and not leaf.max_repetition_level
        }
        lists = {
            leaf.path: True
            for leaf in leaves
            if leaf.max_repetition_level and leaf.logical_type.type == "STRING"
        }
        # A list of paths counts only where no plain column does.
        names = [name] if name else [*_LIKELY_NAMES, *_LIKELY_PLURALS]
        if not _named(is_text, name) and (
            listed := [found for each in names for found in _named(lists, each)]
        ):
            is_text, name = dict.fromkeys(listed, True), listed[0] if len(listed) == 1 else None
        self.name = _chosen(is_text, name, without_secrets(source))
        self.holds_paths = is_text[self.name]
        self._group_sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]

    def paths(self, root: str) -> Iterator[str]:
        with parquet.opened(self._storage, self._source) as file:
            for cell in parquet.cells(file, self.name, None, _PATHS_AT_A_TIME):
                for path in _paths_in(cell):
                    yield path if is_url(path) else os.path.join(root, path)

    def entries(self, stamp: Stamp) -> Iterator[Entry]:
        """Only the footer is needed for these. `Unpacker` adds the bytes."""
        start = 0
        for group, size in enumerate(self._group_sizes):
            for row in range(start, start + size):
                yield Entry(self._source, column=self.name, row=row, row_group=group, archive=stamp)
            start += size


def _paths_in(cell: Any) -> Iterator[str]:
    if isinstance(cell, list | dict):
        for part in cell.values() if isinstance(cell, dict) else cell:
            yield from _paths_in(part)
    elif cell:
        yield cell


def _named(columns: Collection[str], name: str | None) -> list[str]:
    if name is not None and name in columns:
        return [name]
    wanted = _LIKELY_NAMES if name is None else [name.lower()]
    return [column for column in columns if column.partition(".")[0].lower() in wanted]


def _chosen(is_text: dict[str, bool], name: str | None, source: str) -> str:
    candidates = _named(is_text, name) or ([] if name else list(is_text))
    candidates = [column for column in candidates if not is_text[column]] or candidates
    if len(candidates) == 1:
        return candidates[0]
    cause = f"it has no column {name!r}" if name else "it is unclear which column holds the videos"
    raise ValueError(f"{source}: {cause}; its columns of bytes or text are {list(is_text)} (see --column)")
