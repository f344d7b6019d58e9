"""A video that is yet to be checked."""

from dataclasses import dataclass

from .. import VideoError
from ..sources import Location


@dataclass(frozen=True, slots=True)
class Entry:
    location: Location  # With the archive's stamp, as it was when it was listed.
    row_group: int | None = None
    content: bytes | None = None  # Of a video that cannot be read in place, once it is unpacked.
    failure: VideoError | None = None  # Then there is nothing to check.
