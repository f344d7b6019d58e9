"""Writes a list again without some of its rows. All else stays as it was, to the line endings."""

import codecs
import io
import itertools
from collections.abc import Iterable, Iterator
from gzip import GzipFile
from typing import IO

from .encodings import wide_encoding
from .json_arrays import OPENS_AN_ARRAY, items_of
from .lines import Unclear, opened

_MARK = "\ufeff"


def copy_without(
    source: IO[bytes], removed: Iterable[range], target: IO[bytes] | GzipFile, encoding: str | None
) -> None:
    """`removed` holds the `extent` of each row to leave out."""
    head, stream = opened(source)
    # A code page needs no guess here: bytes that are not UTF-8 come out as they went in.
    encoding = codecs.lookup(encoding or wide_encoding(head) or "utf-8").name
    # These codecs would write a mark and a byte order of their own choosing.
    if encoding in ("utf-16", "utf-32"):
        encoding += "-le" if head.startswith(codecs.BOM_UTF16_LE) else "-be"
    encoding, gone = encoding.removesuffix("-sig"), set(itertools.chain.from_iterable(removed))
    writer = io.TextIOWrapper(target, encoding, "surrogateescape", newline="")
    try:
        with io.TextIOWrapper(io.BufferedReader(stream), encoding, "surrogateescape", newline="") as reader:
            writer.writelines(_without(reader, gone))
    except Unclear as unclear:  # The reader forgives more than can be written again.
        raise ValueError("the list cannot be written again: line {}: {}".format(*unclear.args)) from None
    finally:
        writer.detach()


def _without(lines: Iterator[str], gone: set[int]) -> Iterator[str]:
    lines, ahead = itertools.tee(lines)
    is_array = OPENS_AN_ARRAY.match(next((line for line in ahead if line.strip(f"{_MARK} \t\r\n")), ""))
    del ahead  # Or it would keep every line.
    if is_array:
        yield from _array_without("".join(lines), gone)
        return
    for number, line in enumerate(lines, 1):
        yield line if number not in gone else _MARK * (number == 1 and line.startswith(_MARK))


def _array_without(text: str, gone: set[int]) -> Iterator[str]:
    spans = [(item.start, item.end) for item in items_of(text)]
    separator = text[spans[0][1] : spans[1][0]] if spans[1:] else ""
    yield text[: spans[0][0]]
    yield separator.join(text[start:end] for number, (start, end) in enumerate(spans) if number not in gone)
    yield text[spans[-1][1] :]
