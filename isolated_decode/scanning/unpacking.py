"""Unpacks the videos that cannot be read in place: those in Parquet files, zips and compressed tars."""

import contextlib
import dataclasses
from typing import Protocol

from .. import SourceError, VideoError
from ..corpus.entries import Entry
from ..sources import Storage, archives, as_source_errors, check_input
from ..sources.archives import parquet


class _Packed(Protocol):
    def unpack(self, position: int, size: int) -> bytes: ...


class Unpacker:
    """It keeps the latest archive open, since it can only be read from its start onwards."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._open = contextlib.ExitStack()
        self._latest: tuple[tuple[str, str | None], _Packed] | None = None

    def loaded(self, entry: Entry) -> Entry:
        if (position := entry.position if entry.row is None else entry.row) is None or entry.failure:
            return entry
        try:
            with as_source_errors():
                check_input(entry.size or 0, self._storage.max_input)
                content = self._archive_of(entry).unpack(position, entry.size or 0)
        except VideoError as error:
            if isinstance(error, SourceError):
                self.close()
            return dataclasses.replace(entry, failure=error)
        return dataclasses.replace(entry, content=content, size=len(content))

    def close(self) -> None:
        self._latest = None
        self._open.close()

    def _archive_of(self, entry: Entry) -> _Packed:
        if not self._latest or self._latest[0] != (entry.source, entry.column):
            self.close()
            archive: _Packed | None = None
            if self._storage.stamp_of(entry.source) == entry.archive:
                if entry.column is None:
                    archive = self._open.enter_context(archives.opened(self._storage, entry.source))
                else:
                    table = self._open.enter_context(parquet.opened(self._storage, entry.source))
                    archive = parquet.Rows(table, entry.column)
            if archive is None:
                raise SourceError("the archive has changed since it was listed")
            self._latest = (entry.source, entry.column), archive
        return self._latest[1]
