"""Coping with the caller's signal handlers, which can raise between any two steps of Python code.

A handler's exception can be of any type: `TimeoutError` is even an `OSError`. Every place that translates or
ignores a built-in exception must first let such an interruption through.

It can also lose the number that `os.open` has just returned. So a descriptor passes to its owner inside
`map`, where no Python code runs.
"""

import inspect
import io
import itertools
import os
import signal
import traceback
from types import FrameType

from isolated_decode_worker.wire import memory_file


def raise_if_interruption(error: BaseException) -> None:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if any(itertools.starmap(_is_handler_call, itertools.pairwise(frames))):
        raise error


class suppress:
    """Like `contextlib.suppress`, but it lets an interruption through."""

    def __init__(self, *kinds: type[Exception]) -> None:
        self._kinds = kinds

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if not isinstance(error, self._kinds):
            return False
        raise_if_interruption(error)
        return True


def _is_handler_call(caller: FrameType, callee: FrameType) -> bool:
    """A handler gets the frame that it interrupts. One that deletes its arguments is known by its code."""
    names, rest, _, values = inspect.getargvalues(callee)
    if any(name not in values for name in (*names, rest) if name):
        handlers = map(signal.getsignal, signal.valid_signals())
        return any(getattr(handler, "__code__", None) is callee.f_code for handler in handlers)
    others = values[rest] if rest and isinstance(values[rest], tuple) else ()
    return any(argument is caller for argument in (*map(values.get, names), *others))


class Descriptor(io.FileIO):
    """Closes itself when it is dropped. A finaliser written in Python would swallow an interruption."""

    __del__ = io.FileIO.close


def open_file(path: str, flags: int) -> Descriptor:
    """The path must not be a folder's."""
    file = next(map(Descriptor, map(os.open, [path], [flags])))
    if file.fileno() > 2:
        return file
    file.close()
    plug_standard_streams()
    return next(map(Descriptor, map(os.open, [path], [flags])))


def open_pipe() -> list[Descriptor]:
    plug_standard_streams()
    return list(map(Descriptor, itertools.chain.from_iterable(itertools.starmap(os.pipe, [()]))))


def open_memory(name: str) -> Descriptor:
    plug_standard_streams()
    with suppress(AttributeError, OSError):  # This Python or this kernel has no memfd.
        return next(map(Descriptor, map(os.memfd_create, [name], [os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING])))
    return Descriptor(memory_file.create(name))


def plug_standard_streams() -> None:
    """Open /dev/null on each closed standard stream.

    Otherwise a new descriptor would take the stream's number, and get whatever any library prints.
    """
    for stream in range(3):
        with suppress(OSError):
            os.get_inheritable(stream)
            continue
        with suppress(OSError):  # What comes next fails too, and says why.
            if (null := os.open(os.devnull, os.O_RDWR)) > 2:  # Another thread was first.
                os.close(null)
