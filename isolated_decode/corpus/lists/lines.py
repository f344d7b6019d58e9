"""From a list's bytes to its lines."""

import gzip
import io
import itertools
import re
from collections.abc import Iterator
from typing import IO, Any, NamedTuple, cast

from .encodings import legacy_encoding, wide_encoding
from .names import SEPARATORS

_LONGEST_LINE = 1 << 24
_GZIP = b"\x1f\x8b\x08"
_SAMPLE_LINES = 10_000
# Blank rows, comments (but not "#shorts.mp4" or "#dance"), Excel's "sep=", and Markdown's fences.
_NO_CONTENT = re.compile(rf"[\s\"{SEPARATORS}]*|(#|//)(\s.*)?|#[#!][^.]*|sep=.|```\w*")
UNDECODED = re.compile("[\udc80-\udcff]")  # Such bytes are kept, as they are in os.listdir.
NAME_THE_ENCODING = "pass the list's encoding= (--encoding), or save it as UTF-8"


class Line(NamedTuple):
    number: int
    text: str

    @property
    def has_content(self) -> bool:
        return not _NO_CONTENT.fullmatch(self.text)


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


def opened(stream: IO[bytes]) -> tuple[bytes, io.RawIOBase]:
    """Return a list's first bytes, and a stream of all of them. Both are unpacked, if it is gzipped."""
    head = stream.read(4)
    if not isinstance(head, bytes):
        raise TypeError('a list must be a path, or a file opened in binary mode ("rb")')
    if head.startswith(_GZIP):
        stream = cast(IO[bytes], gzip.open(io.BufferedReader(_Rejoined(head, stream))))  # noqa: SIM115
        head = stream.read(4)
    return head, _Rejoined(head, stream)


def is_text(head: bytes, encoding: str | None = None) -> bool:
    """Say whether a file that starts so could be a list."""
    return head.startswith(_GZIP) or "\0" not in head.decode(
        encoding or wide_encoding(head) or "utf-8", "replace"
    )


def checked_encoding(encoding: str | None) -> str | None:
    try:
        b" ".decode("utf-8" if encoding is None else encoding, "replace")
    except LookupError:
        raise ValueError(f'encoding must be a name such as "utf-8" or "gbk", not {encoding!r}') from None
    return encoding


class Text:
    """The lines of a list, which is UTF-8 unless its start or a later line shows otherwise."""

    def __init__(self, stream: IO[bytes], encoding: str | None) -> None:
        self._stream = stream
        self._encoding = checked_encoding(encoding)
        self.code_page: str | None = None  # A guess, made at the first lines that are not UTF-8.

    def lines(self) -> Iterator[Line]:
        head, stream = opened(self._stream)
        encoding = self._encoding or wide_encoding(head)
        lines = _lines(stream, encoding or "utf-8")
        return lines if encoding else self._recoded(lines)

    def _recoded(self, lines: Iterator[Line]) -> Iterator[Line]:
        for first in lines:
            if first.text.isascii():
                yield first
                continue
            # A word in a code page can pass for UTF-8, so the lines that follow are looked at first.
            sample = [first, *itertools.islice(lines, _SAMPLE_LINES)]
            if not self.code_page and (odd := [text for _, text in sample if UNDECODED.search(text)]):
                self.code_page = legacy_encoding("\n".join(odd).encode(errors="surrogateescape"))
            for number, text in sample:
                # Lists from Windows and from elsewhere get joined, and no Western text passes for UTF-8.
                if self.code_page and (self.code_page != "cp1252" or UNDECODED.search(text)):
                    text = text.encode(errors="surrogateescape").decode(self.code_page, "surrogateescape")
                yield Line(number, text)


def _lines(stream: io.RawIOBase, encoding: str) -> Iterator[Line]:
    with io.TextIOWrapper(io.BufferedReader(stream), encoding, "surrogateescape") as reader:
        for number in itertools.count(1):
            try:
                text = reader.readline(_LONGEST_LINE)
                if len(text) == _LONGEST_LINE and text.lstrip("\ufeff").startswith("["):  # A JSON array.
                    text += reader.readline()
            except UnicodeError:
                cause = f"it starts as {encoding.replace('_', '-')}, but does not go on so"
                raise Unclear(number, f"{cause}; {NAME_THE_ENCODING}") from None
            if not text:
                return
            if "\0" in text or len(text) == _LONGEST_LINE:
                raise Unclear(number, "this is not lines of text; save the list as text, CSV or JSON lines")
            yield Line(number, text.strip("\ufeff\x1a\n"))  # Joined files have a byte order mark each.
