"""Finds where each member of a tar lies. In a compressed tar, that is a place in the unpacked stream.

A tar has no table of contents. Each member is a header of one block and then its data, and pax or GNU headers
before it may hold its long name, its size or its holes. Two blocks of zeros end a tar, and another may be
joined to it. After a broken header the search goes on for the next sound one, as GNU tar's does.
"""

import os
import re
import zlib
from collections.abc import Iterator
from typing import IO, Any, NamedTuple, Self

from ...errors import DamagedVideoError, SourceError, UnsupportedVideoError, VideoError
from ..remote.calls import check_wanted
from ..remote.storage import has_ranges
from .members import LEAST_MEMORY, LOSS, Broken, Decompressed, Link, Member, bzip2, inflater

BLOCK = 512
_ZEROS = bytes(BLOCK)
# A tar is filled up with zeros to a whole record, rarely of more than 10 KiB.
_USUAL_PADDING, _MOST_PADDING = 21 * BLOCK, 2 << 20
_LONGEST_SEARCH = 1 << 30
_LONGEST_NAME, _LONGEST_EXTENSION, _MOST_EXTENTS = 64 << 10, 4 << 20, 1 << 16
_LARGEST_SIZE = 1 << 60
_CHECKSUM = re.compile(rb" *([0-7]+)[ \0]*")
_PAX_RECORD = re.compile(rb"(\d{1,8}) ([^=]+)=")
_HIGH_BYTES = bytes(range(128, 256))
# The types of header. Any other is a file's, as POSIX says.
_HARD_LINK, _SYMBOLIC_LINK, _DEVICES, _FOLDER, _SPARSE, _CONTINUED = b"1", b"2", b"346", b"5", b"S", b"M"
_LONG_FIELDS = {b"L": "path", b"K": "linkpath"}
_PAX, _NO_MEMBER = b"xX", b"5gDVNAEI"
_SPARSE_KEYS = ("name", "size", "realsize", "major", "map")
_PAX_KEYS = {"path", "linkpath", "size", *(f"GNU.sparse.{key}" for key in _SPARSE_KEYS)}


class _Header(NamedTuple):
    kind: bytes
    name: str
    target: str
    size: int  # Of the file, with its holes.
    data: int
    stop: int  # Of the data, without the rest of its last block.
    extents: list[int] | None  # Of a sparse file: an offset, a size, an offset and so on.


