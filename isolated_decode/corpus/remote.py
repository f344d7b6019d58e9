"""What a scan asks of remote storage about its folders."""

import math
import re

from ..sources import Storage, is_url, is_web, without_password, without_secrets

# A folder's marker object, and an index page's links to itself or upwards.
_ALIAS = re.compile(r"^(\?|$)|(^|/)\.\.?(/|$)")
_INSIDE_ARCHIVE = re.compile(r"(?:zip|tar|libarchive)://.*::")  # As in zip://videos::s3://bucket/all.zip


def public(source: str) -> str:
    """Return a source as a record has it. A signed query stays, since the video cannot be read without it."""
    return without_password(source) if is_url(source) else source


def is_in_archive(url: str) -> bool:
    return bool(_INSIDE_ARCHIVE.search(url))


def is_folder(storage: Storage, url: str) -> bool:
    if is_web(url):  # To a web server everything is a file.
        return url.endswith("/")
    return bool(storage.ask(url, lambda filesystem, path: filesystem.info(path)["type"] == "directory"))


def children(storage: Storage, url: str) -> list[tuple[str, bool]]:
    """Return each name in a folder, and whether it is a folder too. A large one may take any time."""
    _check_searchable(url)
    path, listed = storage.ask(
        url, lambda filesystem, path: (path, filesystem.ls(path, detail=True)), math.inf
    )
    inside = path.rstrip("/") + "/"
    names = {}
    for child in listed:
        if child["name"].startswith(inside):
            name = child["name"].removeprefix(inside)
            # fsspec passes on an index page's links just as they are written.
            name = name.removeprefix("./").replace("&amp;", "&") if is_web(url) else name
            names[name] = child["type"] == "directory"
    return sorted((name, is_folder) for name, is_folder in names.items() if not _ALIAS.search(name))


def matches(storage: Storage, pattern: str) -> list[str]:
    _check_searchable(pattern)
    path, found = storage.ask(pattern, lambda filesystem, path: (path, filesystem.glob(path)), math.inf)
    # What stands before the path, such as a host, is not part of a file system's own names.
    start = pattern.rstrip("/").removesuffix(path.strip("/"))
    return [start + name.lstrip("/") for name in sorted(found)]


def _check_searchable(url: str) -> None:
    """fsspec would open the archive anew, and read its whole index, for each of the videos found."""
    if is_in_archive(url):
        raise ValueError(
            f"{without_secrets(url)}: a folder or glob inside an archive cannot be scanned; "
            "name the archive itself"
        )
