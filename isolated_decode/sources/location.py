"""Ways to name a video that lies inside an archive, and other stand-ins for a source."""

import os
import re
from typing import Any, NamedTuple

from ..common.interruptions import suppress
from .local import ByteRange
from .remote.filesystems import is_url, is_web
from .remote.storage import Stamp
from .secrets import without_secrets

TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
ARCHIVES = (*TARS, ".zip")
PARQUET = ".parquet"
_ROW = re.compile(r"(.+)\[(\d+)\]", re.DOTALL)


class Inside(NamedTuple):
    """A member of a tar or a zip, or a row of a Parquet file's column."""

    archive: str
    name: str  # The member's, or the column's.
    row: int | None = None
    # What a scan found. It holds while the archive has the same stamp.
    stamp: Stamp | None = None
    size: int = 0
    offset: int | None = None  # If the member can be read in place.
    position: int | None = None  # Otherwise, what tells it from another member of that name.

    @property
    def label(self) -> str:
        """No file has this name, so that `xargs rm` spares the archive."""
        return f"{self.archive}::{self.name}" + ("" if self.row is None else f"[{self.row}]")

    def __repr__(self) -> str:
        return f"<{self.public_label}>"

    @property
    def public_label(self) -> str:
        return self._replace(archive=without_secrets(self.archive)).label


def extension_of(name: str) -> str:
    name = (name.partition("?")[0] if is_web(name) else name).lower()
    return next((known for known in TARS if name.endswith(known)), os.path.splitext(name)[1])


def parse_label(label: str) -> Inside | None:
    """Undo `Inside.label`. A local file that really has this name wins."""
    if "::" not in label or (not is_url(label) and os.path.lexists(label)):
        return None
    for separator in re.finditer("::", label):
        archive, name = label[: separator.start()], label[separator.end() :]
        if (extension := extension_of(archive)) in ARCHIVES:
            return Inside(archive, name)
        if extension == PARQUET and (cell := _ROW.fullmatch(name)):
            return Inside(archive, cell[1], int(cell[2]))
    return None


def plain(source: Any) -> Any:
    """Return the source that a scan's record or one of Hugging Face's dicts stands for."""
    if isinstance(source, dict):
        if (held := source.get("bytes")) is None and (held := source.get("path")) is None:
            raise TypeError('a dict is a source only if it has "bytes" or a "path"')
        return held
    if hasattr(source, "_as_source"):
        source = source._as_source()
    if isinstance(source, Inside) and source.offset is not None and not is_url(source.archive):
        with suppress(OSError, ValueError):
            status = os.stat(source.archive)
            if Stamp(status.st_size, status.st_mtime_ns) == source.stamp:
                return ByteRange(source.archive, source.offset, source.size)
    return source
