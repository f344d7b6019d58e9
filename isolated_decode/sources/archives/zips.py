"""The members of a zip. Each is unpacked, so that its checksum is checked too.

Only a listing reads the directory at the zip's end. A member's position is that of its own header, which with
the descriptor after its data says all that unpacking needs.
"""

import os
import stat
import struct
import zlib
from collections.abc import Iterator
from typing import IO, Any

from ...errors import DamagedVideoError, SourceError, UnsupportedVideoError, VideoError
from ..remote.calls import check_wanted
from .members import LOSS, Broken, Decompressed, Link, Member, bzip2, inflater

_END = struct.Struct("<4s2xH4xII2x")  # The disk on which the directory starts, its size and its offset.
_END_64 = struct.Struct("<4s16xI16xQQ")
_LOCATOR_BYTES, _LONGEST_COMMENT, _LONGEST_TARGET = 20, 0xFFFF, 4096
_ENTRY = struct.Struct("<4s4xHH8xIIHHH4xII")
_HEADER = struct.Struct("<4s2xHH4xI8xHH")
_ENCRYPTED, _HAS_END_MARK, _HAS_DESCRIPTOR, _IS_UTF8 = 1, 2, 8, 0x800
_STORED, _DEFLATED, _BZIP2, _LZMA = 0, 8, 12, 14
_ZIP64_FIELD, _UNICODE_NAME_FIELD, _SEE_ZIP64 = 1, 0x7075, 0xFFFFFFFF


class Zip:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._size = file, file.seek(0, os.SEEK_END)

    def entries(self) -> Iterator[Member | Link]:
        start, stop, shift = self._directory()
        links, fault = [], None
        try:
            while start < stop:
                check_wanted()
                member, is_link, start = self._entry_at(start, shift)
                if is_link and not member.obstacle and member.size <= _LONGEST_TARGET:
                    links.append(member)  # Its target is far from the directory, which is read in one go.
                elif not member.name.endswith("/"):
                    yield member
        except Broken:
            fault = DamagedVideoError(f"the zip's list of members is corrupt at byte {start}, {LOSS}")
        for link in links:
            try:
                yield Link(link.name, _name_in(self.unpack(link.position or 0, link.size), 0, {}))
            except (DamagedVideoError, UnsupportedVideoError) as error:
                yield link._replace(obstacle=error.with_traceback(None))
        if fault:
            raise fault

    def unpack(self, position: int, size: int) -> bytes:
        try:
            magic, flags, method, checksum, *lengths = _HEADER.unpack(self._exactly(position, _HEADER.size))
            if magic != b"PK\3\4":
                raise Broken
            if obstacle := _obstacle(flags, method):
                raise obstacle
            content, stop = self._content_at(position + _HEADER.size + sum(lengths), size, flags, method)
            stated = {checksum.to_bytes(4, "little")}
            if flags & _HAS_DESCRIPTOR:  # Its signature is optional.
                descriptor = self._exactly(stop, 8)
                stated = {descriptor[:4], descriptor.removeprefix(b"PK\7\x08")[:4]}
            if len(content) != size or zlib.crc32(content).to_bytes(4, "little") not in stated:
                raise Broken
        except Broken as fault:
            raise fault.in_member("zip") from None
        return content

    def _content_at(self, start: int, size: int, flags: int, method: int) -> tuple[bytes, int]:
        """Also return where the packed data ends."""
        if method == _STORED:
            return self._exactly(start, size), start + size
        new = inflater(-zlib.MAX_WBITS) if method == _DEFLATED else bzip2
        if method == _LZMA:
            settings, start = self._exactly(start + 4, 5), start + 9
            new = lambda: _lzma(settings, size)  # noqa: E731
        most = size + (method != _LZMA or bool(flags & _HAS_END_MARK))  # One more makes it go on to its end.
        stream = Decompressed(self._file, start, new, most)
        return stream.read(most), stream.packed_end

    def _directory(self) -> tuple[int, int, int]:
        """Return its start and stop, and how many bytes were put before the zip after it was written."""
        try:
            start = max(self._size - _END.size - _LONGEST_COMMENT, 0)
            tail = self._exactly(start, self._size - start)
            if (found := tail.rfind(b"PK\5\6", 0, max(len(tail) - _END.size + 4, 0))) < 0:
                raise Broken
            stop, (_, disk, size, offset) = start + found, _END.unpack_from(tail, found)
            if stop >= _LOCATOR_BYTES and self._exactly(stop - _LOCATOR_BYTES, 4) == b"PK\6\7":
                stop -= _LOCATOR_BYTES + _END_64.size
                magic, disk, size, offset = _END_64.unpack(self._exactly(stop, _END_64.size))
                if magic != b"PK\6\6":
                    raise Broken
            if disk:
                raise UnsupportedVideoError("the zip is split into several files; unpack them first")
            if size > stop:
                raise Broken
        except Broken:
            raise SourceError("the zip's list of members cannot be read; it may be cut off") from None
        return stop - size, stop, stop - size - offset

    def _entry_at(self, start: int, shift: int) -> tuple[Member, bool, int]:
        """Also return whether it is a symbolic link, and where the next entry starts."""
        entry = _ENTRY.unpack(self._exactly(start, _ENTRY.size))
        magic, flags, method, packed_size, size, name_bytes, extra_bytes, comment_bytes, mode, position = (
            entry
        )
        if magic != b"PK\1\2":
            raise Broken
        rest = self._exactly(start := start + _ENTRY.size, name_bytes + extra_bytes)
        fields = _extra_fields(rest[name_bytes:])
        wide = fields.get(_ZIP64_FIELD, b"")
        numbers = (int.from_bytes(wide[at : at + 8], "little") for at in range(0, len(wide), 8))
        size, _, position = (
            next(numbers, n) if n == _SEE_ZIP64 else n for n in (size, packed_size, position)
        )
        name, position = _name_in(rest[:name_bytes], flags, fields), position + shift
        if size >> 60 or not 0 <= position < self._size:
            member = Member(name, obstacle=Broken().in_member("zip"))
        else:
            member = Member(name, size, position=position, obstacle=_obstacle(flags, method))
        return member, stat.S_ISLNK(mode >> 16), start + len(rest) + comment_bytes

    def _exactly(self, start: int, count: int) -> bytes:
        if start < 0 or start + count > self._size:
            raise Broken("is cut off")
        self._file.seek(start)
        if len(data := self._file.read(count)) < count:
            raise SourceError(f"it ended before its size of {self._size} bytes")
        return data


