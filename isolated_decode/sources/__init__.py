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
from .remote.calls import within
from .remote.download import FIRST_BYTES, FIRST_BYTES_TO_PROBE, Download, RangedSource
from .remote.filesystems import StorageOptions, is_url, is_web
from .remote.storage import Storage
from .remote.stores import Store
from .secrets import PrivateOptions, masked_url, without_secrets
from .segment import Segment, Span, label_of
from .stamp import Stamp

__all__ = [
    "ARCHIVES", "FIRST_BYTES", "FIRST_BYTES_TO_PROBE", "PARQUET", "ByteRange", "Download", "FileSource",
    "Location", "MemberSource", "MemorySource", "NoSuchColumn", "OnDemand", "Opened",
    "PrivateOptions", "RangedSource", "Segment", "Source", "SourceLike", "Span", "Stamp", "Storage",
    "StorageOptions", "Unpacker", "absolute", "anew", "as_source_errors", "extension_of",
    "is_url", "is_web", "label_of", "literal_object", "masked_url", "name_of",
    "opened_archive", "opened_column", "placed", "plain_member_name", "remote_folders", "to_source",
    "unwrapped", "with_links_followed", "within", "without_file_scheme", "without_secrets",
]  # fmt: skip

Source: TypeAlias = FileSource | MemorySource | OpenFileSource | RangedSource
# Any stands for arrays, tensors, scan records and Hugging Face's dicts.
SourceLike: TypeAlias = (
    str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | ByteRange | OnDemand | Segment | Any
)


def name_of(file: Any) -> str:
    file = file.file if isinstance(file, OnDemand) else file
    name = getattr(file, "name", None)
    return masked_url(name) if isinstance(name, str) else f"<{type(file).__name__}>"


def to_source(source: SourceLike, storage: Storage, *, may_block: bool = True) -> Source:
    """Take what must be taken before the call returns: a buffer's content, a path's folder."""
    max_input = storage.max_input
    if isinstance(source, str | os.PathLike):
        name = os.fsdecode(source)
        if "::" not in name or not (source := Location.named(name)).is_inside:
            return _named(name, None, storage)
    if isinstance(source, ByteRange):
        return _named(os.fsdecode(source.path), (source.offset, source.size), storage)
    if isinstance(source, Location):
        if not source.is_inside:
            return _named(
                source.file, None if source.offset is None else (source.offset, source.size or 0), storage
            )
        if source.is_remote:
            return RangedSource(MemberOrigin(source, storage), source.label)
        return MemberSource(source, storage)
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


def _named(name: str, window: tuple[int, int] | None, storage: Storage) -> Source:
    if is_url(name := without_file_scheme(name)):
        return RangedSource(Store(name, storage.options), masked_url(name), window)
    return FileSource(name, window)
