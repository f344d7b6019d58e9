"""What a source names, as a read would take it."""

import os

from ..sources import URL, ByteRange, SourceLike


def is_url(name: str) -> bool:
    return URL.match(name) is not None


def local_file(source: SourceLike) -> tuple[str, tuple[int, int] | None] | None:
    """Return a source's path, with the offset and size of a ByteRange. A URL or a buffer has none."""
    if isinstance(source, ByteRange):
        return os.fsdecode(source.path), (source.offset, source.size)
    if isinstance(source, str) and is_url(source):
        return (source.removeprefix("file://"), None) if source.startswith("file://") else None
    return (os.fsdecode(source), None) if isinstance(source, str | os.PathLike) else None
