"""Which video a source is, however it is spelled.

A location is a file or a URL, and a part of it: the whole, a range of bytes, a member of an archive or a cell
of a Parquet file. A member of a plain tar is also a range of bytes, but only a listing of the tar says which.
So a location that came from a listing has several `keys`, and each of the other spellings has one of them.
"""

import io
import os
import re
import urllib.parse
from typing import Any, NamedTuple, Self

from ..common.interruptions import suppress
from .local import ByteRange, absolute, sampled_checksum
from .remote.filesystems import is_url, is_web
from .secrets import masked_url, url_key
from .segment import Segment, Span
from .stamp import Stamp

TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
ARCHIVES = (*TARS, ".zip")
PARQUET = ".parquet"
_CELL = re.compile(r"(.+?)\[(\d{1,18})\](?:\[(\d{1,18})\])?", re.DOTALL)


class Location(NamedTuple):
    """Compare locations by `key` or `keys`. A location is itself a source."""

    file: str  # An absolute path, or a URL with its secrets.
    member: str | None = None
    column: str | None = None
    row: int | None = None
    offset: int | None = None  # Of a range of bytes, or of a member that can be read in place.
    size: int | None = None
    position: int | None = None  # Where any other member lies, or which video of a cell's list it is.
    stamp: Stamp | None = None  # The archive's when it was listed. A member's place holds while this does.

    @classmethod
    def of(cls, source: Any) -> Self | None:
        """Return None for bytes that have no name. A segment has the location of its whole video."""
        source, _ = unwrapped(source)
        if isinstance(source, cls):
            return source
        if isinstance(source, ByteRange):
            return cls(_file_named(os.fsdecode(source.path)), offset=source.offset, size=source.size)
        if isinstance(raw := getattr(source, "raw", source), io.FileIO):
            return cls(absolute(os.fsdecode(raw.name))) if not isinstance(raw.name, int) else None
        return cls.named(os.fsdecode(source)) if isinstance(source, str | os.PathLike) else None

    @classmethod
    def named(cls, name: str) -> Self:
        """Undo `name`. A local file that really has a name with "::" in it wins."""
        name = without_file_scheme(name)
        if "::" in name and (is_url(name) or not os.path.lexists(name)):
            for separator in re.finditer("::", name):
                file, part = name[: separator.start()], name[separator.end() :]
                if (extension := extension_of(file)) in ARCHIVES:
                    return cls(_file_named(file), member=part)
                if extension == PARQUET and (cell := _CELL.fullmatch(part)):
                    return cls(
                        _file_named(file),
                        column=cell[1],
                        row=int(cell[2]),
                        position=int(cell[3]) if cell[3] else None,
                    )
        return cls(_file_named(name))

    @property
    def is_remote(self) -> bool:
        return is_url(self.file)

    @property
    def is_inside(self) -> bool:
        """Whether it is a member or a cell."""
        return self.member is not None or self.row is not None

    @property
    def name(self) -> str:
        """What it is read by, secrets and all. No file has a part's name, so `xargs rm` spares archives."""
        return self.file + self._part

    @property
    def label(self) -> str:
        """Its name without secrets, for messages and for whatever is stored."""
        return masked_url(self.file) + self._part

    @property
    def _part(self) -> str:
        if self.row is not None:
            return f"::{self.column}[{self.row}]" + ("" if self.position is None else f"[{self.position}]")
        if self.member is not None:
            return f"::{self.member}"
        return "" if self.offset is None else f"[{self.offset}:{self.offset + (self.size or 0)}]"

    @property
    def key(self) -> bytes:
        """It tells all videos apart, even two members of one name, and sorts them in their archive's order.

        It begins with the key of its file, up to a null byte. Signing a URL anew does not change it.
        """
        key = url_key(self.file) if self.is_remote else self.file
        if self.row is not None:
            key += f"\0{self.row:016x}{self.position or 0:08x}{self.column}"
        elif self.member is not None:
            place = self.position if self.offset is None else self.offset
            key += "\0" + ("" if place is None else f"{place:016x}") + f"/{plain_member_name(self.member)}"
        elif self.offset is not None:
            key += f"\0{self.offset:016x}:{self.size}"
        return key.encode(errors="surrogatepass")

    @property
    def keys(self) -> tuple[bytes, ...]:
        """Its own key, and then those of its bare name and of its range of bytes, where these differ."""
        spellings: list[Location] = [self]
        if self.column and self.column.endswith(".bytes"):  # Hugging Face's struct, by its own name.
            spellings.append(self._replace(column=self.column.removesuffix(".bytes")))
        if self.member is not None:
            spellings.append(Location(self.file, self.member))
        if self.member is not None and self.offset is not None:
            spellings.append(self._replace(member=None))
        return tuple(dict.fromkeys(spelling.key for spelling in spellings))

    def resolved(self) -> Self:
        """Return it with no symbolic link in its path. This asks the file system, as `key` does not."""
        with suppress(OSError, ValueError):  # The second: no file can have that name.
            return self if self.is_remote else self._replace(file=os.path.realpath(self.file))
        return self

    def checksum(self) -> int | None:
        """Sample the video's bytes, to notice a change that kept the size and the time.

        Only a local file or a range of one has a checksum, and only while it can be read.
        """
        if self.is_remote or (self.is_inside and self.offset is None):
            return None
        return sampled_checksum(self.file, None if self.offset is None else (self.offset, self.size or 0))

    def __repr__(self) -> str:
        return f"<{self.label}>"


def unwrapped(source: Any) -> tuple[Any, tuple[Span, ...]]:
    """Return what holds the bytes, and the spans to cut from it, one from within the other."""
    if not isinstance(source, Segment):
        return source if type(source) is str else _plain(source), ()
    whole, spans = unwrapped(source.source)
    return whole, (*spans, source._span)


def _plain(source: Any) -> Any:
    """Return the source that a scan's record or one of Hugging Face's dicts stands for."""
    if isinstance(source, dict):
        if (held := source.get("bytes")) is None and (held := source.get("path")) is None:
            raise TypeError('a dict is a source only if it has "bytes" or a "path"')
        return held
    return source._as_source() if hasattr(source, "_as_source") else source


def plain_member_name(name: str) -> str:
    """Return the path that a member unpacks to: `tar -C videos .` writes "./" before every name."""
    return "/".join(part for part in name.split("/") if part not in ("", "."))


def extension_of(name: str) -> str:
    name = (name.partition("?")[0] if is_web(name) else name).lower()
    return next((known for known in TARS if name.endswith(known)), os.path.splitext(name)[1])


def without_file_scheme(name: str) -> str:
    """Programs also write "file://" before a path without escaping it, so a file of that very name wins."""
    if not name.startswith("file://"):
        return name
    literal = name.removeprefix("file://")
    escaped = literal.removeprefix("localhost") if literal.startswith("localhost/") else literal
    path = os.fsdecode(urllib.parse.unquote_to_bytes(os.fsencode(escaped)))
    return path if path == literal or not ("\0" in path or os.path.lexists(literal)) else literal


def _file_named(name: str) -> str:
    name = without_file_scheme(name)
    return name if is_url(name) else absolute(name)
