"""Errors that are caught both by our `except` clauses and by a peer's.

Each is a class made on demand, such as `DamagedVideoError_RuntimeError`. The name is enough to make it again,
so it pickles, as the error of a DataLoader worker must.
"""

import builtins
import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import Any

import isolated_decode

from .. import DamagedVideoError, DecodeError, FrameOutOfRangeError, VideoError
from ..errors import name_source, narrow_blame, without_advice


class DECORDError(Exception):
    """decord's error for a video that it cannot read."""


class DECORDLimitReachedError(Exception):
    """More frames were damaged than `fault_tol` allows. As in decord, it is not a `DECORDError`."""


# A program that has loaded one of these packages may be catching its class.
_PACKAGE_OF = {
    "DECORDError": "decord",
    "DECORDLimitReachedError": "decord",
    "FrameTimestampError": "lerobot.datasets.video_utils",
    "InvalidDataError": "av",
}


def failure(ours: type[VideoError], source: str, message: str, *theirs: str) -> VideoError:
    """Return an error about a source that is also an instance of the classes named."""
    error: VideoError = _joined(ours.__name__, *theirs)(message)
    name_source(error, source)
    narrow_blame(error)  # A drop-in's own complaints are about a stream or some frames.
    return error


def bad_argument(message: str, *theirs: str) -> ValueError:
    """Return a ValueError that is also an instance of the classes named."""
    error: ValueError = _joined("ValueError", *theirs)(message)
    return error


@contextlib.contextmanager
def unfit_is_skippable(source: str) -> Iterator[None]:
    """Libraries raise a ValueError for a video with too few frames. As a `VideoError`, it ends no epoch."""
    try:
        yield
    except VideoError:
        raise
    except ValueError as error:
        raise failure(FrameOutOfRangeError, source, str(error), "ValueError") from error


class also_raising:
    """Makes any of our errors from inside an instance of the classes named as well.

    It is entered for each frame of a loop, where a generator would cost several times as much.
    """

    def __init__(self, *theirs: str) -> None:
        self._theirs = theirs

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        # Any other DecodeError is joined already, or is an ImportError.
        if not isinstance(error, DecodeError) or type(error).__name__ not in isolated_decode.__all__:
            return
        message = str(error)
        if isinstance(error, DamagedVideoError):  # Its advice names an argument that the peers lack.
            message = without_advice(error)
        joined = _joined(type(error).__name__, *self._theirs)(message)
        vars(joined).update(vars(error))
        if isinstance(error, OSError):
            joined.errno = error.errno
        raise joined.with_traceback(error.__traceback__) from error.__cause__


def _joined(ours: str, *theirs: str) -> Any:
    bases: list[type] = []
    for name in (ours, *theirs):
        homes = (isolated_decode, builtins, sys.modules[__name__], sys.modules.get(_PACKAGE_OF.get(name, "")))
        bases += [vars(home)[name] for home in homes if home and name in vars(home)]
    return _subclass("_".join([ours, *theirs]), tuple(dict.fromkeys(bases))) if theirs else bases[0]


@functools.cache
def _subclass(name: str, bases: tuple[Any, ...]) -> type:
    # PyAV's errors are made from, and print, an FFmpeg error code.
    def initialize(self: Exception, message: str) -> None:
        vars(self).update(vars(bases[0](message)))
        self.args = (message,)

    return type(name, bases, {"__module__": __name__, "__init__": initialize, "__str__": Exception.__str__})


def __getattr__(name: str) -> Any:
    ours, *theirs = name.split("_")
    if not (theirs and ours.endswith("Error")):
        raise AttributeError(name)
    return _joined(ours, *theirs)
