"""From a list's bytes to its lines."""

import codecs
import io
import itertools
import re
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from .names import SEPARATORS

_TELLING_BYTES = 4  # A byte order mark, or two characters of UTF-16.
_LONGEST_LINE = 1 << 24
# Blank rows, comments (but not "#shorts.mp4"), Excel's hint at the separator, and Markdown's fences.
_NO_CONTENT = re.compile(rf"[\s\"{SEPARATORS}]*|(#|//)(\s.*)?|#[#!a-zA-Z][^.]*|sep=.|```\w*")


class Line(NamedTuple):
    number: int
    text: str


class Unclear(Exception):
    """Its arguments are the line's number and the cause."""


class _Rejoined(io.RawIOBase):
    """A stream with its first bytes put back, since a pipe cannot seek. Closing it leaves the stream open."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head = head
        self._read = getattr(rest, "read1", rest.read)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data, self._head = self._head or self._read(len(buffer)), b""
        buffer[: len(data)] = data
        return len(data)


def is_text(head: bytes) -> bool:
    """Say whether a file that starts so could be a list."""
    return b"\0" not in head or _encoding(head[:_TELLING_BYTES]) != "utf-8"


def _encoding(head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    zeros = tuple(place for place, byte in enumerate(head) if not byte)
    return "utf-16-le" if zeros == (1, 3) else "utf-16-be" if zeros == (0, 2) else "utf-8"


def lines_of(stream: IO[bytes]) -> Iterator[Line]:
    head = stream.read(_TELLING_BYTES)
    if not isinstance(head, bytes):
        raise TypeError('a list must be a path, or a file opened in binary mode ("rb")')
    encoding = _encoding(head)
    # Names that are not UTF-8 keep their bytes, as they do in os.listdir.
    errors = "surrogateescape" if encoding == "utf-8" else "strict"
    with io.TextIOWrapper(io.BufferedReader(_Rejoined(head, stream)), encoding, errors) as reader:
        for number in itertools.count(1):
            try:
                text = reader.readline(_LONGEST_LINE)
            except UnicodeError:
                raise Unclear(number, f"it starts as {encoding}, but does not go on so") from None
            if not text:
                return
            if "\0" in text or len(text) == _LONGEST_LINE:
                raise Unclear(number, "this is not lines of text; save the list as text, CSV or JSON lines")
            text = text.strip("\ufeff\x1a\n")  # Joined files have a byte order mark each.
            if not _NO_CONTENT.fullmatch(text):
                yield Line(number, text)
