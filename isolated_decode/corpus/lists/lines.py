"""From a list's bytes to its lines, or to the items of its JSON array, and back without some of them.

A list is streamed as UTF-8. If its start has null bytes, or a later line is not UTF-8, chardet is asked.
Bytes that stay undecoded are kept as surrogates, so that a list can be written again byte for byte.
"""

import codecs
import gzip
import io
import itertools
import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import IO, Any, NamedTuple, cast

from .names import SEPARATORS

_LONGEST_LINE = 1 << 24
_GZIP = b"\x1f\x8b\x08"
_MARK = "\ufeff"
_WIDE = "utf-16", "utf-32"
_HEAD_BYTES, _SAMPLE_LINES = 1024, 10_000
# chardet often misreads a word or two, so those need a higher score.
_FEW_WORDS, _LEAST_SCORE_OF_FEW, _LEAST_SCORE = 2, 0.13, 0.03
_CLOSE = 0.9  # As a share of the best score.
_WORD_IN_A_CODE_PAGE = re.compile(rb"[A-Za-z]*[\x80-\xff][@-{}-\xff]*")
_AFTER_ITEM = re.compile(r"\s*(?:(,)\s*|])")
OPENS_AN_ARRAY = re.compile(r'\ufeff?\s*\[\s*(?=[{"]|\[\s*"|]\s*$|$)')
# Blank rows, comments (but not "#shorts.mp4" or "#dance"), Excel's "sep=", and Markdown's fences.
_NO_CONTENT = re.compile(rf"(?P<cells>[\s\"{SEPARATORS}]*)|(#|//)(\s.*)?|#[#!][^.]*|sep=.|```\w*")
UNDECODED = re.compile("[\udc80-\udcff]")  # Such bytes are kept, as they are in os.listdir.
NAME_THE_ENCODING = "pass the list's encoding= (--encoding), or save it as UTF-8"


class Line(NamedTuple):
    number: int
    text: str
    ending: str = "\n"

    @property
    def has_content(self) -> bool:
        """A lone quote opens a cell that starts with a line break."""
        blank = _NO_CONTENT.fullmatch(self.text)
        return not blank or bool(blank["cells"] and self.text.count('"') % 2)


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
        data, self._head = self._head[: len(buffer)] or self._read(len(buffer)), self._head[len(buffer) :]
        buffer[: len(data)] = data
        return len(data)


def _opened(stream: IO[bytes]) -> tuple[bytes, io.RawIOBase]:
    """Return a list's first bytes, and a stream of all of them. Both are unpacked, if it is gzipped."""
    head = stream.read(_HEAD_BYTES)
    if not isinstance(head, bytes):
        raise TypeError('a list must be a path, or a file opened in binary mode ("rb")')
    if head.startswith(_GZIP):
        stream = cast(IO[bytes], gzip.open(io.BufferedReader(_Rejoined(head, stream))))  # noqa: SIM115
        head = stream.read(_HEAD_BYTES)
    return head, _Rejoined(head, stream)


def _guesses(sample: bytes, era: str = "MODERN_WEB") -> list[tuple[str, float]]:
    """Return encodings and their scores, best first. Among all eras, a rare code page may win by chance."""
    import chardet

    options: dict[str, Any] = {"ignore_threshold": True, "prefer_superset": True, "compat_names": False}
    found = chardet.detect_all(sample, encoding_era=chardet.EncodingEra[era], **options)
    return [(guess["encoding"] or "", guess["confidence"]) for guess in found]


def _code_page(words: Collection[bytes]) -> tuple[str, bool]:
    """Return the likeliest, and whether it is sure: none that would read other text comes close to it."""
    (name, score), *others = _guesses(sample := b" ".join(words))
    if name.startswith(_WIDE):  # The rest of the list is in one byte a letter.
        return "", False
    if not name or score < (_LEAST_SCORE if len(words) > _FEW_WORDS else _LEAST_SCORE_OF_FEW):
        return name, False
    rivals = [other for other, its in others if its > _CLOSE * score]
    rivals += [other for other, its in _guesses(sample, "ALL") if its > score]
    return name, len({sample.decode(each, "replace") for each in (name, *rivals) if each}) == 1


def _wide_encoding(head: bytes) -> str | None:
    """UTF-16 and UTF-32 have a byte order mark, or at least null bytes, which other text lacks."""
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    name = _guesses(head)[0][0] if b"\0" in head else ""
    return name if name.startswith(_WIDE) else None


