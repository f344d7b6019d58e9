"""The videos inside tars, zips and Parquet files: their entries, and the bytes of those not read in place."""

import dataclasses
import itertools
from collections.abc import Callable, Collection, Generator, Iterator
from typing import TypeVar

from .. import SourceError, SourceNotFoundError, UnsupportedVideoError, VideoError, sources
from ..common.interruptions import raise_if_interruption
from ..sources import ARCHIVES, Location, Storage, extension_of, plain_member_name

_T = TypeVar("_T")
# Containers that may well hold good videos, by how they begin.
_UNSUPPORTED = {
    b"7z\xbc\xaf": "7z",
    b"Rar!": "RAR",
    b"\x28\xb5\x2f\xfd": "Zstandard",
    b"\x04\x22\x4d\x18": "LZ4",
}


@dataclasses.dataclass(frozen=True, slots=True)
class Entry:
    """A video that is yet to be checked."""

    location: Location  # With the archive's stamp, as it was when it was listed.
    row_group: int | None = None
    content: bytes | None = None  # Of a video that cannot be read in place, once it is unpacked.
    failure: VideoError | None = None  # Then there is nothing to check.


def each_within(timeout: float, listing: Iterator[_T]) -> Iterator[_T]:
    """A large archive may take any time to list, but not to get from one member to the next."""
    while True:
        with sources.within(timeout):
            item = next(listing, None)
        if item is None:
            return
        yield item


def members(
    storage: Storage, file: Location, head: bytes, only: Collection[Location], is_video: Callable[[str], bool]
) -> Generator[Entry, None, bool]:
    """Return whether the file is an archive. One that is broken or cannot be opened gets an entry too."""
    wanted = {plain_member_name(location.member or ""): location for location in only}
    missing, fault = wanted.copy(), None
    try:
        if kind := next((name for magic, name in _UNSUPPORTED.items() if head.startswith(magic)), None):
            raise UnsupportedVideoError(
                f"it is packed with {kind}, which a scan cannot open; unpack it first"
            )
        with sources.opened_archive(storage, file.file) as archive:
            if archive is None:
                return False
            if extension_of(file.file) not in ARCHIVES:  # Its members' names could not be read back.
                advice = f"unpack it, or end its name in one of {', '.join(ARCHIVES)}"
                raise UnsupportedVideoError(f"it is packed; {advice}")
            listing = sources.with_links_followed(archive.entries(), storage.max_input)
            for name, size, offset, position, obstacle in each_within(storage.timeout, listing):
                if plain_member_name(name) in wanted if only else is_video(name):
                    missing.pop(plain_member_name(name), None)
                    member = file._replace(member=name, offset=offset, size=size, position=position)
                    yield Entry(member, failure=obstacle and sources.anew(obstacle))
    except VideoError as error:
        raise_if_interruption(error)
        if isinstance(error, SourceError):
            raise
        if missing or not only:
            yield Entry(file, failure=(fault := error))
    for location in missing.values():
        cause = f"it was not found, and {fault}" if fault else "the archive has no such member"
        yield Entry(location, failure=SourceError(cause) if fault else SourceNotFoundError(cause))
    return True


def cells(storage: Storage, file: Location, only: Collection[Location]) -> Iterator[Entry]:
    """Yield an entry for each of these cells of a Parquet file, under the name that a whole scan gives it."""
    for name, named in itertools.groupby(only, lambda location: location.column):
        missing = {(location.row, location.position): location for location in named}
        with sources.opened_column(storage, file.file, name) as column:
            for group, row, item, _ in each_within(storage.timeout, column.videos()):
                if missing.pop((row, item), None) or (item == 0 and missing.pop((row, None), None)):
                    yield Entry(file._replace(column=column.name, row=row, position=item), group)
                if not missing:
                    break
        for location in missing.values():
            yield Entry(location, failure=SourceNotFoundError("there is no such row"))


class Unpacker(sources.Unpacker):
    def loaded(self, entry: Entry) -> Entry:
        """Add the bytes of a video that cannot be read in place, or why they cannot be had."""
        if entry.failure or (entry.location.row is None and entry.location.position is None):
            return entry
        try:
            with sources.within(self._storage.timeout):
                content = self.content(entry.location)
        except VideoError as error:
            raise_if_interruption(error)
            return dataclasses.replace(entry, failure=error)
        return dataclasses.replace(
            entry, location=entry.location._replace(size=len(content)), content=content
        )
