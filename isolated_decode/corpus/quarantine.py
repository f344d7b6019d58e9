"""The file in which the processes of a training run, and later runs, share the videos that are bad."""

import contextlib
import json
import logging
import math
import os
from typing import IO, Any, NamedTuple

from .. import (
    InvalidVideoError,
    UnsupportedVideoError,
    VideoError,
    WorkerCrashedError,
    WorkerTimeoutError,
    internal,
)
from ..common import arguments
from ..common.interruptions import raise_if_interruption, suppress
from ..common.text import printable
from ..errors import Blame, blame_of, blamed, cause_of, name_source, sighting_of
from ..sources import Location, SourceLike, placed
from . import format1
from .jsonl import FORMAT, Fields, JsonLines, thread_lock
from .known_bad import Finding, KnownBad, Snapshot

_log = logging.getLogger(__package__)
_KIND = "quarantine file"
_REASONS: dict[str, type[VideoError]] = {
    "invalid": InvalidVideoError,
    "unsupported": UnsupportedVideoError,
    "crashed": WorkerCrashedError,
    "timeout": WorkerTimeoutError,
}
_REQUIRED = {"source": str, "size": int, "mtime_ns": int, "reason": str, "message": str}
_PART = {"member": str, "position": int, "column": str, "row": int}
_OPTIONAL = {**_PART, "byte_range": list, "blame": str, "ctime_ns": int, "checksum": int}


class _Sighting(NamedTuple):
    """It is taken before the read, so that a download that ends just after it is not blamed."""

    location: Location | None
    snapshot: Snapshot | None  # Only a local file has one.
    stall: float  # The reading client's limit, or 0 if that is not known.


class Quarantine:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._file = JsonLines(os.path.join(os.getcwd(), arguments.local_path("the quarantine", path)))
        self._bad = KnownBad([Blame.FILE])
        self._catch_up()

    def screening(self) -> contextlib.AbstractContextManager[None]:
        """Inside this, a read of a quarantined video fails at once, and any other's error has a sighting."""
        return internal.screening(self._screen)

    def consider(self, errors: list[VideoError]) -> None:
        """Take the video if these errors, from the tries of one sample, prove it bad."""
        error, reason = errors[-1], _lasting_reason(errors)
        if reason is None or error.source is None:
            return
        # A reader that was opened earlier, or the user's own code, may have raised it.
        location, snapshot, stall = sighting_of(error) or _sighted(error.source)
        if not (location and snapshot) or self._find(location, stall):
            return
        snapshot = snapshot.sealed(location := placed(location))
        if Snapshot.of(location) != snapshot._replace(checksum=None):  # It has changed since.
            return
        finding = Finding(location, snapshot, reason, Blame.FILE, cause_of(error))
        if reason == "timeout" and stall:
            finding = finding._replace(stall=stall)
        try:
            with self._file.locked() as file:
                self._read_on(file)
                if not self._bad.find(location.resolved(), stall):
                    self._file.write(file, _line_of(finding))
        except OSError as failure:  # A full disk is no reason to stop the run.
            raise_if_interruption(failure)
            name, path = printable(error.source), self._file.path
            _log.warning("%s could not be quarantined in %r: %s", name, path, failure)
            self._bad.add(finding)

    def _screen(self, source: SourceLike, label: str, is_for_main_video: bool, stall: float) -> _Sighting:
        sighting = _sighted(source, stall)
        # The sound of a file without a readable picture may be fine.
        if is_for_main_video and sighting.location and (found := self._find(sighting.location, stall)):
            error = _REASONS[found.status](printable(f"{found.message} (quarantined in {self._file.path})"))
            name_source(error, label, sighting)
            raise blamed(error, Blame.FILE)
        return sighting

    def _find(self, location: Location, stall: float) -> Finding | None:
        with suppress(OSError):
            self._catch_up()
        return self._bad.find(location.resolved(), stall) if self._bad else None

    def _catch_up(self) -> None:
        if self._file.has_news():
            with thread_lock(), open(self._file.path, "rb") as file:
                self._read_on(file)

    def _read_on(self, file: IO[bytes]) -> None:
        was_edited, entries = self._file.read_on(file, _KIND, _check)
        bad = KnownBad([Blame.FILE]) if was_edited else self._bad
        for fields in entries:
            if fields["reason"] in _REASONS:  # A later release may have more.
                bad.add(_finding_in(fields))
        self._bad = bad


def _sighted(source: SourceLike, stall: float = 0) -> _Sighting:
    location = Location.of(source)
    return _Sighting(location, location and Snapshot.of(location), stall)


def _lasting_reason(errors: list[VideoError]) -> str | None:
    reason = _reason(errors[-1])
    if reason in ("crashed", "timeout"):  # An earlier file may have corrupted the first worker.
        is_repeated = len(errors) > 1 and errors[0].source == errors[-1].source and _reason(errors[0])
        return reason if is_repeated else None
    return reason


def _reason(error: VideoError) -> str | None:
    kinds = _REASONS.items() if blame_of(error) is Blame.FILE else ()
    return next((reason for reason, kind in kinds if isinstance(error, kind)), None)


def _line_of(finding: Finding) -> bytes:
    location, (stamp, ctime_ns, checksum) = finding.location, finding.snapshot
    fields = {
        "format": FORMAT,
        "source": location.file,
        **{name: value for name in _PART if (value := getattr(location, name)) is not None},
        "byte_range": None if location.offset is None else [location.offset, location.size],
        "size": stamp.size,
        "mtime_ns": stamp.mtime_ns,
        "ctime_ns": ctime_ns,
        "checksum": checksum,
        "reason": finding.status,
        "blame": finding.blame,
        "message": finding.message,
        **({"limits": {"stall": finding.stall}} if finding.stall < math.inf else {}),
    }
    return json.dumps(fields).encode()


def _check(fields: Fields) -> None:
    for name, kind in (_REQUIRED | _OPTIONAL).items():
        if not isinstance(value := fields.get(name), kind) and (value is not None or name in _REQUIRED):
            raise ValueError(f'its "{name}" is {value!r}')
    if (span := fields.get("byte_range")) and list(map(type, span)) != [int, int]:
        raise ValueError(f'its "byte_range" is {span!r}')
    format1.upgrade_entry(fields)


def _finding_in(fields: Fields) -> Finding:
    offset, size = fields.get("byte_range") or (None, None)
    part: dict[str, Any] = {name: fields.get(name) for name in _PART}
    location = Location(fields["source"], offset=offset, size=size, **part)
    snapshot = Snapshot.stored_in(fields, fields["size"])
    stall = fields["limits"].get("stall", math.inf)
    return Finding(location, snapshot, fields["reason"], fields["blame"], fields["message"], stall)
