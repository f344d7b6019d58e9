"""What tars and zips have in common: members, the links among them, and compressed streams."""

import copy
import posixpath
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, NamedTuple, Protocol

from ...common.interruptions import raise_if_interruption
from ...errors import (
    Blame,
    DamagedVideoError,
    SourceError,
    SourceNotFoundError,
    UnsupportedVideoError,
    VideoError,
    blamed,
)
from ...limits import check_size
from ..location import plain_member_name
from ..remote.calls import check_wanted

LOSS = "so members may be missing"
LEAST_MEMORY = 96 << 20  # An ordinary archive's bookkeeping may take this much, however low `max_input` is.
_BYTES_PER_MEMBER = 300  # Besides its name, while an archive is being listed.
_MOST_STEPS = 200  # From folder to folder, in following one link.
_PART_BYTES, _MOST_PADDING = 64 << 10, 1 << 20


class Member(NamedTuple):
    name: str
    size: int = 0
    offset: int | None = None  # Where its own bytes lie, if it can be read in place.
    position: int | None = None  # Otherwise, where `Archive.unpack` finds it.
    obstacle: VideoError | None = None  # Why it cannot be read at all.


class Link(NamedTuple):
    name: str
    target: str
    is_symbolic: bool = True


class Archive(Protocol):
    def entries(self) -> Iterator[Member | Link]:
        """Yield all in it but its folders. If some may be missing, then raise a VideoError."""

    def unpack(self, position: int, size: int) -> bytes:
        """It is quickest to ask for members in their order."""


def with_links_followed(entries: Iterable[Member | Link], max_input: float) -> Iterator[Member]:
    """Yield the members, and then the links as members too. Those come last, since they may point ahead."""
    latest: dict[str, Member | Link] = {}
    linked: dict[str, Member] = {}
    fault, memory = None, 0
    try:
        for entry in entries:
            check_wanted()
            memory += _BYTES_PER_MEMBER + 2 * sum(len(text) for text in entry if isinstance(text, str))
            limit = max(max_input, LEAST_MEMORY)
            check_size("listing its members takes at least", memory, "max_input", limit, "unpack it first")
            linked.pop(name := plain_member_name(entry.name), None)
            if isinstance(entry, Member):
                yield entry
            elif not entry.is_symbolic:  # A hard link is to whatever has that name now.
                target = latest.get(plain_member_name(entry.target))
                if isinstance(entry := (target or _dangling(entry))._replace(name=entry.name), Member):
                    linked[name] = entry
            latest[name] = entry
    except SourceError:
        raise
    except VideoError as error:
        raise_if_interruption(error)
        fault = error
    followed = [_followed(link, latest) for link in latest.values() if isinstance(link, Link)]
    for member in sorted(
        [*linked.values(), *followed], key=lambda member: member.offset or member.position or 0
    ):
        is_lost = fault and isinstance(member.obstacle, SourceNotFoundError)
        yield member._replace(obstacle=anew(fault)) if fault and is_lost else member
    if fault:
        raise fault


def _followed(link: Link, latest: dict[str, Member | Link]) -> Member:
    """A link that leads out of the archive is never followed."""
    check_wanted()
    path, _, name = plain_member_name(link.name).rpartition("/")
    rest = [name]
    for _step in range(_MOST_STEPS):
        if not rest or len(rest) > _MOST_STEPS:
            break
        path = posixpath.normpath(posixpath.join(path, rest.pop()))
        if isinstance(found := latest.get(path), Link):
            if found.target.startswith("/"):
                break
            path = posixpath.dirname(path)
            rest += found.target.split("/", _MOST_STEPS)[::-1]
    found = None if rest else latest.get(path)
    return found._replace(name=link.name) if isinstance(found, Member) else _dangling(link)


def _dangling(link: Link) -> Member:
    cause = f"it is a link to {link.target[:200]!r}, which is not a file in the archive"
    return Member(link.name, obstacle=SourceNotFoundError(cause))


