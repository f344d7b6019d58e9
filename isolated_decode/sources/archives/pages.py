"""What a Parquet file's footer and page headers state, so that it can be bounded before Arrow acts on it.

Arrow allocates whatever a header says, and its own accessors for a column chunk abort the process if the
footer is corrupt. So these few numbers are read here, from Thrift's compact protocol. The fields' numbers are
those of parquet.thrift. A fault in the bytes may raise any ordinary exception.
"""

import hashlib
import io
import os
from typing import IO, Any, NamedTuple

from ...limits import check_size
from ..remote.calls import check_wanted

_FOOTER_GROWTH = 32  # A parsed footer takes about so many times its size.
_BYTES_PER_VALUE = 64  # Besides its own, once it is read.
_MOST_FOOTERS_KEPT, _MOST_PAGE_HEADER_VALUES, _DEEPEST = 4096, 100, 16
_MILD_CODECS = (0, 1)  # None, and Snappy, whose pages unpack to at most some 20 times their size.
_TRUE, _FALSE, _BYTE, _INTEGERS, _DOUBLE, _BINARY, _LISTS, _STRUCT = 1, 2, 3, (4, 5, 6), 7, 8, (9, 10), 12


class Chunk(NamedTuple):
    """The pages of one column in one row group."""

    start: int
    stop: int
    codec: int
    nulls: int | None


_chunks: dict[tuple[bytes, tuple[int, ...]], list[list[Chunk]]] = {}


def footer_of(file: IO[bytes], limit: float) -> bytes:
    stop = file.seek(-8, os.SEEK_END)
    size, magic = int.from_bytes(file.read(4), "little"), file.read(4)
    if magic != b"PAR1" or size > stop:
        raise ValueError("it has no footer; it may be cut off or encrypted")
    check_size("its footer takes", size * _FOOTER_GROWTH, "max_input", limit, "write smaller files")
    file.seek(stop - size)
    return file.read(size)


def chunks_in(footer: bytes, columns: tuple[int, ...]) -> list[list[Chunk]]:
    """Return those of these columns for each row group. They are kept, since Python parses slowly."""
    if (groups := _chunks.get(key := (hashlib.sha256(footer).digest(), columns))) is None:
        row_groups = _Thrift(io.BytesIO(footer), len(footer)).value(_STRUCT)[4]
        groups = [[_chunk(group[1][column][3]) for column in columns] for group in row_groups]
        if len(_chunks) >= _MOST_FOOTERS_KEPT:
            _chunks.clear()
        _chunks[key] = groups
    return groups


def _chunk(fields: dict[int, Any]) -> Chunk:
    start = min(fields[9], fields.get(11) or fields[9])  # Its data, or its dictionary.
    return Chunk(int(start), int(start + fields[7]), fields[4], fields.get(12, {}).get(3))


def checked_row_bytes(file: IO[bytes], chunk: Chunk, rows: int, limit: float, *, is_thorough: bool) -> int:
    """Return how large a row may be. A page can repeat one value, which may be nearly as large as the page.

    Each header may cost a request to a server. So with a mild codec only a dictionary's is looked at, unless
    `is_thorough`.
    """
    start, largest, values, entry_bytes = chunk.start, 1, 0, 0
    while start < chunk.stop:
        file.seek(start)
        header = _Thrift(file, _MOST_PAGE_HEADER_VALUES).value(_STRUCT)
        size, packed_size, dictionary_entries = header[2], header[3], header.get(7, {}).get(1, 0)
        if packed_size < 0 or dictionary_entries * 4 > size:
            raise ValueError("a page's header is corrupt")
        largest = max(largest, size)
        entry_bytes = size // dictionary_entries if dictionary_entries else entry_bytes
        values += max((header.get(5) or header.get(8) or {}).get(1, 0), 0)  # Of either version of data page.
        is_mild = chunk.codec in _MILD_CODECS and size <= 32 * packed_size <= 32 * (chunk.stop - start)
        if is_mild and not is_thorough:
            break
        if not is_mild:
            check_size(
                "a page of the Parquet file takes", size, "max_input", limit, "write smaller row groups"
            )
        start = file.tell() + packed_size
    usual = (entry_bytes + _BYTES_PER_VALUE) * values // max(rows, 1)  # A row may hold a long list.
    check_size("a row of the Parquet file takes about", usual, "max_input", limit, "write shorter lists")
    return max(largest, usual)


class _Thrift:
    """It reads at most so many values. Of those it keeps whole numbers, lists, and structs as dicts."""

    def __init__(self, file: IO[bytes], most_values: int) -> None:
        self._file, self._values_left = file, most_values

    def value(self, kind: int, depth: int = 0) -> Any:
        self._values_left -= 1
        if self._values_left < 0 or depth > _DEEPEST:
            raise ValueError("a header is corrupt")
        if kind in _INTEGERS:
            return self._signed()
        if kind == _STRUCT:
            return self._struct(depth)
        if kind in _LISTS:
            count, kind = divmod(self._byte(), 16)
            count = self._unsigned() if count == 15 else count
            return [self.value(kind, depth + 1) for _ in range(count)]
        if kind not in (_TRUE, _FALSE, _BYTE, _DOUBLE, _BINARY):
            raise ValueError("a header is corrupt")
        self._file.seek(self._unsigned() if kind == _BINARY else 8 if kind == _DOUBLE else 1, os.SEEK_CUR)
        return None

    def _struct(self, depth: int) -> dict[int, Any]:
        check_wanted()
        fields, number = dict[int, Any](), 0
        while byte := self._byte():
            step, kind = divmod(byte, 16)
            number = number + step if step else self._signed()
            if kind not in (_TRUE, _FALSE):  # In a struct, these have no byte of their own.
                fields[number] = self.value(kind, depth + 1)
        return fields

    def _signed(self) -> int:
        half, is_negative = divmod(self._unsigned(), 2)
        return ~half if is_negative else half

    def _unsigned(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            number |= ((byte := self._byte()) & 127) << shift
            if byte < 128:
                break
        return number

    def _byte(self) -> int:
        if not (data := self._file.read(1)):
            raise ValueError("a header is cut off")
        return data[0]
