"""The folders of remote storage: what is in one, and what a glob matches.

A large listing may take any time, so none has a timeout. In an object store a folder is only a prefix, and a
key may hold "//", "." or "..", which fsspec's paths cannot spell. S3 is therefore listed by its own calls.
"""

import functools
import logging
import math
import re
from typing import Any

from ...errors import SourceNotFoundError
from ..secrets import masked_url
from .calls import CallGroup
from .filesystems import is_chain, is_web
from .storage import Storage
from .stores import call, is_s3

_log = logging.getLogger("isolated_decode")
# A folder's marker object, and an index page's links to itself or upwards.
_ALIAS = re.compile(r"^(\?|$)|(^|/)\.\.?(/|$)")
_INSIDE_ARCHIVE = re.compile(r"(?:zip|tar|libarchive)://.*::")  # As in zip://videos::s3://bucket/all.zip


def is_in_archive(url: str) -> bool:
    return bool(_INSIDE_ARCHIVE.search(url))


def is_folder(storage: Storage, url: str) -> bool:
    if is_web(url):  # To a web server everything is a file.
        return url.endswith("/")
    details = storage.ask(url, lambda group, filesystem, path: call(group, filesystem, "info", path))
    return bool(details["type"] == "directory")


def listing(storage: Storage, url: str) -> tuple[list[str], list[str]]:
    """Return the names of a folder's files, and the URLs of its folders."""
    _check_searchable(url)
    inside = url if url.endswith("/") else f"{url}/"
    files, folders = storage.ask(url, functools.partial(_children, inside), math.inf)
    return sorted(set(files)), [inside + (name or "/") for name in sorted(set(folders))]


def matches(storage: Storage, pattern: str) -> list[str]:
    _check_searchable(pattern)
    path, found = storage.ask(pattern, _matches, math.inf)
    # What stands before the path, such as a host, is not part of a file system's own names.
    start = pattern.rstrip("/").removesuffix(path.strip("/"))
    return [start + name.lstrip("/") for name in sorted(found)]


def _children(url: str, group: CallGroup, filesystem: Any, path: str) -> tuple[list[str], list[str]]:
    if is_s3(filesystem) and path and not is_chain(url):
        bucket = filesystem.split_path(path)[0]
        prefix = url.partition(f"{bucket}/")[2]
        keys, prefixes = _s3_listing(group, filesystem, Bucket=bucket, Prefix=prefix, Delimiter="/")
        if prefix and not keys and not prefixes:
            raise SourceNotFoundError("no such folder")
        return [key[len(prefix) :] for key in keys if key != prefix], [p[len(prefix) : -1] for p in prefixes]
    inside, files, folders = path.rstrip("/") + "/", list[str](), list[str]()
    for child in call(group, filesystem, "ls", path, detail=True):
        name, is_directory = child["name"].removeprefix(inside), child["type"] == "directory"
        if is_web(url):  # fsspec passes on an index page's links just as they are written.
            name = name.removeprefix("./").replace("&amp;", "&")
        elif is_directory and name == path and filesystem.async_impl:
            _log.warning('%s: keys that go on with a second "/" are left out', masked_url(url))
        if child["name"].startswith(inside) and not _ALIAS.search(name):
            (folders if is_directory else files).append(name)
    return files, folders


def _matches(group: CallGroup, filesystem: Any, pattern: str) -> tuple[str, set[str]]:
    from fsspec.utils import glob_translate

    found = set(call(group, filesystem, "glob", pattern))
    bucket, _, rest = pattern.partition("/")
    if is_s3(filesystem) and "**" in rest and not re.search(r"[*?\[]", bucket):
        keys, _ = _s3_listing(group, filesystem, Bucket=bucket, Prefix=re.split(r"[*?\[]", rest)[0])
        wanted = re.compile(glob_translate(rest))
        found |= {f"{bucket}/{key}" for key in keys if wanted.match(re.sub("/+", "/", key).lstrip("/"))}
    return pattern, found


def _s3_listing(group: CallGroup, filesystem: Any, **request: str) -> tuple[list[str], list[str]]:
    keys, prefixes = list[str](), list[str]()
    while True:
        coming = filesystem._call_s3("list_objects_v2", **request, **filesystem.req_kw)
        page = group.wait_for(coming, filesystem.loop)
        keys += [each["Key"] for each in page.get("Contents", ())]
        prefixes += [each["Prefix"] for each in page.get("CommonPrefixes", ())]
        if not page.get("IsTruncated"):
            return keys, prefixes
        request["ContinuationToken"] = page["NextContinuationToken"]


def _check_searchable(url: str) -> None:
    """fsspec would open the archive anew, and read its whole index, for each of the videos found."""
    if is_in_archive(url):
        raise ValueError(
            f"{masked_url(url)}: a folder or glob inside an archive cannot be scanned; "
            "name the archive itself"
        )
