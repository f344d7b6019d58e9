"""The file that remembers bad videos: JSON lines, only ever appended to, by any number of processes."""

import contextlib
import io
import json
import logging
import os
import re
from typing import NamedTuple

from .. import (
    InvalidVideoError,
    Segment,
    UnsupportedVideoError,
    VideoError,
    WorkerCrashedError,
    WorkerTimeoutError,
    internal,
)
from ..common import arguments
from ..common.blame import may_be_the_machine
from ..common.interruptions import raise_if_interruption, suppress
from ..common.text import printable
from ..errors import Blame, blame_of
from ..sources import SourceLike, local_file, unwrapped
from ..torch._sharing import appending, thread_lock

_log = logging.getLogger(__package__)
_FORMAT = 1
_LINE_START = b'{"format": '
_REASONS: dict[str, type[VideoError]] = {
    "invalid": InvalidVideoError,
    "unsupported": UnsupportedVideoError,
    "crashed": WorkerCrashedError,
    "timeout": WorkerTimeoutError,
}
# The main video may be fine after these. An entry keeps only the message, and the drop-ins have their own.
_ABOUT_ANOTHER_STREAM = re.compile(
    r"(no|its|best|an) audio|stream number|no stream '|not a valid stream|stream at index"
)
# Another crop, or a read without a correction, may be fine after these.
_ABOUT_THE_OPTIONS = re.compile(r"^FFmpeg cannot (?!convert its frames)")


class Identity(NamedTuple):
    """A file as it was at one time, so that one that is repaired or fetched again gets a new chance."""

    source: str
    byte_range: tuple[int, ...] | None
    size: int
    mtime_ns: int


class Sighting(NamedTuple):
    """Taken before the read, so that a download that ends just after it is not blamed."""

    identity: Identity | None
    is_for_main_video: bool = True
    is_for_a_segment: bool = False


Sightings = dict[str, Sighting]  # By label.