def anew(error: VideoError) -> VideoError:
    """An error gathers a label and a traceback as it is raised, so one that is kept is not raised itself."""
    return copy.copy(error)


class Broken(Exception):
    """The archive's bytes break its format. The message goes on from "the tar" or "the zip"."""

    def __init__(self, fault: str = "is corrupt") -> None:
        super().__init__(fault)

    def in_member(self, kind: str) -> DamagedVideoError:
        return DamagedVideoError(f"the {kind} {self} inside this member")


class Decompressed:
    """The unpacked bytes of a compressed stream. Seeking backwards starts it again.

    `new` makes a decompressor of zlib, bz2 or lzma. With `most`, it is a single stream, of which no more than
    so many bytes are unpacked. Otherwise one stream may follow another.
    """

    def __init__(self, file: IO[bytes], start: int, new: Callable[[], Any], most: int | None = None) -> None:
        self._file, self._start, self._new, self._most = file, start, new, most
        self._rewind()

    @property
    def packed_end(self) -> int:
        """Where in the file the stream ended, once it has."""
        return self._next - len(self._decompressor.unused_data)

    def seek(self, position: int) -> None:
        if position < self._position - len(self._last):
            self._rewind()
        while self._position < position and self._step():
            pass
        self._unread = max(self._position - position, 0)

    def read(self, count: int) -> bytes:
        parts = []
        while count and (self._unread or self._step()):
            start = len(self._last) - self._unread
            parts.append(part := self._last[start : start + count])
            self._unread, count = self._unread - len(part), count - len(part)
        return b"".join(parts)

    def _rewind(self) -> None:
        self._decompressor, self._next = self._new(), self._start
        self._last, self._position, self._unread = b"", 0, 0  # The last part ends at the position.
        self._failure: str | None = None

    def _step(self) -> bool:
        """Unpack one more part, unless the stream has ended."""
        while not self._failure:
            check_wanted()
            if self._position == self._most:
                return False
            packed = getattr(self._decompressor, "unconsumed_tail", b"")
            if self._decompressor.eof:
                if self._most is not None or not (packed := self._after_padding()):
                    return False
                self._decompressor = self._new()
            is_hungry = not packed and getattr(self._decompressor, "needs_input", True)
            packed = self._more() if is_hungry else packed
            if part := self._decompress(packed):
                self._last, self._position, self._unread = part, self._position + len(part), len(part)
                return True
            if is_hungry and not packed and not self._decompressor.eof:
                self._failure = self._failure or "is cut off"
        raise Broken(self._failure)

    def _decompress(self, packed: bytes) -> bytes:
        try:
            count = _PART_BYTES if self._most is None else min(self._most - self._position, _PART_BYTES)
            return bytes(self._decompressor.decompress(packed, count))
        except Exception as error:  # Each library has a class of its own, and bz2's is OSError.
            raise_if_interruption(error)
            if isinstance(error, MemoryError) or "Memory usage limit" in str(error):
                refusal = UnsupportedVideoError("unpacking it takes too much memory; unpack it first")
                raise blamed(
                    refusal, Blame.MACHINE if isinstance(error, MemoryError) else Blame.FILE
                ) from error
            self._failure = "is corrupt"
            return b""

    def _after_padding(self) -> bytes:
        rest = self._decompressor.unused_data.lstrip(b"\0")
        for _ in range(_MOST_PADDING // _PART_BYTES):
            rest = rest or self._more().lstrip(b"\0")
        return bytes(rest)

    def _more(self) -> bytes:
        self._file.seek(self._next)
        self._next += len(packed := self._file.read(_PART_BYTES))
        return packed


def inflater(window_bits: int) -> Callable[[], Any]:
    return lambda: zlib.decompressobj(window_bits)


def bzip2() -> Any:
    import bz2  # Some builds of Python lack it, and lzma.

    return bz2.BZ2Decompressor()
