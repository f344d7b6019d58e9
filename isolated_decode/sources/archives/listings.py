"""Opens a tar or a zip, and finds a member by its name in a listing that the process remembers.

Listing an archive may take a pass over it, and a data set asks for members of thousands of shards in any
order. So listings are kept compactly, and reads that need the same one wait for a single pass.
"""

import collections
import contextlib
import hashlib
import os
from collections.abc import Hashable, Iterator

import numpy as np

from ...common.interruptions import raise_if_interruption, suppress
from ...errors import LimitExceededError, SourceError, SourceNotFoundError, VideoError
from ..location import Location, extension_of, plain_member_name
from ..remote.calls import CallGroup, if_late, in_turn
from ..remote.filesystems import is_web
from ..remote.origin import changed
from ..remote.storage import Storage
from ..stamp import Stamp
from .members import Archive, Member, anew, with_links_followed
from .tars import BLOCK, Tar, starts_tar
from .zips import Zip

_MOST_BYTES_KEPT = 256 << 20  # That is over six million members.
_BYTES_PER_LISTING, _BYTES_PER_OBSTACLE = 2000, 600
_DIGEST_BYTES = 16
_LOCAL = Storage({}, timeout=60, max_input=1 << 30)


@contextlib.contextmanager
def opened_archive(storage: Storage, source: str) -> Iterator[Archive | None]:
    """Give None if it is neither a tar nor a zip. Its name proves nothing: an error page can have it too."""
    with storage.opened(source) as file:
        head = file.read(BLOCK)
        if starts_tar(head) or (head == bytes(BLOCK) and extension_of(source) == ".tar"):
            yield Tar.plain(file)
        else:
            yield Zip(file) if head.startswith(b"PK") else Tar.compressed(file, head)


class _Listing:
    """Sorted digests of the names, and three numbers for each. Of several with one name, the last counts."""

    def __init__(self, members: Iterator[Member]) -> None:
        self._fault: VideoError | None = None
        self._obstacles: dict[bytes, VideoError] = {}
        places = {}
        try:
            for name, size, offset, position, obstacle in members:
                places[digest := _digest(name)] = size, offset or 0, position or 0
                self._obstacles.pop(digest, None)
                if obstacle:
                    self._obstacles[digest] = obstacle
        except VideoError as error:
            raise_if_interruption(error)
            if isinstance(error, SourceError | LimitExceededError):  # The next try may go better.
                raise
            self._fault = anew(error)
        digests = sorted(places)
        self._digests = np.array(digests, f"S{_DIGEST_BYTES}")
        self._places = np.array([places[digest] for digest in digests], np.int64)
        arrays = self._digests.nbytes + self._places.nbytes
        self.nbytes = _BYTES_PER_LISTING + arrays + _BYTES_PER_OBSTACLE * len(self._obstacles)

    def place(self, location: Location, stamp: Stamp) -> Location:
        digest = _digest(location.member or "")
        if (at := self._digests.searchsorted(digest)) == self._digests.searchsorted(digest, "right"):
            raise anew(self._fault) if self._fault else SourceNotFoundError("the archive has no such member")
        if obstacle := self._obstacles.get(digest):
            raise anew(obstacle)
        size, offset, position = self._places[at].tolist()
        return location._replace(
            size=size, offset=offset or None, position=None if offset else position, stamp=stamp
        )


_listings = collections.OrderedDict[Hashable, _Listing]()


def known_place(location: Location, stamp: Stamp) -> Location | None:
    """Return where a member lies, if a scan or a listing has said so of an archive with this stamp."""
    is_placed = location.offset is not None or location.position is not None
    if is_placed and location.stamp and stamp.vouches_for(location.stamp):
        return location._replace(stamp=stamp)
    if listing := _listings.get(key := _key(location, stamp)):
        with suppress(KeyError):  # Another thread has just dropped it.
            _listings.move_to_end(key)
        return listing.place(location, stamp)
    return None


@if_late(
    "the archive was still being listed, so raise Limits(timeout=...), or read its videos by their records "
    "from a scan, which need no listing"
)
def find_place(location: Location, storage: Storage, stamp: Stamp) -> Location:
    """Return where a member lies. It may list the archive, so it belongs in a `CallGroup`."""
    key, is_lasting = _key(location, stamp), stamp.vouches_for(stamp)
    with in_turn(key) if is_lasting else contextlib.nullcontext():
        if place := known_place(location, stamp):
            return place
        with opened_archive(storage, location.file) as archive:
            if archive is None:
                raise SourceError("it is neither a tar nor a zip")
            listing = _Listing(with_links_followed(archive.entries(), storage.max_input))
        if not location.is_remote and storage.stamp_of(location.file) != stamp:
            raise changed()
        if is_lasting:
            with in_turn(_remember):
                _remember(key, listing)
        return listing.place(location, stamp)


def placed(location: Location) -> Location:
    """Add its range of bytes to the bare name of a member of a local tar. Return any other as it is."""
    if (
        location.member is None
        or location.offset
        or location.is_remote
        or extension_of(location.file) != ".tar"
    ):
        return location
    with suppress(VideoError):
        stamp, calls = _LOCAL.stamp_of(location.file), CallGroup(_LOCAL.timeout, _LOCAL.timeout)
        place = known_place(location, stamp) or calls.result(lambda _: find_place(location, _LOCAL, stamp))
        return place if place.offset else location
    return location


def literal_object(location: Location, storage: Storage) -> Stamp | None:
    """Look for a remote object that really has the whole name. A web server may ignore what follows a "?"."""
    if location.stamp or not location.is_remote or (is_web(location.file) and "?" in location.file):
        return None
    with suppress(SourceError):  # Without the right to list a bucket, a missing key is "forbidden".
        return storage.stamp_of(location.name)
    return None


def _key(location: Location, stamp: Stamp) -> Hashable:
    """Tars of one size are common, and `rsync` keeps a file's time. Its new copy has another inode."""
    if not location.is_remote:
        with suppress(OSError):
            return location.file, stamp, os.stat(location.file).st_ino
    return Location(location.file).key, stamp.size, stamp.etag or stamp.mtime_ns


def _remember(key: Hashable, listing: _Listing) -> None:
    spare = _MOST_BYTES_KEPT - listing.nbytes
    for other, kept in reversed(list(_listings.copy().items())):
        if (spare := spare - kept.nbytes) < 0:
            _listings.pop(other, None)
    _listings[key] = listing


def _digest(name: str) -> bytes:
    return hashlib.blake2s(
        plain_member_name(name).encode(errors="surrogatepass"), digest_size=_DIGEST_BYTES
    ).digest()
