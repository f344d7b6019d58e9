"""Writes records as CSV or Parquet, one flat row each."""

import contextlib
import csv
import io
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

from ...corpus.columns import COLUMNS, as_scalar
from ...corpus.records import ScanRecord, fields_of
from ...extras import import_extra
from ...sources import is_url

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_ROWS_PER_GROUP = 20_000


@contextlib.contextmanager
def csv_writer(file: IO[bytes]) -> Iterator[Callable[[Iterable[Any]], object]]:
    """Yield what writes a row. All text is quoted, for spreadsheets that split at semicolons."""
    text = io.TextIOWrapper(file, "utf-8", "surrogateescape", newline="")
    try:
        yield csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerow
    finally:
        text.detach()


def write_csv(records: Iterable[ScanRecord], file: IO[bytes]) -> None:
    with csv_writer(file) as write_row:
        write_row(COLUMNS)
        for record in records:
            damaged = " ".join(f"[{start},{stop})" for start, stop in record.damaged)
            write_row(map(_inert, (_row(record) | {"damaged": damaged}).values()))


def write_parquet(records: Iterable[ScanRecord], file: IO[bytes]) -> None:
    arrow = import_extra("pyarrow", "parquet", "writing Parquet")
    parquet = import_extra("pyarrow.parquet", "parquet", "writing Parquet")
    span = arrow.struct([("start", "int64"), ("stop", "int64")])
    types = {"spans": arrow.list_(span), "numbers": arrow.list_(arrow.int64()), "json": "string"}
    fields = [(name, types.get(column.kind, column.kind)) for name, column in COLUMNS.items()]
    after_damaged = list(COLUMNS).index("damaged") + 1
    fields[after_damaged:after_damaged] = ("source_bytes", "binary"), ("member_bytes", "binary")
    schema, rows = arrow.schema(fields), map(_parquet_row, records)
    with parquet.ParquetWriter(file, schema) as writer:
        while group := list(itertools.islice(rows, _ROWS_PER_GROUP)):
            writer.write_table(arrow.Table.from_pylist(group, schema))


def _row(record: ScanRecord) -> dict[str, Any]:
    fields = fields_of(record)
    return {name: as_scalar(column.of(fields)) for name, column in COLUMNS.items()}


def _parquet_row(record: ScanRecord) -> dict[str, Any]:
    row = _row(record) | {"damaged": record.damaged, "cuts": record.checks and record.checks.get("cuts")}
    row["measured"] = None if record.measured is None else json.dumps(record.measured)
    for column, name in (("source", record.source), ("member", record.member)):
        if name and as_scalar(name) != name and (column == "member" or not is_url(name)):
            row[f"{column}_bytes"] = name.encode(errors="surrogateescape")
    return row


def _inert(value: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, quoted or not."""
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS) else value
