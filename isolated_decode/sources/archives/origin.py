"""A video inside an archive, as what a source gets its bytes from."""

import collections
import contextlib

from ...errors import SourceError, SourceNotFoundError, VideoError
from ..location import Location
from ..memory import check_input
from ..remote.calls import CallGroup
from ..remote.filesystems import is_url
from ..remote.origin import Origin, Piece, changed, get_all
from ..remote.storage import Storage
from ..remote.stores import Store
from ..stamp import Stamp
from . import literal_object, opened, parquet
from .members import Member

_MOST_MEMBERS_REMEMBERED = 500_000
# Listing an archive may take a pass over it. A dataset asks for one member after another.
_listings = collections.OrderedDict[tuple[str, Stamp], dict[str, Member]]()


class InsideOrigin:
    at_once = 1
    url: str | None = None

    def __init__(self, inside: Location, storage: Storage) -> None:
        self._inside, self._storage = inside, storage
        self.is_remote = is_url(inside.file)
        self._found: tuple[Origin, Stamp, int, int] | None = None  # And the video's offset and size in it.

    def prepare(self) -> None:
        if self.is_remote:
            Store(self._inside.file, self._storage.options).prepare()

    def get(self, start: int, stop: int, max_input: float, group: CallGroup) -> Piece:
        if not self._found and (content := self._find(max_input)) is not None:
            return Piece(0, [content], Stamp(len(content)))
        assert self._found
        store, stamp, offset, size = self._found
        piece = get_all(store, offset + start, offset + max(min(stop, size), start + 1), max_input, group)
        if piece.object_size != stamp.size or (stamp.etag and piece.stamp.etag not in (None, stamp.etag)):
            raise changed()
        data = b"".join(piece.parts)[offset + start - piece.start :][: min(stop, size) - start]
        return Piece(start, [data], piece.stamp._replace(size=size))

    def _find(self, max_input: float) -> bytes | None:
        """Return the video's bytes, unless it can be read by ranges."""
        inside, storage = self._inside, self._storage
        if stamp := literal_object(inside, storage):
            self._found = Store(inside.name, storage.options), stamp, 0, stamp.size or 0
            return None
        if inside.row is not None:
            with parquet.opened(storage, inside.file) as table:
                check_input(
                    len(content := parquet.Rows(table, inside.column or "").unpack(inside.row)), max_input
                )
            return content
        member = find(inside, storage, stamp := storage.stamp_of(inside.file))
        if member.offset is not None and self.is_remote:
            self._found = Store(inside.file, storage.options), stamp, member.offset, member.size
            return None
        check_input(member.size, max_input)
        with opened(storage, inside.file) as archive:
            if archive is None:
                raise changed()
            return archive.unpack(member.offset or member.position or 0, member.size)


def find(inside: Location, storage: Storage, stamp: Stamp) -> Member:
    """If several members have the name, the last counts, as it would when the archive is unpacked."""
    if inside.stamp and stamp.vouches_for(inside.stamp):
        return Member(inside.member or "", inside.size or 0, inside.offset, inside.position)
    listing = _listings.get((inside.file, stamp)) if stamp.vouches_for(stamp) else None
    if (member := (listing or _list(inside, storage, stamp)).get(inside.member or "")) is None:
        raise SourceNotFoundError("the archive has no such member")
    if member.obstacle:
        raise type(member.obstacle)(str(member.obstacle))  # The listing keeps the original.
    return member


def _list(inside: Location, storage: Storage, stamp: Stamp) -> dict[str, Member]:
    listing = {}
    with opened(storage, inside.file) as archive:
        if archive is None:
            raise SourceError("it is neither a tar nor a zip")
        try:
            for member in archive.members():
                listing[member.name] = member
        except VideoError as error:
            if isinstance(error, SourceError) or inside.member not in listing:
                raise
    with contextlib.suppress(KeyError):  # Another thread may be doing the same.
        while sum(map(len, list(_listings.values()))) > _MOST_MEMBERS_REMEMBERED:
            _listings.popitem(last=False)
    _listings[inside.file, stamp] = listing
    return listing
