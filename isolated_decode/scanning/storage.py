"""What a scan asks of remote storage: folders, globs, sizes, times, and lists or archives to open."""

import contextlib
import datetime
import email.utils
import re
from collections.abc import Iterator
from typing import IO

from ..common.interruptions import suppress
from ..sources import as_source_errors, is_url, is_web, reaching, without_password

# Each file system has its own word for it.
_MTIME_KEYS = ("mtime", "LastModified", "last_modified", "Last-Modified", "updated", "created")
# A folder's marker object, and an index page's links to itself or upwards.
_ALIAS = re.compile(r"^(\?|$)|(^|/)\.\.?(/|$)")
_INSIDE_ARCHIVE = re.compile(r"(?:zip|tar|libarchive)://.*::")  # As in zip://videos::s3://bucket/all.zip
_BLOCK_BYTES = 1 << 16  # Small, because listing a tar reads 512 bytes here and there.


def public(source: str) -> str:
    return without_password(source) if is_url(source) else source


def size_and_mtime(url: str) -> tuple[int | None, int | None]:
    with reaching(url) as (filesystem, path):
        details = filesystem.info(path)
    return details.get("size"), _nanoseconds(next(filter(None, map(details.get, _MTIME_KEYS)), None))


def is_folder(url: str) -> bool:
    if is_web(url):  # To a web server everything is a file.
        return url.endswith("/")
    with reaching(url) as (filesystem, path):
        return bool(filesystem.info(path)["type"] == "directory")


def children(url: str) -> list[tuple[str, bool]]:
    """Return each name in a folder, and whether it is a folder too."""
    _check_searchable(url)
    with reaching(url) as (filesystem, path):
        listed = filesystem.ls(path, detail=True)
    inside = path.rstrip("/") + "/"
    names = {}
    for child in listed:
        if child["name"].startswith(inside):
            name = child["name"].removeprefix(inside)
            # fsspec passes on an index page's links just as they are written.
            name = name.removeprefix("./").replace("&amp;", "&") if is_web(url) else name
            names[name] = child["type"] == "directory"
    return sorted((name, is_folder) for name, is_folder in names.items() if not _ALIAS.search(name))


def matches(pattern: str) -> list[str]:
    _check_searchable(pattern)
    with reaching(pattern) as (filesystem, path):
        found = filesystem.glob(path)
    # What stands before the path, such as a host, is not part of a file system's own names.
    start = pattern.rstrip("/").removesuffix(path.strip("/"))
    return [start + name.lstrip("/") for name in sorted(found)]


@contextlib.contextmanager
def opened(source: str) -> Iterator[IO[bytes]]:
    """Open a URL or a path. An error of the network inside the block is a SourceError too."""
    if not is_url(source):
        with as_source_errors(), open(source, "rb") as file:
            yield file
        return
    with reaching(source) as (filesystem, path), filesystem.open(path, block_size=_BLOCK_BYTES) as file:
        yield file


def read_whole(url: str) -> bytes:
    with reaching(url) as (filesystem, path):
        return bytes(filesystem.cat_file(path))


def _check_searchable(url: str) -> None:
    """fsspec would open the archive anew, and read its whole index, for each of the videos found."""
    if _INSIDE_ARCHIVE.search(url):
        raise ValueError(
            f"{public(url)}: a folder or glob inside an archive cannot be scanned; unpack it, or name a tar"
        )


def _nanoseconds(time: object) -> int | None:
    if isinstance(time, str):
        text = time
        for parse in (datetime.datetime.fromisoformat, email.utils.parsedate_to_datetime):
            with suppress(ValueError):
                time = parse(text)
    if isinstance(time, datetime.datetime):
        time = time.replace(tzinfo=time.tzinfo or datetime.UTC).timestamp()
    return round(time * 1e6) * 1000 if isinstance(time, int | float) else None