class Tar:
    def __init__(self, file: IO[bytes] | Decompressed, size: int | None) -> None:
        """A compressed tar's size is not known."""
        self._file, self._size = file, size
        self._last_read = 0, b""  # Its start and its bytes.

    @classmethod
    def plain(cls, file: IO[bytes]) -> Self:
        if not has_ranges(file):  # Each member would cost a download of the whole.
            raise SourceError("the server cannot send parts of the tar; download it first")
        return cls(file, file.seek(0, os.SEEK_END))

    @classmethod
    def compressed(cls, file: IO[bytes], head: bytes) -> Self | None:
        kinds = {b"\x1f\x8b": inflater(16 + zlib.MAX_WBITS), b"BZh": bzip2, b"\xfd7zXZ\0": _xz}
        new = next((new for magic, new in kinds.items() if head.startswith(magic)), None)
        return cls(Decompressed(file, 0, new), None) if new else None

    def entries(self) -> Iterator[Member | Link]:
        faults: list[str] = []
        try:
            if self._size is None and not starts_tar(head := self._read(0, BLOCK)) and head != _ZEROS:
                raise UnsupportedVideoError("it is compressed, but is not a tar; unpack it first")
            start: int | None = 0
            while start is not None:
                try:
                    header = self._header_at(start)
                except ValueError:
                    start = self._next_header(start, faults)
                    continue
                if header.kind not in _NO_MEMBER and not header.name.endswith("/"):
                    yield self._described(header, start)
                start = _padded(header.stop)
        except Broken as fault:
            faults.append(str(fault))
        if faults:
            raise DamagedVideoError(f"the tar {faults[0]}, {LOSS}")

    def unpack(self, position: int, size: int) -> bytes:
        try:
            if position % BLOCK:
                return self._unpack_sparse(position - 1, size)
            return self._exactly(position, size)
        except Broken as fault:
            raise fault.in_member("tar") from None

    def _described(self, header: _Header, start: int) -> Member | Link:
        if header.kind in (_HARD_LINK, _SYMBOLIC_LINK):
            return Link(header.name, header.target, header.kind == _SYMBOLIC_LINK)
        obstacle: VideoError | None = None
        if header.kind in _DEVICES:
            obstacle = UnsupportedVideoError("it is a device or a pipe, not a file")
        elif header.kind == _CONTINUED:
            obstacle = UnsupportedVideoError("it begins in another volume of the tar; unpack them first")
        elif self._size is not None and header.stop > self._size:
            obstacle = Broken("is cut off").in_member("tar")
        if header.extents is not None:  # Its position is one past its header's, where no data can begin.
            return Member(header.name, header.size, position=start + 1, obstacle=obstacle)
        if self._size is None:
            return Member(header.name, header.size, position=header.data, obstacle=obstacle)
        return Member(header.name, header.size, header.data, obstacle=obstacle)

    def _header_at(self, start: int) -> _Header:
        """Read a member's header, with those that extend it. Raise ValueError if there is no sound one."""
        more: dict[str, bytes] = {}
        while True:
            check_wanted()
            if not _is_header(block := self._read(start, BLOCK)):
                raise ValueError
            kind, size, start = block[156:157], _number(block[124:136]), start + BLOCK
            if kind in _LONG_FIELDS and size <= _LONGEST_NAME:
                more[_LONG_FIELDS[kind]] = _text(self._exactly(start, size))
            elif kind in _PAX and size <= _LONGEST_EXTENSION:
                more |= _pax_fields(self._exactly(start, size))
            elif kind in _LONG_FIELDS or kind in _PAX:
                raise ValueError
            else:
                break
            start += _padded(size)
        prefix = _text(block[345:500]) if block[257:263] == b"ustar\0" else b""  # GNU tar has times there.
        own_name = (prefix and prefix + b"/") + _text(block[:100])
        name = more.get("GNU.sparse.name") or more.get("path") or own_name
        target = more.get("linkpath") or _text(block[157:257])
        if max(len(name), len(target)) > _LONGEST_NAME:
            raise ValueError
        size = _decimal(more["size"]) if more.get("size") else size
        size = 0 if kind in _HARD_LINK + _SYMBOLIC_LINK + _DEVICES + _FOLDER else size
        header = _Header(kind, os.fsdecode(name), os.fsdecode(target), size, start, start + size, None)
        if kind == _SPARSE:
            return self._with_gnu_extents(header, block)
        if "GNU.sparse.map" in more or "GNU.sparse.major" in more:
            return self._with_pax_extents(header, more)
        return header

    def _with_gnu_extents(self, header: _Header, block: bytes) -> _Header:
        table, goes_on, data = block[386:482], block[482], header.data
        while goes_on:
            if len(table) > 24 * _MOST_EXTENTS:
                raise ValueError
            more, data = self._exactly(data, BLOCK), data + BLOCK
            table, goes_on = table + more[:504], more[504]
        extents = [_number(table[at : at + 12]) for at in range(0, len(table), 12)]
        return header._replace(
            size=_number(block[483:495]), data=data, stop=data + header.size, extents=extents
        )

    def _with_pax_extents(self, header: _Header, more: dict[str, bytes]) -> _Header:
        """The map is in the pax header, or in lines before the data: their count, and then the numbers."""
        size = _decimal(more.get("GNU.sparse.realsize") or more.get("GNU.sparse.size", b""))
        data = header.data
        if "GNU.sparse.map" in more:
            numbers = more["GNU.sparse.map"].split(b",", 2 * _MOST_EXTENTS)
        else:
            lines, rest = list[bytes](), b""
            while not lines or len(lines) <= 2 * _decimal(lines[0]):
                if data >= header.stop or len(lines) > 2 * _MOST_EXTENTS or len(rest) > BLOCK:
                    raise ValueError
                *whole, rest = (rest + self._exactly(data, BLOCK)).split(b"\n")
                lines += whole
                data += BLOCK
            numbers = lines[1 : 1 + 2 * _decimal(lines[0])]
        return header._replace(size=size, data=data, extents=list(map(_decimal, numbers)))

    def _unpack_sparse(self, start: int, size: int) -> bytes:
        try:
            header = self._header_at(start)
            extents = list(zip((numbers := header.extents or [])[::2], numbers[1::2], strict=True))
        except ValueError:
            raise Broken from None
        content, data = bytearray(size), header.data
        for offset, count in extents:
            if offset + count > size or data + count > header.stop:
                raise Broken
            content[offset : offset + count], data = self._exactly(data, count), data + count
        return bytes(content)

    def _next_header(self, start: int, faults: list[str]) -> int | None:
        """Look on from where there is no sound header. Note a fault, unless only a tar's end lies between.

        It never goes back over what was read, which in a compressed tar would start the unpacking again.
        """
        last, block = self._last_read
        if last < start or (last == start and len(block) < BLOCK):
            raise Broken("is cut off")
        fault, at, is_found = f"has no readable header at byte {start}", _padded(last + len(block)), False
        if not faults and (last, block) != (start, _ZEROS):
            faults.append(fault)
        while at - start < _LONGEST_SEARCH and len(block := self._read(at, BLOCK)) == BLOCK:
            check_wanted()
            if is_found := _is_header(block):
                break
            if not faults and block != _ZEROS:
                faults.append(fault)
            at += BLOCK
        # More zeros than these may stand for members, as in a download that has not ended.
        least = 2 * BLOCK if is_found else BLOCK
        most = _USUAL_PADDING if is_found or not start else _MOST_PADDING
        if not faults and not least <= at - start <= most:
            faults.append(fault)
        if not is_found and len(block) < BLOCK and block.strip(b"\0"):
            raise Broken("is cut off")
        return at if is_found else None

    def _exactly(self, start: int, count: int) -> bytes:
        if len(data := self._read(start, count)) < count:
            raise Broken("is cut off")
        return data

    def _read(self, start: int, count: int) -> bytes:
        if self._size is not None and (count := min(count, self._size - start)) <= 0:
            return b""
        if (start, count) == (self._last_read[0], len(self._last_read[1])):
            return self._last_read[1]
        self._file.seek(start)
        if len(data := self._file.read(count)) < count and self._size is not None:
            raise SourceError(f"it ended before its size of {self._size} bytes")
        self._last_read = start, data
        return data


