"""An object on a web server, on Hugging Face's Hub, in S3, or in any other of fsspec's file systems."""

import importlib
import urllib.parse
from typing import Any

from ..memory import check_input, parts_to_end
from ..secrets import PrivateOptions
from ..stamp import Stamp
from . import filesystems
from .calls import CallGroup, status_of
from .origin import CONTENT_RANGE, PAST_THE_END, Piece, checked_length
from .web import WebObject

_AT_ONCE = 8


class Store:
    is_remote = True

    def __init__(self, url: str, options: PrivateOptions, *, may_be_text: bool = False) -> None:
        self.url: str | None = url
        self.at_once = 1
        self._url, self._options, self._may_be_text = url, options, may_be_text
        self._size: int | None = None
        self._address = ""

    def prepare(self) -> None:
        filesystems.import_for(self._url)

    def stamp(self, group: CallGroup) -> Stamp:
        filesystem, path = filesystems.filesystem_for(self._url, self._options)
        if web := self._on_the_web(filesystem, path):
            return group.wait_for(web.stamp(), web.loop)
        return Stamp.of_remote(call(group, filesystem, "info", path))

    def get(self, start: int, stop: int, max_input: float, group: CallGroup) -> Piece:
        filesystem, path = filesystems.filesystem_for(self._url, self._options)
        if filesystems.is_chain(self._url):  # An archive would be opened anew for each range.
            return _whole(filesystem, path, max_input, group)
        web = self._on_the_web(filesystem, path)
        self.at_once = _AT_ONCE if web or filesystem.async_impl else 1  # The others have one connection.
        if web:
            return group.wait_for(web.get((start, stop), max_input, may_be_text=self._may_be_text), web.loop)
        if is_s3(filesystem):
            return group.wait_for(_from_s3(filesystem, path, (start, stop), max_input), filesystem.loop)
        # Their answers name no version, so it is looked up before the first range and after each.
        before = self.stamp(group) if self._size is None else None
        if not (size := before.size if before else self._size):  # Some do not know it.
            return _whole(filesystem, path, max_input, group)
        data = _range_of(filesystem, path, start, min(stop, size), group) if start < size else b""
        after = self.stamp(group)
        if before and after.differs_from(before):
            raise ConnectionError("the object changed while it was being read")
        self._size = size
        return Piece(start, [data], after)

    def _on_the_web(self, filesystem: Any, path: str) -> WebObject | None:
        if filesystems.is_web(self._url):
            return WebObject(filesystem, path)
        if not self._url.startswith("hf://"):
            return None
        # The Hub's own file system remembers sizes for ever, and its downloads cannot be cancelled.
        self._address = self._address or _address_on_the_hub(filesystem, path)
        headers = importlib.import_module("huggingface_hub.utils").build_hf_headers(token=filesystem.token)
        options = {name: self._options[name] for name in ("http", "https") if name in self._options}
        return WebObject(*filesystems.filesystem_for(self._address, options), headers)


def is_s3(filesystem: Any) -> bool:
    return hasattr(type(filesystem), "_call_s3")


def call(group: CallGroup, filesystem: Any, method: str, path: str, **options: Any) -> Any:
    """Call a method of a file system, in a way that can be cancelled if it has one."""
    if filesystem.async_impl and not hasattr(filesystem, "fs"):  # A wrapper only claims to have one.
        return group.wait_for(getattr(filesystem, f"_{method}")(path, **options), filesystem.loop)
    filesystem.invalidate_cache(None if method == "glob" else path)  # Some ignore `use_listings_cache`.
    return getattr(filesystem, method)(path, **options)


def _address_on_the_hub(filesystem: Any, path: str) -> str:
    """The file system's `url` would list the file's folder, at a request for each thousand files."""
    from huggingface_hub import hf_hub_url

    place, endpoint = filesystem.resolve_path(path), filesystem.endpoint
    if hasattr(place, "bucket_id"):
        return f"{endpoint}/buckets/{place.bucket_id}/resolve/{urllib.parse.quote(place.path)}"
    where = {"repo_type": place.repo_type, "revision": place.revision, "endpoint": endpoint}
    return str(hf_hub_url(place.repo_id, place.path_in_repo, **where))


def _range_of(filesystem: Any, path: str, start: int, stop: int, group: CallGroup) -> Any:
    from fsspec import caching, spec

    if type(filesystem).cat_file is not spec.AbstractFileSystem.cat_file or filesystem.async_impl:
        return call(group, filesystem, "cat_file", path, start=start, end=stop)
    with filesystem.open(path, "rb") as file:  # The inherited `cat_file` would read 5 MiB ahead.
        if isinstance(file, spec.AbstractBufferedFile):
            file.cache = caching.BaseCache(file.blocksize, file._fetch_range, file.size)
        file.seek(start)
        return file.read(stop - start)


def _whole(filesystem: Any, path: str, max_input: float, group: CallGroup) -> Piece:
    check_input(size := call(group, filesystem, "info", path).get("size") or 0, max_input)
    with filesystem.open(path, "rb") as file:
        parts = parts_to_end(file, max_input, group.check)
    return Piece(0, parts, Stamp(checked_length(parts, size)))


async def _from_s3(filesystem: Any, path: str, span: tuple[int, int], max_input: float) -> Piece:
    """`cat_file` drops the size and the ETag, which would cost a second request."""
    (start, stop), (bucket, key, version) = span, filesystem.split_path(path)
    request = {"Bucket": bucket, "Key": key, "Range": f"bytes={start}-{stop - 1}", **filesystem.req_kw}
    try:
        answer = await filesystem._call_s3(
            "get_object", **request, **{"VersionId": version} if version else {}
        )
    except OSError as error:
        if status_of(error) != PAST_THE_END:
            raise
        return Piece(start, [], Stamp.of_remote(await filesystem._info(path)))
    try:
        check_input(answer.get("ContentLength", 0), max_input)
        parts = [await answer["Body"].read()]
    finally:
        answer["Body"].close()
    if stated := CONTENT_RANGE.fullmatch(answer.get("ContentRange", "")):
        return Piece(int(stated[1]), parts, Stamp.of_remote(answer, int(stated[3])))
    # A gateway ignored the range, or something else answered in its place.
    size = checked_length(parts, (await filesystem._info(path))["size"])
    return Piece(0, parts, Stamp.of_remote(answer, size))
