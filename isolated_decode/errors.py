"""The errors, and whose fault each is.

Every error can be built from one message, because that is how a DataLoader raises it again. The message of a
`VideoError` is composed from its fields, for people. Code reads the fields, and never the message.
"""

import contextlib
import enum
from collections.abc import Iterator
from typing import Any, TypeVar

from .common.text import printable

_E = TypeVar("_E", bound="VideoError")


class Blame(enum.StrEnum):
    """What a failure is evidence against, from the most lasting to the least."""

    FILE = "file"  # Any read of its frames would fail.
    PART = "part"  # One stream, or some frames. The rest may be fine.
    REQUEST = "request"  # A crop, a range, a correction or a limit that the caller chose.
    STORAGE = "storage"  # The disk, the network or the server.
    MACHINE = "machine"  # Memory, a signal from outside, a GPU, or a bug of this library.


class DecodeError(Exception):
    """The root of this library's errors. A bad argument is a plain ValueError or TypeError instead."""


class VideoError(DecodeError):
    """This source could not be read this time. That alone does not prove the video bad.

    `source` is its label, never its bytes.
    """

    _usual_blame = Blame.REQUEST
    _blame: Blame | None = None
    _cause: str | None = None  # Until the message is first composed, it is all cause.
    _advice: str | None = None
    _sighting: Any = None  # The video's location and its stamp from before the read, for a quarantine.

    def __init__(self, message: str, *, source: str | None = None) -> None:
        super().__init__(message)
        self.source = source

    @property
    def blame(self) -> Blame | None:
        """Whose fault it is: "file", "part", "request", "storage" or "machine". None if that is not known."""
        return blame_of(self)


class SourceError(VideoError, OSError):
    """The bytes could not be read (permissions, I/O, network), or the file changed while it was open."""

    _usual_blame = Blame.STORAGE

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args, {**vars(self), "errno": self.errno}


class SourceNotFoundError(SourceError, FileNotFoundError):
    """There is no such file or URL."""


class FrameOutOfRangeError(VideoError, IndexError):
    """The video has no frame at that index or time."""


class FrameTooSmallError(VideoError, ValueError):
    """The crop does not fit in this video's frames. Another crop may, so it is never quarantined."""


class InvalidVideoError(VideoError):
    """It is not a readable video. The message names the cause."""

    _usual_blame = Blame.FILE
    _is_archive = False


class NoAudioError(InvalidVideoError):
    """Audio was asked for, and it has none. Its frames may be fine, so it is never quarantined."""

    _usual_blame = Blame.PART


class UnsupportedVideoError(VideoError):
    """It needs a codec or a feature that this build lacks."""

    _usual_blame = Blame.FILE


class DamagedVideoError(VideoError):
    """Data is corrupt or missing. `indices` lists the requested frames that it reaches."""

    _usual_blame = Blame.PART

    def __init__(self, message: str, *, source: str | None = None, indices: list[int] | None = None) -> None:
        super().__init__(message, source=source)
        self.indices = indices


class LimitExceededError(VideoError):
    """The request is over a limit. `limit` is the name of that field of `Limits`."""

    def __init__(self, message: str, *, source: str | None = None, limit: str | None = None) -> None:
        super().__init__(message, source=source)
        self.limit = limit


class WorkerError(VideoError):
    """The worker was lost, and has been replaced. `stderr` is the last it wrote.

    If it was decoding frames, `indices` lists them, so that the read can be tried again.
    """

    _usual_blame = Blame.MACHINE
    indices: list[int] | None = None

    def __init__(self, message: str, *, source: str | None = None, stderr: str | None = None) -> None:
        super().__init__(message, source=source)
        self.stderr = stderr


class WorkerCrashedError(WorkerError):
    """The worker died of `signal` or left with `exit_code`. Both are None if it broke the protocol."""

    def __init__(
        self,
        message: str,
        *,
        source: str | None = None,
        stderr: str | None = None,
        signal: int | None = None,
        exit_code: int | None = None,
    ) -> None:
        super().__init__(message, source=source, stderr=stderr)
        self.signal = signal
        self.exit_code = exit_code


class WorkerTimeoutError(WorkerError):
    """The worker stalled, or ran past the request's time."""


class WorkerMemoryError(WorkerError):
    """The worker reached its memory limit."""


class TooManyFailuresError(DecodeError):
    """Too many inputs were skipped: stop the run."""


class OverloadedError(DecodeError):
    """Too many requests were waiting for a worker, or this one waited too long. Try it again later."""


class SetupError(DecodeError):
    """This machine is at fault. Skipping the input will not help."""


class WorkerStartError(SetupError):
    """No worker could be started."""


class SandboxUnavailableError(SetupError):
    """`sandbox="required"`, and this system lacks seccomp or the memory limit. Or a GPU lacks Landlock."""


class DeviceUnavailableError(SetupError):
    """The device asked for cannot decode here."""


def too_slow(timeout: float) -> str:
    return f"its bytes did not come soon enough to finish within {timeout:g} s (the limit `timeout`)"


def blamed(error: _E, blame: Blame) -> _E:
    """Give an error another blame than its class has."""
    error._blame = blame
    return error


def blame_of(error: VideoError) -> Blame | None:
    """An error that was rebuilt from its message names no source, has no blame, and proves nothing."""
    return error._blame or (None if error.source is None else error._usual_blame)


def narrow_blame(error: VideoError) -> None:
    """Note that the request was for a part of the file, so that its failure says nothing of the rest."""
    if (error._blame or error._usual_blame) is Blame.FILE:
        error._blame = Blame.PART


def an_archive(message: str) -> InvalidVideoError:
    """Return the error for an archive that was given as a video. It may still hold good ones."""
    error = InvalidVideoError(message)
    error._is_archive = True
    return error


def is_an_archive(error: VideoError) -> bool:
    return isinstance(error, InvalidVideoError) and error._is_archive


def explaining(error: _E, detail: str) -> _E:
    """Add to the cause."""
    error._cause = f"{cause_of(error)}; {detail}"
    return _composed(error)


def advising(error: _E, advice: str) -> _E:
    """Add advice that names this library's arguments. A tool with other arguments uses `cause_of`."""
    error._advice = advice
    return _composed(error)


def cause_of(error: VideoError) -> str:
    """Return the message without the source's label and without advice."""
    return str(error) if error._cause is None else error._cause


def without_advice(error: VideoError) -> str:
    return _labelled(error) if error._advice else str(error)


def sighting_of(error: VideoError) -> Any:
    return error._sighting


def name_source(error: VideoError, source: str, sighting: object = None) -> None:
    """Put the source's label on an error, so that the code that raised it need not know the label."""
    if error.source is None:
        error.source, error._sighting = source, sighting
        _composed(error)


def _labelled(error: VideoError) -> str:
    return cause_of(error) if error.source is None else f"{printable(error.source)}: {cause_of(error)}"


def _composed(error: _E) -> _E:
    error._cause = cause_of(error)
    error.args = (f"{_labelled(error)}; {error._advice}" if error._advice else _labelled(error),)
    return error


@contextlib.contextmanager
def naming(source: str) -> Iterator[None]:
    try:
        yield
    except VideoError as error:
        name_source(error, source)
        raise


def bare(error: VideoError) -> VideoError:
    """Cut an error loose from our frames. They would keep a descriptor and a half-filled array alive."""
    if error.__cause__ is None:
        error.__context__ = None
    return error.with_traceback(None)