def _extra_fields(extra: bytes) -> dict[int, bytes]:
    fields, at = {}, 0
    while at + 4 <= len(extra):
        kind, size = struct.unpack_from("<HH", extra, at)
        fields[kind], at = extra[at + 4 : at + 4 + size], at + 4 + size
    return fields


def _name_in(name: bytes, flags: int, fields: dict[int, bytes]) -> str:
    """Many programs write UTF-8 without its flag. Others add it in a field, with the checksum of the name."""
    if (field := fields.get(_UNICODE_NAME_FIELD, b""))[1:5] == zlib.crc32(name).to_bytes(4, "little"):
        name = field[5:] or name
    name = name.partition(b"\0")[0]
    try:
        return name.decode(errors="surrogateescape" if flags & _IS_UTF8 else "strict")
    except UnicodeDecodeError:
        return name.decode("cp437")


def _obstacle(flags: int, method: int) -> VideoError | None:
    if flags & _ENCRYPTED:
        return UnsupportedVideoError("it is encrypted; unpack the zip first")
    if method not in (_STORED, _DEFLATED, _BZIP2, _LZMA):
        return UnsupportedVideoError(f"Python lacks its compression method, {method}; unpack the zip first")
    return None


def _lzma(settings: bytes, size: int) -> Any:
    import lzma

    # A dictionary that is larger than the member would only take memory.
    dictionary = max(min(int.from_bytes(settings[1:], "little"), size), 4096)
    bits = {"lc": settings[0] % 9, "lp": settings[0] // 9 % 5, "pb": settings[0] // 45}
    try:
        return lzma.LZMADecompressor(
            lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA1, "dict_size": dictionary, **bits}]
        )
    except lzma.LZMAError:
        raise Broken from None
