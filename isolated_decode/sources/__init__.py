"""Turns whatever holds a video into a descriptor for the worker. No byte of it is looked at here."""

import os
from typing import IO, Any, TypeAlias

from ..errors import naming
from .failures import as_source_errors, without_password
from .memory import MemorySource, check_input, content_of_file, view_of_buffer
from .paths import ByteRange, FileSource
from .protocol import Opened, Source
from .urls import URL, UrlSource, filesystem_of, is_web

__all__ = [
    "URL", "ByteRange", "Opened", "Source", "SourceLike", "as_source_errors", "filesystem_of", "is_web",
    "to_source", "without_password",
]  # fmt: skip

# Any stands for arrays and tensors.
SourceLike: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | ByteRange | Any


def to_source(source: SourceLike, max_input: float) -> Source:
    """Take what must be taken before the call returns: a buffer's content, a path's folder."""
    if isinstance(source, ByteRange):
        return FileSource(os.fsdecode(source.path), (source.offset, source.size))
    if isinstance(source, str) and URL.match(source):
        if source.startswith("file://"):
            return FileSource(source.removeprefix("file://"))
        return UrlSource(source, max_input)
    if isinstance(source, str | os.PathLike):
        return FileSource(os.fsdecode(source))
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
