"""The cells of a Parquet file's column."""

import contextlib
from collections.abc import Iterator
from typing import Any

from ...errors import InvalidVideoError, SourceError, SourceNotFoundError
from ...extras import import_extra
from ..remote.storage import Storage

_VIDEOS_AT_A_TIME = 4
_BUFFER_BYTES = 1 << 20  # Without a buffer, a row group is read whole.


@contextlib.contextmanager
def opened(storage: Storage, source: str) -> Iterator[Any]:
    """Arrow's errors are SourceErrors too: it reports a corrupt page as it does a failed read."""
    parquet = import_extra("pyarrow.parquet", "parquet", "reading Parquet")
    with storage.opened(source) as file, _reading():
        yield parquet.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)


def cells(table: Any, column: str, groups: list[int] | None, at_a_time: int) -> Iterator[Any]:
    for batch in table.iter_batches(at_a_time, groups, [column], use_threads=False):
        if not batch.num_columns:
            raise SourceNotFoundError(f"it has no column {column!r}")
        for value in batch.column(0).to_pylist():
            while isinstance(value, dict):  # A struct, of which only this field was read.
                (value,) = value.values()
            yield value


class Rows:
    """Reads on from the row before, because Parquet cannot seek within a row group."""

    def __init__(self, table: Any, column: str) -> None:
        self._table, self._column = table, column
        self._rest: Iterator[tuple[int, Any]] = iter(())
        self._within_reach = range(0)

    def unpack(self, position: int, size: int = 0) -> bytes:
        if position not in self._within_reach:
            self._enter_group_of(position)
        stop, self._within_reach = self._within_reach.stop, range(0)
        with _reading():
            content = next(cell for row, cell in self._rest if row == position)
        self._within_reach = range(position + 1, stop)
        if not isinstance(content, bytes):
            raise InvalidVideoError("the cell is null" if content is None else "the cell does not hold bytes")
        return content

    def _enter_group_of(self, row: int) -> None:
        stop = 0
        for group in range(self._table.num_row_groups):
            start, stop = stop, stop + self._table.metadata.row_group(group).num_rows
            if row < stop:
                self._rest = enumerate(cells(self._table, self._column, [group], _VIDEOS_AT_A_TIME), start)
                self._within_reach = range(start, stop)
                return
        raise SourceNotFoundError(f"the Parquet file has only {stop} rows")


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    arrow = import_extra("pyarrow", "parquet", "reading Parquet")
    try:
        yield
    except arrow.ArrowException as error:
        raise SourceError(f"the Parquet file cannot be read ({error})") from error
