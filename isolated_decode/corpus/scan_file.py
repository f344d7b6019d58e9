"""Reads scan files, finished or not."""

import codecs
import contextlib
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, TypeAlias

from ..common.interruptions import raise_if_interruption
from ..common.text import printable
from .entries import key_of
from .key_table import KeyTable
from .records import Fields, NewerFormat, ScanRecord, check_fields, from_fields

ScanFile: TypeAlias = str | os.PathLike[str]

_START = b'{"format":1,"source":"'
_LONGEST_LINE = 1 << 28


def load_scan(path: str | os.PathLike[str]) -> list[ScanRecord]:
    """Return the last record of each video in a scan file, sorted by source."""
    return list(latest_records([path]))


def latest_records(paths: Iterable[str | os.PathLike[str]]) -> Iterator[ScanRecord]:
    """Like `load_scan`, one record at a time, for several files as if they were joined."""
    paths = list(paths)
    with contextlib.closing(KeyTable()) as places, _joined(paths) as file:
        for offset, fields in checked_lines(file, paths[0]):
            places[key_of(fields)] = offset
        for _, offset in places.items():
            file.seek(offset)
            yield record_in(file.readline())


def every_record(paths: Iterable[ScanFile]) -> Iterator[Fields]:
    """Yield the records as they stand in the files, those that later ones overrule included."""
    for path in paths:
        with open(path, "rb") as file:
            yield from (fields for _, fields in checked_lines(file, path))


def record_in(line: bytes) -> ScanRecord:
    check_fields(fields := parsed(line))
    return from_fields(fields)


def checked_lines(
    file: IO[bytes], name: str | os.PathLike[str], is_needless: Callable[[bytes], bool] = lambda line: False
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each record's offset and fields. A torn line is skipped, and any other stranger is an error."""
    end, has_records = 0, False
    for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), b""), 1):
        end += len(line)
        line = _after_torn_part(line)
        if has_records and is_needless(line):
            continue
        try:
            if (fields := _fields_or_none(line, has_records)) is None:
                continue
            check_fields(fields)
        except NewerFormat as error:
            raise ValueError(printable(f"{name} {error}")) from None
        except ValueError as error:
            raise_if_interruption(error)
            raise ValueError(printable(f"{name} is not a scan file: line {number}: {error}")) from None
        has_records = True
        yield end - len(line), fields


def raw_source(line: bytes) -> bytes | None:
    """Return what tells sources apart without parsing the line, if it is spelled as `to_line` spells it."""
    is_ours = line.startswith(_START) and line.isascii() and b"\\/" not in line
    return line[len(_START) : line.find(b'","', len(_START))] if is_ours else None


def parsed(line: bytes) -> Any:
    return json.loads(line.removeprefix(codecs.BOM_UTF8).decode(errors="surrogateescape"))


def _after_torn_part(line: bytes) -> bytes:
    """Where files are joined, one's torn end shares a line with the next one's first record."""
    start = line.rfind(_START)
    if (
        start > 0
        and _is_torn(line, follows_records=True)
        and _fields_or_none(line, follows_records=True) is None
    ):
        return line[start:]
    return line


def _fields_or_none(line: bytes, follows_records: bool) -> Any:
    try:
        return parsed(line) or False
    except (ValueError, RecursionError) as error:
        raise_if_interruption(error)
        if _is_torn(line, follows_records):
            return None
        raise ValueError("it is not JSON") from None


def _is_torn(line: bytes, follows_records: bool) -> bool:
    if follows_records:  # After a power cut, the end of a file can read as zeros.
        return line.lstrip(b"\0").strip()[:1] in (b"", b"{")
    opens_a_document = line.strip() == b"{" and line.endswith(b"\n")
    return _START.startswith(line.strip().replace(b" ", b"")[: len(_START)]) and not opens_a_document


@contextlib.contextmanager
def _joined(paths: list[str | os.PathLike[str]]) -> Iterator[IO[bytes]]:
    """Yield one file that can seek. There may be more shards than a process can have files open."""
    if len(paths) == 1 and os.path.isfile(paths[0]):
        with open(paths[0], "rb") as file:
            yield file
        return
    with tempfile.TemporaryFile() as joined:
        joined.writelines(json.dumps(fields).encode() + b"\n" for fields in every_record(paths))
        joined.seek(0)
        yield joined
