"""The steps of a read, for tools that take them apart."""

import contextlib
from collections.abc import Iterator

import numpy as np

from ..client import Client, Screen, source_screen
from ..errors import VideoError, naming
from ..options import OptionKeywords, Options
from ..reader import VideoReader
from ..reading import frames as frames_argument
from ..reading.destination import Allocate
from ..reading.frames import Frames
from ..results import Clip
from ..scheduling import prefetch
from ..scheduling.prefetch import Job
from ..selections import Indices
from ..sources import SourceLike


def indices_of(reader: VideoReader, frames: Frames) -> Indices:
    """Return the frames that `reader.read(frames)` would, without decoding them."""
    with naming(reader._label):
        plain = frames_argument.made_plain(frames_argument.checked(frames), reader, reader._label)
        return np.array(frames_argument.resolve(plain, reader), np.int64)


def check_request(frames: Frames, options: OptionKeywords) -> Frames:
    """Raise now for what a read would refuse, and return a copy of `frames` that can be used many times."""
    Options.checked(options)
    return frames_argument.checked(frames)


def prepare_read(
    client: Client, source: SourceLike, frames: Frames, options: OptionKeywords, allocate: Allocate
) -> Job:
    """Return a read for `read_ahead`, whose frames are drawn straight into the array from `allocate`."""
    return client._job(source, frames, Options.checked(options), allocate)


def read_ahead(client: Client, jobs: Iterator[Job], ahead: int) -> Iterator[Clip | VideoError]:
    """Like `Client.map`, with up to `ahead` reads under way or done."""
    runtime = client._service.runtime
    return prefetch.in_order(jobs, runtime.background, runtime.prefetch_budget, ahead)


@contextlib.contextmanager
def screening(screen: Screen) -> Iterator[None]:
    """Show `screen` each source that this thread gives any client, before it is read. It refuses by raising.

    It also gets the source's label, and whether the request is for the main video stream.
    """
    token = source_screen.set(screen)
    try:
        yield
    finally:
        source_screen.reset(token)


def check_whole(reader: VideoReader) -> None:
    """Raise as a read of every frame does if the file is cut off or has lost frames."""
    reader._check_whole()
