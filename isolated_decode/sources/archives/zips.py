"""The members of a zip. Each is unpacked, so that its checksum is checked too."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

from ...errors import DamagedVideoError, SourceError, UnsupportedVideoError, VideoError
from .members import Member

_ENCRYPTED = 1
_KNOWN_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)


class Zip:
    def __init__(self, file: IO[bytes]) -> None:
        try:
            self._zip = zipfile.ZipFile(file)
        except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
            raise SourceError(
                f"the zip's list of members cannot be read; it may be cut off ({error})"
            ) from error
        self._at = {entry.header_offset: entry for entry in self._zip.infolist() if not entry.is_dir()}

    def members(self) -> Iterator[Member]:
        for position, entry in sorted(self._at.items()):
            yield Member(entry.filename, entry.file_size, position=position, obstacle=_obstacle(entry))

    def unpack(self, position: int, size: int) -> bytes:
        if (entry := self._at.get(position)) is None or entry.file_size != size:
            raise SourceError("the zip has changed since it was listed")
        if obstacle := _obstacle(entry):
            raise obstacle
        try:
            with self._zip.open(entry) as member:
                return member.read(size + 1)  # A bound, since the data may unpack to far more than is stated.
        except (zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError) as error:
            raise DamagedVideoError(f"the zip is corrupt inside this member ({error})") from error


def _obstacle(entry: zipfile.ZipInfo) -> VideoError | None:
    if entry.flag_bits & _ENCRYPTED:
        return UnsupportedVideoError("it is encrypted; unpack the zip first")
    if entry.compress_type not in _KNOWN_METHODS:
        return UnsupportedVideoError(
            f"Python lacks its compression method, {entry.compress_type}; unpack the zip first"
        )
    return None
