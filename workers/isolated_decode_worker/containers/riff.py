"""The chunks that AVI and WAV files are made of."""

import re

from ..ffmpeg.input import Input
from .base import Container

CHUNK_HEADER_BYTES = 8
_NAME = re.compile(rb"[ -~]{4}")


class Riff(Container):
    def stated_size(self) -> int | None:
        file, end = self.file, 0
        while (head := file.read_at(end, 12)).startswith(b"RIFF"):  # A large AVI is a chain of these.
            size = int.from_bytes(head[4:8], "little")
            end += CHUNK_HEADER_BYTES + size
            if not size or (size >= (0x7FFF0000 if head[8:] == b"WAVE" else 0xFFFFFFFF) and end > file.size):
                return None
        return end or None

    def unit_size(self, at: int) -> int | None:
        name, size = chunk_at(self.file, at)
        if name in (b"RIFF", b"LIST"):  # The walk leads into a list.
            return CHUNK_HEADER_BYTES + 4
        is_whole = _NAME.match(name) and at + CHUNK_HEADER_BYTES + size <= self.file.size
        return CHUNK_HEADER_BYTES + size + size % 2 if is_whole else None

    def ends_whole(self, last_position: int | None) -> bool:
        """What lies past the stated end was pushed there, unless it is zeros, a tag, or more chunks."""
        if not (stated := self.stated_size()):
            return True
        if self._is_short() or (end := self._end_of_chunks(stated)) is None:
            return False
        return self.ends_at(min(stated, self.file.size)) or not self.file.read_at(end, 1 << 16).strip(b"\0")

    def _end_of_chunks(self, stated_size: int) -> int | None:
        return self.follow(0, self.file.size)


def chunk_at(file: Input, at: int) -> tuple[bytes, int]:
    """Return the name and the size of a RIFF chunk."""
    header = file.read_at(at, CHUNK_HEADER_BYTES)
    return header[:4], int.from_bytes(header[4:], "little")
