"""Ranges of an object on a web server, in S3, or in any other of fsspec's file systems."""

import re
from typing import Any

from ..memory import check_input, parts_to_end
from ..stamp import Stamp
from . import filesystems
from .calls import CallGroup, status_of
from .origin import Piece

_AT_ONCE = 8
_WHOLE, _PARTIAL, _PAST_THE_END = (200, 203), 206, 416
_CONTENT_RANGE = re.compile(r"bytes[ =](?:(\d+)-(\d+)|\*)/(\d+)")


class Store:
    is_remote = True

    def __init__(self, url: str, options: filesystems.StorageOptions) -> None:
        self.url: str | None = url
        self.at_once = 1
        self._url, self._options = url, options
        self._size: int | None = None

    def prepare(self) -> None:
        filesystems.import_for(self._url)

    def get(self, start: int, stop: int, max_input: float, group: CallGroup) -> Piece:
        filesystem, path = filesystems.filesystem_for(self._url, self._options)
        if filesystems.is_chain(self._url):  # An archive would be opened anew for each range.
            return _whole(filesystem, path, max_input, group)
        self.at_once = _AT_ONCE if filesystem.async_impl else 1  # The others have one connection.
        if filesystems.is_web(self._url):
            return group.wait_for(_from_web(filesystem, path, (start, stop), max_input), filesystem.loop)
        if hasattr(filesystem, "_call_s3"):
            return group.wait_for(_from_s3(filesystem, path, start, stop), filesystem.loop)
        # Their answers name no version, so it is looked up before the first range and after each.
        before = Stamp.of_remote(filesystem.info(path)) if self._size is None else None
        if not (size := before.size if before else self._size):  # Some do not know it.
            return _whole(filesystem, path, max_input, group)
        data = filesystem.cat_file(path, start=start, end=min(stop, size)) if start < size else b""
        after = Stamp.of_remote(filesystem.info(path))
        if before and after.differs_from(before):
            raise ConnectionError("the object changed while it was being read")
        self._size = size
        return Piece(start, [data], after)


def _whole(filesystem: Any, path: str, max_input: float, group: CallGroup) -> Piece:
    check_input(size := filesystem.info(path).get("size") or 0, max_input)
    with filesystem.open(path, "rb") as file:
        parts = parts_to_end(file, max_input, group.check)
    return Piece(0, parts, Stamp(_length(parts, size)))


def _length(parts: list[bytes], expected: int) -> int:
    if (length := sum(map(len, parts))) < expected:
        raise ConnectionError(f"the download ended after {length} of {expected} bytes")
    return length


async def _from_web(filesystem: Any, url: str, span: tuple[int, int] | None, max_input: float) -> Piece:
    """fsspec's own methods hide an answer's status and headers, which say what its bytes are."""
    session, settings = await filesystem.set_session(), dict(filesystem.kwargs)
    headers = {**(settings.pop("headers", None) or {}), "Accept-Encoding": "identity"}
    if span:
        headers["Range"] = f"bytes={span[0]}-{span[1] - 1}"
    async with session.get(filesystem.encode_url(url), headers=headers, **settings) as answer:
        is_compressed = answer.headers.get("Content-Encoding", "identity") != "identity"
        stated = _CONTENT_RANGE.fullmatch(answer.headers.get("Content-Range", ""))
        if span and answer.status == _PAST_THE_END:
            return Piece(span[0], [], Stamp(int(stated[3]) if stated else span[0]))
        answer.raise_for_status()
        if answer.status in _WHOLE:
            size = 0 if is_compressed else answer.content_length
            if size is None and "Transfer-Encoding" not in answer.headers:
                size = (await filesystem._info(url))["size"]  # A cut would look like the end.
            check_input(size or 0, max_input)
            parts = await _body(answer, max_input)
            return Piece(0, parts, Stamp.of_remote(answer.headers, _length(parts, size or 0)))
        if answer.status != _PARTIAL:
            raise OSError(f"the server answered with the status {answer.status}, and not with the file")
        if stated and stated[1] and not is_compressed:
            first, last, size = map(int, stated.groups())
            parts = await _body(answer, max_input)
            if _length(parts, last + 1 - first) > last + 1 - first:
                raise OSError("the server sent more bytes than its Content-Range states")
            return Piece(first, parts, Stamp.of_remote(answer.headers, size))
    if not span:
        raise OSError("the server sent a part, though it was asked for the whole")
    return await _from_web(filesystem, url, None, max_input)  # Its ranges are of no use.


async def _body(answer: Any, max_input: float) -> list[bytes]:
    parts, length = [], 0
    async for part in answer.content.iter_any():
        parts.append(part)
        check_input(length := length + len(part), max_input)
    return parts


async def _from_s3(filesystem: Any, path: str, start: int, stop: int) -> Piece:
    """`cat_file` drops the size and the ETag, which would cost a second request."""
    bucket, key, version = filesystem.split_path(path)
    request = {"Bucket": bucket, "Key": key, "Range": f"bytes={start}-{stop - 1}", **filesystem.req_kw}
    try:
        answer = await filesystem._call_s3(
            "get_object", **request, **{"VersionId": version} if version else {}
        )
    except OSError as error:
        if status_of(error) != _PAST_THE_END:
            raise
        return Piece(start, [], Stamp.of_remote(await filesystem._info(path)))
    try:
        parts = [await answer["Body"].read()]
    finally:
        answer["Body"].close()
    stated = _CONTENT_RANGE.fullmatch(answer.get("ContentRange", ""))
    first, size = (int(stated[1]), int(stated[3])) if stated else (0, len(parts[0]))
    return Piece(first, parts, Stamp.of_remote(answer, size))
