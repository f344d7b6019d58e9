"""Turns whatever holds a video into a descriptor for the worker. No byte of it is looked at here."""

import os
from typing import IO, Any, TypeAlias

from ..errors import naming
from . import file_objects
from .archives.listings import literal_object, opened_archive, placed
from .archives.members import anew, with_links_followed
from .archives.parquet import NoSuchColumn, opened_column
from .archives.reading import MemberOrigin, MemberSource, Unpacker
from .failures import as_source_errors
from .file_objects import OnDemand, OpenFileSource
from .local import ByteRange, FileSource, Opened, absolute
from .location import (
    ARCHIVES,
    PARQUET,
    Location,
    extension_of,
    plain_member_name,
    unwrapped,
    without_file_scheme,
)
from .memory import MemorySource, check_input, view_of_buffer
from .remote import folders as remote_folders
from .remote.download import FIRST_BYTES, FIRST_BYTES_TO_PROBE, Download, RangedSource
from .remote.filesystems import StorageOptions, is_url, is_web
from .remote.storage import Storage
from .remote.stores import Store
from .secrets import PrivateOptions, is_masked, masked_url, url_key, without_secrets
from .segment import Segment, Span, label_of
from .stamp import Stamp

__all__ = [
    "ARCHIVES", "FIRST_BYTES", "FIRST_BYTES_TO_PROBE", "PARQUET", "ByteRange", "Download", "FileSource",
    "Inside", "Location", "MemberSource", "MemorySource", "NoSuchColumn", "OnDemand", "Opened",
    "PrivateOptions", "RangedSource", "Segment", "Source", "SourceLike", "Span", "Stamp", "Storage",
    "StorageOptions", "Unpacker", "absolute", "anew", "as_source_errors", "check_input", "extension_of",
    "is_masked", "is_url", "is_web", "label_of", "literal_object", "local_file", "masked_url", "name_of",
    "opened_archive", "opened_column", "placed", "plain_member_name", "remote_folders", "to_source",
    "unwrapped", "url_key", "with_links_followed", "without_file_scheme", "without_secrets",
]  # fmt: skip

Source: TypeAlias = FileSource | MemorySource | OpenFileSource | RangedSource
# Any stands for arrays, tensors, scan records and Hugging Face's dicts.
SourceLike: TypeAlias = (
    str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | ByteRange | OnDemand | Segment | Any
)


def local_file(source: SourceLike) -> tuple[str, tuple[int, int] | None] | None:
    """Return a source's path, with the offset and size of a ByteRange. A URL or a buffer has none."""
    name, window = _name_and_window(source)
    if not isinstance(name, str | os.PathLike) or is_url(name := without_file_scheme(os.fsdecode(name))):
        return None
    return name, window


def name_of(file: Any) -> str:
    file = file.file if isinstance(file, OnDemand) else file
    name = getattr(file, "name", None)
    return masked_url(name) if isinstance(name, str) else f"<{type(file).__name__}>"


def _name_and_window(source: SourceLike) -> tuple[Any, tuple[int, int] | None]:
    return (source.path, (source.offset, source.size)) if isinstance(source, ByteRange) else (source, None)


def to_source(source: SourceLike, storage: Storage, *, may_block: bool = True) -> Source:
    """Take what must be taken before the call returns: a buffer's content, a path's folder."""
    max_input = storage.max_input
    if isinstance(source, Location) or (
        isinstance(source, str | os.PathLike) and "::" in os.fsdecode(source)
    ):
        location = source if isinstance(source, Location) else Location.named(os.fsdecode(source))
        if location.is_inside and location.is_remote:
            return RangedSource(MemberOrigin(location, storage), location.label)
        if location.is_inside:
            return MemberSource(location, storage)
        if location is source:
            file, offset = location.file, location.offset
            source = file if offset is None else ByteRange(file, offset, location.size or 0)
    if path_and_window := local_file(source):
        return FileSource(*path_and_window)
    url, window = _name_and_window(source)
    if isinstance(url, str):
        return RangedSource(Store(url, storage.options), masked_url(url), window)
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


Inside = Location
