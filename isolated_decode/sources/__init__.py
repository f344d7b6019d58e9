"""Turns whatever holds a video into a descriptor for the worker. No byte of it is looked at here."""

import os
import urllib.parse
from typing import IO, Any, TypeAlias

from ..errors import naming
from .failures import as_source_errors, without_password
from .memory import MemorySource, check_input, content_of_file, view_of_buffer
from .paths import ByteRange, FileSource, Opened
from .remote import UrlSource, is_url, is_web, reaching, read_range
from .segment import Segment, Span, label_of, unwrapped

__all__ = [
    "ByteRange", "FileSource", "Opened", "Segment", "Source", "SourceLike", "Span", "as_source_errors",
    "is_url", "is_web", "label_of", "local_file", "reaching", "read_range", "to_source", "unwrapped",
    "without_password",
]  # fmt: skip

Source: TypeAlias = FileSource | MemorySource
# Any stands for arrays and tensors.
SourceLike: TypeAlias = (
    str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | ByteRange | Segment | Any
)


def local_file(source: SourceLike) -> tuple[str, tuple[int, int] | None] | None:
    """Return a source's path, with the offset and size of a ByteRange. A URL or a buffer has none."""
    if isinstance(source, ByteRange):
        return os.fsdecode(source.path), (source.offset, source.size)
    if isinstance(source, str) and is_url(source):
        return (_path_of(source), None) if source.startswith("file://") else None
    return (os.fsdecode(source), None) if isinstance(source, str | os.PathLike) else None


def _path_of(uri: str) -> str:
    """Programs also write "file://" before a path without escaping it, so a file of that very name wins."""
    literal = uri.removeprefix("file://")
    escaped = literal.removeprefix("localhost") if literal.startswith("localhost/") else literal
    path = os.fsdecode(urllib.parse.unquote_to_bytes(os.fsencode(escaped)))
    return path if path == literal or not ("\0" in path or os.path.lexists(literal)) else literal


def to_source(source: SourceLike, max_input: float) -> Source:
    """Take what must be taken before the call returns: a buffer's content, a path's folder."""
    if file := local_file(source):
        return FileSource(*file)
    if isinstance(source, str):
        return UrlSource(source, max_input)
    if hasattr(source, "read"):
        name = getattr(source, "name", None)
        label = name if isinstance(name, str) else f"<{type(source).__name__}>"
        with naming(label):
            return MemorySource(content_of_file(source, max_input), label)
    view = view_of_buffer(source)
    label = f"<{view.nbytes} bytes>"
    with naming(label):
        check_input(view.nbytes, max_input)
    return MemorySource(source if type(source) is bytes else view.tobytes(), label)
