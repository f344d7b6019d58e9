"""Ranges of an object on a web server, whatever the server makes of `Range` and `HEAD`.

fsspec's own methods hide an answer's status and headers, which say what its bytes are, so only its session
is used. A 206 says where its bytes belong and how large the object is. A 200 says neither, and it is also
how error pages and cut-off copies arrive. So a 200 is checked, and what fails the check is the server's
fault and never the video's.
"""

import contextlib
import re
from collections.abc import AsyncIterator
from typing import Any

from isolated_decode_worker.wire.ranges import Range

from ..memory import check_input
from ..stamp import Stamp
from .origin import CONTENT_RANGE, PAST_THE_END, Piece, checked_length

_WHOLE, _PARTIAL, _TOO_MANY_REQUESTS = (200, 203), 206, 429
# Stores repeat whatever an uploader wrote in Content-Encoding, such as "aws-chunked" or "UTF-8".
_COMPRESSIONS = re.compile(r"gzip|deflate|\bbr\b|zstd|compress", re.I)
_UNDONE_BY_AIOHTTP = ("gzip", "deflate", "br", "zstd")
_TEXT_TYPE = re.compile(r"text/|application/(\w+\+)?(json|xml)", re.I)
_MARKUP = re.compile(rb"(\xef\xbb\xbf)?\s*<[a-z!?]", re.I)
_MESSAGE = re.compile(rb'\s*\{\s*"|[^\0-\x08]{1,1000}\Z')
_SNIFFED_BYTES = 1024
_HEAD_SECONDS = 10


class WebObject:
    def __init__(self, filesystem: Any, url: str, headers: dict[str, str] | None = None) -> None:
        self.loop = filesystem.loop
        self._filesystem, self._url, self._headers = filesystem, url, headers or {}

    async def stamp(self) -> Stamp:
        """HEAD is enough where it gives a length, and its answer is plainly a file's."""
        head = await self._head()
        is_a_file = head and not _may_be_a_page(head)
        if head and head.content_length and (is_a_file or _offers_untyped_ranges(head)):
            return Stamp.of_remote(head.headers, head.content_length)
        async with self._request("GET", (0, _SNIFFED_BYTES)) as answer:
            stated = CONTENT_RANGE.fullmatch(answer.headers.get("Content-Range", ""))
            if answer.status == PAST_THE_END and stated and stated[3] == "0":
                return Stamp.of_remote(head.headers if head else answer.headers, 0)
            _check_status(answer)
            _refuse_a_page(answer, [await answer.content.read(_SNIFFED_BYTES)], may_be_text=True)
            size = int(stated[3]) if stated else answer.content_length if answer.status in _WHOLE else None
            if size is None and answer.status in _WHOLE and "Transfer-Encoding" not in answer.headers:
                return Stamp()  # A download that is cut off looks whole, so no verdict may last.
            return Stamp.of_remote(answer.headers)._replace(size=None if _compression(answer) else size)

    async def get(self, span: Range | None, max_input: float, *, may_be_text: bool) -> Piece:
        """Return some of these bytes, or the whole object."""
        async with self._request("GET", span) as answer:
            stated = CONTENT_RANGE.fullmatch(answer.headers.get("Content-Range", ""))
            if span and answer.status in (_PARTIAL, PAST_THE_END) and _compression(answer):
                span = None  # Its ranges count compressed bytes.
            elif span and answer.status == PAST_THE_END:
                size = int(stated[3]) if stated else (await self._stated_size())
                if size is not None and size <= span[0]:
                    return Piece(span[0], [], Stamp(size))
                if size is not None and size >= span[1]:
                    raise OSError("the server answered with the status 416 for bytes that it has")
                span = None if size is None else (span[0], size)  # Some refuse a range that is too long.
            else:
                _check_status(answer)
                if answer.status in _WHOLE:
                    return await self._whole(answer, max_input, may_be_text)
                if not span:
                    raise OSError("the server sent a part, though it was asked for the whole")
                if stated and stated[1]:
                    piece = await _part(answer, stated, span[1], max_input)
                    if not piece.start:
                        _refuse_a_page(answer, piece.parts, may_be_text=may_be_text)
                    return piece
                span = None  # It does not say how large the object is.
        return await self.get(span, max_input, may_be_text=may_be_text)

    async def _whole(self, answer: Any, max_input: float, may_be_text: bool) -> Piece:
        compression = _compression(answer)
        # Old servers say "x-gzip" of every file whose name ends in .gz, and send it as it is.
        if compression not in ("", *_UNDONE_BY_AIOHTTP) and not answer.url.path.endswith("gz"):
            raise OSError(
                f"the server sent it with the Content-Encoding {compression}, which was not asked for"
            )
        check_input(answer.content_length or 0, max_input)
        parts = await _body(answer, max_input)
        _refuse_a_page(answer, parts, may_be_text=may_be_text)
        stated_size = await self._stated_size()
        stamp = Stamp.of_remote(answer.headers, checked_length(parts, stated_size or 0))
        if stamp == Stamp(0):
            raise OSError("the server sent an empty answer, with no sign that the file is empty")
        return Piece(0, parts, stamp)

    async def _stated_size(self) -> int | None:
        head = await self._head()
        return (head.content_length or None) if head and head.content_type != "text/html" else None

    async def _head(self) -> Any:
        """Return None if HEAD is of no use. A URL may be signed for GET alone."""
        import asyncio  # fsspec has loaded both.

        import aiohttp

        try:
            async with asyncio.timeout(_HEAD_SECONDS), self._request("HEAD", None) as answer:
                pass
        except (aiohttp.ClientError, TimeoutError):
            return None
        if answer.status == _TOO_MANY_REQUESTS:
            answer.raise_for_status()
        return answer if answer.status in _WHOLE and not _compression(answer) else None

    @contextlib.asynccontextmanager
    async def _request(self, method: str, span: Range | None) -> AsyncIterator[Any]:
        session, settings = await self._filesystem.set_session(), dict(self._filesystem.kwargs)
        headers = {**self._headers, **(settings.pop("headers", None) or {}), "Accept-Encoding": "identity"}
        if span:
            headers["Range"] = f"bytes={span[0]}-{span[1] - 1}"
        url = self._filesystem.encode_url(self._url)
        async with session.request(method, url, headers=headers, **settings) as answer:
            yield answer