def is_text(head: bytes, encoding: str | None = None) -> bool:
    """Say whether a file that starts so could be a list."""
    return head.startswith(_GZIP) or "\0" not in head.decode(
        encoding or _wide_encoding(head) or "utf-8", "replace"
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
        self.code_page: str | None = None  # Detected at the first lines that are not UTF-8.
        self._is_sure = False  # If not, the lines stay undecoded, and only the disk can vouch for a path.

    def lines(self) -> Iterator[Line]:
        head, stream = _opened(self._stream)
        encoding = self._encoding or _wide_encoding(head)
        lines = _lines(stream, encoding or "utf-8")
        return lines if encoding else self._recoded(lines)

    def _recoded(self, lines: Iterator[Line]) -> Iterator[Line]:
        for first in lines:
            if first.text.isascii():
                yield first
                continue
            # A word in a code page can pass for UTF-8, so the lines that follow are looked at first.
            sample = [first, *itertools.islice(lines, _SAMPLE_LINES)]
            odd = " ".join(line.text for line in sample if UNDECODED.search(line.text))
            if odd and not self.code_page:
                # Paths and numbers would drown the few words that tell.
                words = dict.fromkeys(_WORD_IN_A_CODE_PAGE.findall(odd.encode(errors="surrogateescape")))
                self.code_page, self._is_sure = _code_page(words)
            yield from (line._replace(text=self._decoded(line.text)) for line in sample)

    def _decoded(self, text: str) -> str:
        if not (self.code_page and self._is_sure) or text.isascii():
            return text
        recoded = text.encode(errors="surrogateescape").decode(self.code_page, "surrogateescape")
        # Lists get joined, so UTF-8 stays as it is. But a two-byte character can be valid UTF-8 by chance.
        return recoded if UNDECODED.search(text) or len(recoded) == len(text) else text


def _lines(stream: io.RawIOBase, encoding: str) -> Iterator[Line]:
    with io.TextIOWrapper(io.BufferedReader(stream), encoding, "surrogateescape", newline="") as reader:
        for number in itertools.count(1):
            try:
                text = reader.readline(_LONGEST_LINE)
                if len(text) == _LONGEST_LINE and text.lstrip(_MARK).startswith("["):  # A JSON array.
                    text += reader.readline()
            except UnicodeError:
                cause = f"it starts as {encoding}, but does not go on so"
                raise Unclear(number, f"{cause}; {NAME_THE_ENCODING}") from None
            if not text:
                return
            if "\0" in text or len(text) == _LONGEST_LINE:
                cause = "it has a null byte" if "\0" in text else "it is far too long"
                raise Unclear(
                    number, f"this is not lines of text ({cause}); save the list as text, CSV or JSON lines"
                )
            bare = text.rstrip("\r\n")
            # Joined files have a byte order mark each.
            yield Line(number, bare.strip("\ufeff\x1a"), text[len(bare) :])


class Item(NamedTuple):
    value: Any
    line: int
    start: int
    end: int


def items_of(text: str) -> Iterator[Item]:
    """Yield the items of a JSON array one at a time, so that each has its place in the text."""
    opening = OPENS_AN_ARRAY.match(text)
    if not opening:
        raise Unclear(1, 'it is neither JSON lines nor an array such as [{"path": "a.mp4"}]')
    decoder, at, line, counted = json.JSONDecoder(), opening.end(), 1, 0
    while not text.startswith("]", at):
        line, counted = line + text.count("\n", counted, at), at
        try:
            value, end = decoder.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise Unclear(getattr(error, "lineno", line), f"it is not a whole JSON array ({cause})") from None
        if not (after := _AFTER_ITEM.match(text, end)):
            raise Unclear(line, "it is not a whole JSON array (a comma or the last bracket is missing)")
        yield Item(value, line, at, end)
        at = after.end() if after[1] else after.end() - 1
    if text[at + 1 :].strip():
        raise Unclear(
            line, 'more follows its JSON array; each of JSON lines must be an object, as {"path": "a.mp4"}'
        )


def copy_without(
    source: IO[bytes], removed: Iterable[range], target: IO[bytes] | gzip.GzipFile, encoding: str | None
) -> None:
    """Write a list again, to its line endings, without the rows whose `extent` is in `removed`."""
    head, stream = _opened(source)
    # A code page needs no guess here: bytes that are not UTF-8 come out as they went in.
    encoding = codecs.lookup(encoding or _wide_encoding(head) or "utf-8").name
    # These codecs would write a mark and a byte order of their own choosing.
    if encoding in _WIDE:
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
