"""What tells one state of a file from another, on this machine or on a server."""

import datetime
import os
from collections.abc import Mapping
from time import time_ns
from typing import Any, NamedTuple, Self

from ..common.interruptions import suppress

# Each file system has its own words for these.
_ETAG_KEYS = ("ETag", "etag", "generation")
_MTIME_KEYS = ("mtime", "LastModified", "last_modified", "Last-Modified", "updated", "created")
_JUST_NOW_NS = 2_000_000_000


class Stamp(NamedTuple):
    """A server may leave out any field, so a file can be neither known to be the same nor known to differ."""

    size: int | None = None
    mtime_ns: int | None = None
    etag: str | None = None  # It is sure to change with the bytes.
    weak_etag: str | None = None  # It probably does. It is not stored.
    is_just_now: bool = False  # Its time is that of the answer. Some servers say that of every file.

    @classmethod
    def of_stat(cls, status: os.stat_result) -> Self:
        return cls(status.st_size, status.st_mtime_ns)

    @classmethod
    def of_path(cls, path: str) -> Self | None:
        """Return None if the file cannot be looked at."""
        with suppress(OSError, ValueError):  # The second: no file can have that name.
            return cls.of_stat(os.stat(path))
        return None

    @classmethod
    def of_remote(cls, details: Mapping[str, Any], size: int | None = None) -> Self:
        """`details` are what fsspec's `info` returns, or the headers of an answer."""
        size = details.get("size") if size is None else size
        time = _nanoseconds(next(filter(None, map(details.get, _MTIME_KEYS)), None))
        etag = str(next(filter(None, map(details.get, _ETAG_KEYS)), ""))
        strong, weak = (None, etag) if etag.startswith("W/") else (etag or None, None)
        if time is None or "Last-Modified" not in details:
            return cls(size, time, strong, weak)
        now = _nanoseconds(details.get("Date")) or time_ns()
        return cls(size, time, strong, weak, abs(now - time) <= _JUST_NOW_NS)

    def vouches_for(self, earlier: "Stamp") -> bool:
        """Say whether the file is known to be as it was. What is remembered of a file needs this."""
        if self.etag and earlier.etag:
            return (self.size, self.etag) == (earlier.size, earlier.etag)
        return None not in self[:2] and self[:2] == earlier[:2]

    def differs_from(self, earlier: "Stamp") -> bool:
        """Say whether two answers of one server are of different files. Mirrors may differ in the time."""
        times_tell = not (self.is_just_now and earlier.is_just_now)
        version, before = (
            stamp.etag or stamp.weak_etag or (stamp.mtime_ns if times_tell else None)
            for stamp in (self, earlier)
        )
        return (self.size, version) != (earlier.size, before)


def _nanoseconds(time: object) -> int | None:
    if isinstance(text := time, str):
        import email.utils  # Slow to import.

        for parse in (datetime.datetime.fromisoformat, email.utils.parsedate_to_datetime):
            with suppress(ValueError, OverflowError):
                time = parse(text)
    if isinstance(time, datetime.datetime):
        time = time.replace(tzinfo=time.tzinfo or datetime.UTC).timestamp()
    return round(time * 1e6) * 1000 if isinstance(time, int | float) else None
