"""Writes records as CSV or Parquet, one flat row each."""

import csv
import io
import itertools
from collections.abc import Iterable
from typing import IO, Any

from ..extras import import_extra
from .records import ScanRecord

_RECORD_COLUMNS = {
    "source": "string", "member": "string", "offset": "int64", "column": "string", "row": "int64",
    "status": "string", "error": "string", "error_type": "string", "depth": "string", "size": "int64",
    "archive_size": "int64", "mtime_ns": "int64", "seconds": "float64", "decoder": "string",
}  # fmt: skip
_VIDEO_COLUMNS = {
    "num_frames": "int64", "fps": "float64", "duration": "float64", "start_time": "float64", "width": "int64",
    "height": "int64", "rotation": "int64", "mirrored": "bool", "sample_aspect_ratio": "float64",
    "codec": "string", "container": "string", "pixel_format": "string", "bit_rate": "int64",
    "color_space": "string", "color_range": "string", "color_primaries": "string", "color_transfer": "string",
    "truncated": "bool", "stream": "int64",
}  # fmt: skip
_AUDIO_COLUMNS = {
    "audio_stream": "int64", "audio_codec": "string", "audio_sample_rate": "int64", "audio_channels": "int64",
    "audio_duration": "float64",
}  # fmt: skip
_COLUMNS = _RECORD_COLUMNS | _VIDEO_COLUMNS | _AUDIO_COLUMNS
# These come last, so that the columns of version 0.1 keep their places.
_LATER_VIDEO_COLUMNS = {"interlaced": "bool", "hdr": "bool"}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_ROWS_PER_GROUP = 20_000


def write_csv(records: Iterable[ScanRecord], file: IO[bytes]) -> None:
    text = io.TextIOWrapper(file, "utf-8", newline="")
    try:
        # All text is quoted, for spreadsheets that split at semicolons.
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(header := [*_COLUMNS, "damaged", *_LATER_VIDEO_COLUMNS])
        for record in records:
            damaged = " ".join(f"[{start},{stop})" for start, stop in record.damaged)
            row = _row(record) | {"damaged": damaged}
            writer.writerow(_inert(row[name]) for name in header)
    finally:
        text.detach()


def write_parquet(records: Iterable[ScanRecord], file: IO[bytes]) -> None:
    arrow = import_extra("pyarrow", "parquet", "writing Parquet")
    parquet = import_extra("pyarrow.parquet", "parquet", "writing Parquet")
    span = arrow.struct([("start", "int64"), ("stop", "int64")])
    more = {"damaged": arrow.list_(span), "source_bytes": "binary", "member_bytes": "binary"}
    schema = arrow.schema(list((_COLUMNS | more | _LATER_VIDEO_COLUMNS).items()))
    rows = map(_parquet_row, records)
    with parquet.ParquetWriter(file, schema) as writer:
        while group := list(itertools.islice(rows, _ROWS_PER_GROUP)):
            writer.write_table(arrow.Table.from_pylist(group, schema))


def _row(record: ScanRecord) -> dict[str, Any]:
    audio = record.info and record.info.audio
    row = {name: getattr(record, name) for name in _RECORD_COLUMNS}
    row |= {name: getattr(record.info, name, None) for name in (*_VIDEO_COLUMNS, *_LATER_VIDEO_COLUMNS)}
    row |= {name: getattr(audio, name.removeprefix("audio_"), None) for name in _AUDIO_COLUMNS}
    return {name: _as_utf8(value) if isinstance(value, str) else value for name, value in row.items()}


def _parquet_row(record: ScanRecord) -> dict[str, Any]:
    row = _row(record) | {"damaged": record.damaged}
    for column, name in (("source", record.source), ("member", record.member)):
        if name and name != row[column]:
            row[f"{column}_bytes"] = name.encode(errors="surrogateescape")
    return row


def _as_utf8(text: str) -> str:
    return text if text.isascii() else text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _inert(value: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, quoted or not."""
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS) else value
