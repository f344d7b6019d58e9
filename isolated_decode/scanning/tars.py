"""Finds where each member of a tar lies, so that it can be read in place."""

import tarfile
from collections.abc import Iterator
from typing import IO

from .. import DamagedVideoError, SourceError, UnsupportedVideoError, VideoError
from . import storage
from .entries import Entry, Stamp

_MOST_PADDING = 2 << 20  # A tar is filled up with zeros to a whole record, rarely of more than 10 KiB.


def members(source: str, stamp: Stamp) -> Iterator[Entry]:
    """Yield every file in it, and an entry for the tar itself if it is broken."""
    with storage.opened(source) as file:
        size = stamp.size or file.seek(0, 2)
        end = file.seek(0)
        try:
            with tarfile.open(fileobj=file, mode="r:") as tar:
                while member := tar.next():
                    end = tar.offset
                    tar.members.clear()  # type: ignore[attr-defined]  # It would keep every header.
                    if member.isreg():
                        place = member.name, member.offset_data, member.size
                        yield Entry(source, *place, archive=stamp, failure=_obstacle(member, size))
        except tarfile.TarError:
            pass  # More often it stops without a word, so what is left over is the judge.
        if fault := _fault_after(file, end, size):
            failure = DamagedVideoError(f"the tar {fault}, so members may be missing")
            yield Entry(source, archive=stamp, failure=failure)


def _obstacle(member: tarfile.TarInfo, tar_size: int) -> VideoError | None:
    if member.issparse():
        return UnsupportedVideoError("it is a sparse member, which cannot be read in place")
    if member.offset_data + member.size > tar_size:
        return DamagedVideoError("the tar is cut off inside this member")
    return None


def _fault_after(file: IO[bytes], end: int, size: int) -> str | None:
    if size < end + tarfile.BLOCKSIZE:
        return "is cut off"
    file.seek(end)
    rest = file.read(count := min(size - end, _MOST_PADDING))
    if len(rest) < count:
        raise SourceError(f"it ended before its size of {size} bytes")
    return f"has no readable header at byte {end}" if count == _MOST_PADDING or rest.strip(b"\0") else None