def _check_status(answer: Any) -> None:
    answer.raise_for_status()
    if answer.status not in (*_WHOLE, _PARTIAL):
        raise OSError(f"the server answered with the status {answer.status}, and not with the file")


def _compression(answer: Any) -> str:
    coding: str = answer.headers.get("Content-Encoding", "").lower()
    return coding if _COMPRESSIONS.search(coding) else ""


def _may_be_a_page(answer: Any) -> bool:
    """What a server calls a video, or sends by ranges without a type, is a stored file, however bad."""
    kind = answer.headers.get("Content-Type")
    return bool(_TEXT_TYPE.match(kind)) if kind else answer.status != _PARTIAL


def _offers_untyped_ranges(answer: Any) -> bool:
    return "Content-Type" not in answer.headers and answer.headers.get("Accept-Ranges") == "bytes"


def _refuse_a_page(answer: Any, parts: list[bytes], *, may_be_text: bool) -> None:
    """The type alone proves nothing, since many servers call every file text."""
    if _may_be_a_page(answer):
        start = b"".join(part[:_SNIFFED_BYTES] for part in parts[:_SNIFFED_BYTES])[:_SNIFFED_BYTES]
        if _MARKUP.match(start) or (not may_be_text and _MESSAGE.match(start)):
            raise OSError("the server sent a web page or a message in place of the file")


async def _part(answer: Any, stated: re.Match[str], stop: int, max_input: float) -> Piece:
    first, last, size = map(int, stated.groups())
    if not first <= last < size:
        raise OSError(f"the server's Content-Range is impossible: {stated[0]}")
    count = last + 1 - first
    # Some send all that follows, whatever end they are asked for.
    enough = stop - first if 0 < first < stop <= last else None
    parts = await _body(answer, max_input, enough)
    if checked_length(parts, enough or count) > count:
        raise OSError("the server sent more bytes than its Content-Range states")
    return Piece(first, parts, Stamp.of_remote(answer.headers, size))


async def _body(answer: Any, max_input: float, enough: int | None = None) -> list[bytes]:
    parts, length = [], 0
    async for part in answer.content.iter_any():
        parts.append(part)
        length += len(part)
        if enough and length >= enough:
            break
        check_input(length, max_input)
    return parts