class Quarantine:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = os.path.join(os.getcwd(), arguments.local_path("the quarantine", path))
        self._entries: dict[Identity, tuple[str, str]] = {}
        self._inode = self._bytes_read = 0
        if not os.path.exists(self._path):  # So that a path that cannot be written fails now.
            os.makedirs(os.path.dirname(self._path), exist_ok=True)
            open(self._path, "ab").close()
        self._catch_up()

    def screening(self, sightings: Sightings) -> contextlib.AbstractContextManager[None]:
        """Inside this, a read of a quarantined file fails at once, and other files' identities are noted."""

        def screen(source: SourceLike, label: str, is_for_main_video: bool) -> None:
            identity = _identity(source)
            sightings[label] = Sighting(identity, is_for_main_video, isinstance(source, Segment))
            if identity and (entry := self._entry(identity)):
                reason, message = entry
                message = printable(f"{label}: {message} (quarantined in {self._path})")
                raise _REASONS[reason](message, source=label)

        return internal.screening(screen)

    def consider(self, errors: list[VideoError], sightings: Sightings) -> None:
        """Take the file if these errors, from the tries of one sample, prove it bad."""
        label, reason = errors[-1].source, _lasting_reason(errors)
        if label is None or reason is None:
            return
        identity, is_for_main_video, is_for_a_segment = sightings.get(label) or Sighting(_identity(label))
        if is_for_a_segment and any(map(_concerns_some_frames, errors)):
            return
        message = _message(errors[-1])
        is_about_container = reason == "invalid" and not re.search("stream|frame|decode", message)
        if identity is None or not (is_for_main_video or is_about_container) or self._entry(identity):
            return
        try:
            self._append(identity, reason, message)
        except OSError as error:  # A full disk is no reason to stop the run.
            raise_if_interruption(error)
            _log.warning("%s could not be quarantined in %r: %s", printable(label), self._path, error)
        self._entries[identity] = reason, message

    def _entry(self, identity: Identity) -> tuple[str, str] | None:
        with suppress(OSError):
            self._catch_up()
        return self._entries.get(identity)

    def _append(self, identity: Identity, reason: str, message: str) -> None:
        line = json.dumps({"format": _FORMAT, **identity._asdict(), "reason": reason, "message": message})
        with appending(self._path) as file:
            self._read_new_lines(file)
            if identity not in self._entries:
                is_torn = file.tell() > self._bytes_read
                file.write(b"\n" * is_torn + line.encode() + b"\n")

    def _catch_up(self) -> None:
        status = os.stat(self._path)
        if (status.st_ino, status.st_size) != (self._inode, self._bytes_read):
            with thread_lock(), open(self._path, "rb") as file:
                self._read_new_lines(file)

    def _read_new_lines(self, file: io.BufferedReader | io.BufferedRandom) -> None:
        status = os.fstat(file.fileno())
        file.seek(max(self._bytes_read - 1, 0))
        if status.st_ino != self._inode or (self._bytes_read and file.read(1) != b"\n"):  # It was edited.
            self._entries, self._inode, self._bytes_read = {}, status.st_ino, file.seek(0)
        for line in file:
            self._take(line.removeprefix(b"\xef\xbb\xbf").strip(b"\0 \r\n"))
            if not line.endswith(b"\n"):  # Someone may still be writing it.
                break
            self._bytes_read += len(line)

    def _take(self, line: bytes) -> None:
        try:
            record = json.loads(line)
            if (version := record["format"]) <= _FORMAT:
                span = record["byte_range"] and tuple(record["byte_range"])
                identity = Identity(record["source"], span, record["size"], record["mtime_ns"])
                if record["reason"] in _REASONS and _can_stand(record["reason"], str(record["message"])):
                    self._entries[identity] = record["reason"], record["message"]
                return
        except (KeyError, TypeError, ValueError, RecursionError) as error:
            raise_if_interruption(error)
            is_torn = isinstance(error, ValueError) and _LINE_START.startswith(line[: len(_LINE_START)])
            if is_torn:  # Or blank.
                return
            raise ValueError(
                f"{self._path!r} is not a quarantine file: it has the line {line[:60]!r}"
            ) from None
        raise ValueError(f"{self._path!r} has format {version}, which needs a newer isolated_decode")


def _lasting_reason(errors: list[VideoError]) -> str | None:
    reason = _reason(errors[-1])
    if reason in ("crashed", "timeout"):  # An earlier file may have corrupted the first worker.
        is_repeated = len(errors) > 1 and errors[0].source == errors[-1].source and _reason(errors[0])
        return reason if is_repeated else None
    return reason


def _reason(error: VideoError) -> str | None:
    if blame_of(error) is not Blame.FILE:
        return None
    return next((reason for reason, kind in _REASONS.items() if isinstance(error, kind)), None)


def _concerns_some_frames(error: VideoError) -> bool:
    """Say whether it came after the file was opened. A file's other segments may then be fine."""
    return bool(getattr(error, "indices", None)) or _message(error).startswith("FFmpeg cannot convert")


def _can_stand(reason: str, message: str) -> bool:
    """Version 0.1 took more than we do. Its timeouts stay: each would cost two more stalls to confirm."""
    return reason == "timeout" or _blames_the_file(message)


def _blames_the_file(message: str) -> bool:
    is_about_the_request = _ABOUT_ANOTHER_STREAM.search(message) or _ABOUT_THE_OPTIONS.search(message)
    return not (may_be_the_machine(message) or is_about_the_request)


def _message(error: VideoError) -> str:
    return str(error).removeprefix(f"{printable(error.source or '')}: ")


def _identity(source: SourceLike) -> Identity | None:
    """Only a local file has one, which all its segments share."""
    source, _ = unwrapped(source)
    if isinstance(raw := getattr(source, "raw", source), io.FileIO):
        source = raw.name
    if (file := local_file(source)) is None:
        return None
    path, span = file
    with suppress(OSError, ValueError):
        status = os.stat(path)
        return Identity(os.path.abspath(path), span, status.st_size, status.st_mtime_ns)
    return None
