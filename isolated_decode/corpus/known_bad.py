"""Which videos are known to be bad, and whether that knowledge still holds.

A verdict is on a video as it was just before it was read. It holds while the file has the same size and
time, or the same ETag. A local file can be written over without a change in either, as by `cp -p` or by a
download into space set aside. That moves its ctime, but so does a `chmod`. A sampled checksum then decides.
"""

import collections
import math
import os
from collections.abc import Collection
from typing import NamedTuple, Self

from ..common.interruptions import suppress
from ..errors import Blame, SourceError
from ..sources import Location, Stamp, Storage, placed
from .jsonl import Fields


class Snapshot(NamedTuple):
    """A video's file as it was at one time."""

    stamp: Stamp
    ctime_ns: int | None = None
    checksum: int | None = None

    @classmethod
    def of(cls, location: Location) -> Self | None:
        """Return None unless it is a local file. The checksum, which costs reads, is left to `sealed`."""
        with suppress(OSError, ValueError):  # The second: no file can have that name.
            if not location.is_remote:
                return cls(Stamp.of_stat(status := os.stat(location.file)), status.st_ctime_ns)
        return None

    @classmethod
    def stored_in(cls, fields: Fields, size: int | None) -> Self:
        stamp = Stamp(size, fields.get("mtime_ns"), fields.get("etag"))
        return cls(stamp, fields.get("ctime_ns"), fields.get("checksum"))

    def sealed(self, location: Location) -> Self:
        return self._replace(checksum=_checksum(location))

    def holds(self, location: Location, stamp: Stamp) -> bool:
        """Say whether the video, whose file has this stamp now, is known to be as it was."""
        if not stamp.vouches_for(self.stamp):
            return False
        if self.checksum is None or ((now := self.of(location)) and now.ctime_ns == self.ctime_ns):
            return True
        return _checksum(location) in (self.checksum, None)


def _checksum(location: Location) -> int | None:
    """A video that cannot be read in place goes by the file that holds it."""
    return (location if location.offset is not None else Location(location.file)).checksum()


def stamp_now(location: Location, storage: Storage | None) -> Stamp | None:
    """Return None if the file cannot be looked at. Without a storage, no server is asked."""
    if not location.is_remote:
        return Stamp.of_path(location.file)
    with suppress(SourceError):
        return storage.stamp_of(location.file) if storage else None
    return None


class Finding(NamedTuple):
    location: Location
    snapshot: Snapshot
    status: str
    blame: str | None
    message: str
    stall: float = math.inf  # The limit at which it stalled. With a higher one it may be read.


class KnownBad:
    """Finds a video under any of its spellings. `blames` are those that count."""

    def __init__(self, blames: Collection[Blame], storage: Storage | None = None) -> None:
        self._blames, self._storage = blames, storage
        self._findings: dict[bytes, list[Finding]] = collections.defaultdict(list)
        self._names: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._findings)

    def add(self, finding: Finding) -> None:
        if finding.blame in self._blames:
            resolved = finding.location.resolved()
            self._names.update(map(_name_of, (finding.location, resolved)))
            for key in resolved.keys:
                self._findings[key].append(finding)

    def find(self, location: Location, stall: float = 0) -> Finding | None:
        """Only a source with a bad file's name costs a call to the system or to a server."""
        if _name_of(location) not in self._names:
            return None
        location = placed(location.resolved())
        found = [
            finding
            for key in location.keys
            for finding in self._findings.get(key, ())
            if stall <= finding.stall and not _are_namesakes(finding.location, location)
        ]
        if not found or not (stamp := stamp_now(location, self._storage)):
            return None
        return next((finding for finding in found if finding.snapshot.holds(finding.location, stamp)), None)


def _name_of(location: Location) -> str:
    return "" if location.is_remote else os.path.basename(location.file)


def _are_namesakes(one: Location, other: Location) -> bool:
    """An archive can hold two members of one name."""
    places = [(each.offset, each.position) for each in (one, other)]
    return (None, None) not in places and places[0] != places[1]
