"""Makes descriptors that Ctrl-C cannot leak.

A signal handler can raise between any two steps of Python code, and so lose the number that `os.open` has
just returned. Here the number passes to its owner inside `map`, where no Python code runs.
"""

import io
import itertools
import os

from isolated_decode_worker.wire import memory_file

from .interruptions import suppress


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
