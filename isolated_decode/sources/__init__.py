"""Turns whatever holds a video into a descriptor for the worker. No byte of it is looked at here."""

import os
import urllib.parse
from typing import IO, Any, TypeAlias

from ..errors import naming
from . import file_objects
from .failures import as_source_errors
from .file_objects import OnDemand, OpenFileSource
from .local import ByteRange, FileSource, Opened, absolute
from .location import ARCHIVES, PARQUET, Inside, extension_of, parse_label
from .memory import MemorySource, check_input, view_of_buffer
from .remote.download import FIRST_BYTES, FIRST_BYTES_TO_PROBE, Download
from .remote.filesystems import StorageOptions, is_url, is_web
from .remote.ranged import RangedSource
from .remote.storage import Stamp, Storage
from .remote.stores import Store
from .secrets import without_password, without_secrets
from .segment import Segment, Span, label_of, unwrapped

__all__ = [
    "ARCHIVES", "FIRST_BYTES", "FIRST_BYTES_TO_PROBE", "PARQUET", "ByteRange", "Download", "FileSource",
    "Inside", "OnDemand", "Opened", "RangedSource", "Segment", "Source", "SourceLike", "Span", "Stamp",
    "Storage", "StorageOptions", "as_source_errors", "check_input", "extension_of", "is_url", "is_web",
    "label_of", "local_file", "name_of", "parse_label", "to_source", "unwrapped", "without_password",
    "without_secrets",
]  # fmt: skip

Source: TypeAlias = FileSource | MemorySource | OpenFileSource | RangedSource
# Any stands for arrays, tensors, scan records and Hugging Face's dicts.
SourceLike: TypeAlias = (
    str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | ByteRange | OnDemand | Segment | Any
)


def local_file(source: SourceLike) -> tuple[str, tuple[int, int] | None] | None:
    """Return a source's path, with the offset and size of a ByteRange. A URL or a buffer has none."""
    name, window = _name_and_window(source)
    if isinstance(name, str) and is_url(name):
        return (_path_of(name), window) if name.startswith("file://") else None
    return (os.fsdecode(name), window) if window or isinstance(name, str | os.PathLike) else None


def name_of(file: Any) -> str:
    file = file.file if isinstance(file, OnDemand) else file
    name = getattr(file, "name", None)
    return without_secrets(name) if isinstance(name, str) else f"<{type(file).__name__}>"


def _name_and_window(source: SourceLike) -> tuple[Any, tuple[int, int] | None]:
    return (source.path, (source.offset, source.size)) if isinstance(source, ByteRange) else (source, None)


def _path_of(uri: str) -> str:
    """Programs also write "file://" before a path without escaping it, so a file of that very name wins."""
    literal = uri.removeprefix("file://")
    escaped = literal.removeprefix("localhost") if literal.startswith("localhost/") else literal
    path = os.fsdecode(urllib.parse.unquote_to_bytes(os.fsencode(escaped)))
    return path if path == literal or not ("\0" in path or os.path.lexists(literal)) else literal


def to_source(source: SourceLike, storage: Storage, *, may_block: bool = True) -> Source:
    """Take what must be taken before the call returns: a buffer's content, a path's folder."""
    file, max_input = local_file(source), storage.max_input
    name = source if not file else file[0] if file[1] is None else None
    inside = parse_label(name) if isinstance(name, str) else source
    if isinstance(inside, Inside):
        with naming(inside.public_label):
            return _source_inside(inside, storage, may_block)
    if file:
        return FileSource(*file)
    url, window = _name_and_window(source)
    if isinstance(url, str):
        return RangedSource(Store(url, storage.options), without_secrets(url), window)
    if isinstance(source, OnDemand):
        with naming(label := name_of(source)):
            return file_objects.on_demand(source.file, label)
    if hasattr(source, "read"):
        with naming(label := name_of(source)):
            return (file_objects.copied if may_block else file_objects.deferred)(source, label, max_input)
    view = view_of_buffer(source)
    label = f"<{view.nbytes} bytes>"
    with naming(label):
        check_input(view.nbytes, max_input)
    return MemorySource(source if type(source) is bytes else view.tobytes(), label)


def _source_inside(inside: Inside, storage: Storage, may_block: bool) -> Source:
    from .archives import origin

    if not is_url(inside.archive):
        inside = inside._replace(archive=absolute(inside.archive))
        if may_block and extension_of(inside.archive) == ".tar":
            member = origin.find(inside, storage, storage.stamp_of(inside.archive))
            if member.offset is not None:
                in_place = FileSource(inside.archive, (member.offset, member.size))
                in_place.label = inside.label
                return in_place
    return RangedSource(origin.InsideOrigin(inside, storage), inside.public_label)
