"""Every error can be built from one message, because that is how a DataLoader raises it again."""

import contextlib
from collections.abc import Iterator
from typing import Any, TypeVar

from .common.text import printable

_E = TypeVar("_E", bound="VideoError")


class DecodeError(Exception):
    """The root of this library's errors. A bad argument is a plain ValueError or TypeError instead."""


class VideoError(DecodeError):
    """This input is at fault: skip it. `source` is its label, never its bytes."""

    _cause: str | None = None  # Where the message ends in advice, the part before it, without the label.
    _concerns_audio = False

    def __init__(self, message: str, *, source: str | None = None) -> None:
        super().__init__(message)
        self.source = source


class SourceError(VideoError, OSError):
    """The bytes could not be read (permissions, I/O, network), or the file changed while it was open."""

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


class NoAudioError(InvalidVideoError):
    """Audio was asked for, and it has none. Its frames may be fine, so it is never quarantined."""


class UnsupportedVideoError(VideoError):
    """It needs a codec or a feature that this build lacks."""


class DamagedVideoError(VideoError):
    """Data is corrupt or missing. `indices` lists the requested frames that it reaches."""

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
    """`sandbox="required"`, and this system lacks seccomp, the memory limit or, for a GPU, Landlock."""


class DeviceUnavailableError(SetupError):
    """The device asked for cannot decode here."""


def too_slow(timeout: float) -> str:
    return f"its bytes did not come soon enough to finish within {timeout:g} s (the limit `timeout`)"


def advising(error: _E, advice: str) -> _E:
    """Add advice that names this library's arguments. A tool with other arguments uses `cause_of`."""
    error._cause, error.args = str(error), (f"{error}; {advice}",)
    return error


def cause_of(error: VideoError) -> str:
    """Return the message without the source's label and without advice."""
    return error._cause or str(error).removeprefix(f"{printable(error.source or '')}: ")


def without_advice(error: VideoError) -> str:
    return f"{printable(error.source)}: {cause_of(error)}" if error._cause and error.source else str(error)


def concerns_audio(error: VideoError) -> bool:
    """Say whether a read with `audio=` failed in the audio. That says nothing about the frames."""
    return error._concerns_audio


def name_source(error: VideoError, source: str) -> None:
    """Put the source's label on an error, so that the code that raised it need not know the label."""
    if error.source is None:
        error.source, error.args = source, (f"{printable(source)}: {error}",)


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