def starts_tar(head: bytes) -> bool:
    """Old tars and volume labels lack the magic word."""
    return head[257:262] == b"ustar" or _is_header(head[:BLOCK])


def _is_header(block: bytes) -> bool:
    if len(block) < BLOCK or not (stated := _CHECKSUM.fullmatch(block, 148, 156)):
        return False
    counted = block[:148] + b" " * 8 + block[156:]
    # Adler-32 holds one more than the sum of up to 256 bytes, and is much faster than `sum`.
    total = (zlib.adler32(counted[:256]) & 0xFFFF) + (zlib.adler32(counted[256:]) & 0xFFFF) - 2
    if (checksum := int(stated[1], 8)) == total:
        return True
    return checksum == total - 256 * (BLOCK - len(counted.translate(None, _HIGH_BYTES)))  # Of signed bytes.


def _pax_fields(data: bytes) -> dict[str, bytes]:
    fields, extents, at = {}, [], 0
    while at < len(data) and data[at]:
        if not (record := _PAX_RECORD.match(data, at)) or (stop := at + int(record[1])) <= record.end():
            raise ValueError
        key, value, at = record[2].decode("latin-1"), data[record.end() : stop - 1], stop
        if key in _PAX_KEYS:
            fields[key] = value
        elif key in ("GNU.sparse.offset", "GNU.sparse.numbytes"):  # The oldest form of a map.
            extents.append(value)
    return fields | ({"GNU.sparse.map": b",".join(extents)} if extents else {})


def _number(field: bytes) -> int:
    """It is octal, or else binary after a first byte of 0x80."""
    return _bounded(int.from_bytes(field[1:]) if field[0] == 0x80 else int(_text(field).strip() or b"0", 8))


def _decimal(text: bytes) -> int:
    return _bounded(int(text) if len(text) < 30 else -1)


def _bounded(number: int) -> int:
    if not 0 <= number <= _LARGEST_SIZE:
        raise ValueError
    return number


def _text(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


def _padded(size: int) -> int:
    return size + -size % BLOCK


def _xz() -> Any:
    import lzma

    return lzma.LZMADecompressor(lzma.FORMAT_XZ, memlimit=LEAST_MEMORY)  # `xz -9` needs 65 MiB.
