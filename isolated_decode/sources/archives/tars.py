"""Finds where each member of a tar lies. In a compressed tar, that is a place in the unpacked stream."""

import bz2
import contextlib
import gzip
import lzma
import tarfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, Self

from ...common.interruptions import raise_if_interruption
from ...errors import DamagedVideoError, SourceError, UnsupportedVideoError, VideoError
from ..remote.storage import has_ranges
from .members import Member

_MOST_PADDING = 2 << 20  # A tar is filled up with zeros to a whole record, rarely of more than 10 KiB.
_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
_LOSS = "so members may be missing"


class Tar:
    def __init__(self, file: IO[bytes], size: int | None) -> None:
        """A compressed tar's size is not known."""
        self._file, self._size = file, size

    @staticmethod
    def is_plain(head: bytes) -> bool:
        return head[257:262] == b"ustar"

    @classmethod
    def of(cls, file: IO[bytes], head: bytes) -> Self | None:
        if cls.is_plain(head):
            if not has_ranges(file):  # Each member would cost a download of the whole.
                raise SourceError("the server cannot send parts of the tar; download it first")
            return cls(file, file.seek(0, 2))
        file.seek(0)
        unpacker = next((_UNPACKERS[magic] for magic in _UNPACKERS if head.startswith(magic)), None)
        return cls(unpacker(file), None) if unpacker else None

    def members(self) -> Iterator[Member]:
        with _unpacking(f"the tar {{}}, {_LOSS}"):
            end = self._file.seek(0)
            # More often than it raises, it stops without a word, so what is left over is the judge.
            with contextlib.suppress(tarfile.TarError), tarfile.open(fileobj=self._file, mode="r:") as tar:
                while member := tar.next():
                    end = tar.offset
                    tar.members.clear()  # type: ignore[attr-defined]  # It would keep every header.
                    if member.isreg():
                        yield self._described(member)
            if not end and self._size is None:
                raise UnsupportedVideoError("it is compressed, but is not a tar; unpack it first")
            fault = self._fault_after(end)
        if fault:
            raise DamagedVideoError(f"the tar {fault}, {_LOSS}")

    def unpack(self, position: int, size: int) -> bytes:
        with _unpacking("the tar {} inside this member"):
            self._file.seek(position)
            if len(content := self._file.read(size)) < size:
                raise EOFError
        return content

    def _described(self, member: tarfile.TarInfo) -> Member:
        obstacle: VideoError | None = None
        if member.issparse():
            obstacle = UnsupportedVideoError("it is a sparse member, which cannot be read in place")
        if self._size is None:
            return Member(member.name, member.size, position=member.offset_data, obstacle=obstacle)
        if not obstacle and member.offset_data + member.size > self._size:
            obstacle = DamagedVideoError("the tar is cut off inside this member")
        return Member(member.name, member.size, member.offset_data, obstacle=obstacle)

    def _fault_after(self, end: int) -> str | None:
        self._file.seek(end)
        rest = self._file.read(_MOST_PADDING)
        if self._size is not None and len(rest) < min(self._size - end, _MOST_PADDING):
            raise SourceError(f"it ended before its size of {self._size} bytes")
        if len(rest) < tarfile.BLOCKSIZE:
            return "is cut off"
        is_padding = len(rest) < _MOST_PADDING and not rest.strip(b"\0")
        return None if is_padding else f"has no readable header at byte {end}"


@contextlib.contextmanager
def _unpacking(message: str) -> Iterator[None]:
    """A decompressor's complaint may be an OSError too, but has no number."""
    try:
        yield
    except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        raise_if_interruption(error)
        if isinstance(error, VideoError) or getattr(error, "errno", None):
            raise
        raise DamagedVideoError(
            message.format("is cut off" if isinstance(error, EOFError) else "is corrupt")
        ) from error
