"""Tars, zips and Parquet files: what is in them, and the bytes of one video. It is imported when needed."""

import contextlib
from collections.abc import Iterator
from typing import IO

from ...errors import SourceError
from ..location import Location
from ..remote.filesystems import is_url, is_web
from ..remote.storage import Storage
from ..stamp import Stamp
from .members import Archive, Member
from .tars import Tar
from .zips import Zip

__all__ = ["Archive", "Member", "literal_object", "opened"]


@contextlib.contextmanager
def opened(storage: Storage, source: str) -> Iterator[Archive | None]:
    """Give None if it is neither a tar nor a zip. Its name proves nothing: an error page can have it too."""
    with storage.opened(source) as file:
        yield _recognised(file)


def _recognised(file: IO[bytes]) -> Archive | None:
    head = file.read(512)
    return Zip(file) if head.startswith(b"PK") and not Tar.is_plain(head) else Tar.of(file, head)


def literal_object(inside: Location, storage: Storage) -> Stamp | None:
    """Look for a remote object that really has the whole name. A web server may ignore what follows a "?"."""
    if inside.stamp or not is_url(inside.file) or (is_web(inside.file) and "?" in inside.file):
        return None
    try:
        return storage.stamp_of(inside.name)
    except SourceError:  # Without the right to list a bucket, a missing key is "forbidden".
        return None
