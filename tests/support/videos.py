"""Making test videos, and the start-to-end decode that defines the right answer."""

import contextlib
import os

import av
import numpy as np

from ..corpus import barcode


def numbers(frames):
    """Return the number that each frame shows."""
    return [barcode.read(np.asarray(frame)) for frame in frames]


def full_decode(path, stream=None, pixel_format="rgb24"):
    """Return every frame as plain PyAV gives it, at the first frame's size and not turned."""
    with av.open(str(path), metadata_errors="replace") as container:
        video = container.streams.video[0] if stream is None else container.streams[stream]
        video.thread_count = 1
        frames = list(container.decode(video))
        size = {"width": frames[0].width, "height": frames[0].height}
        return np.stack([frame.to_ndarray(format=pixel_format, threads=1, **size) for frame in frames])


@contextlib.contextmanager
def keeping_priority():
    """Run as root, SVT-AV1 gives its caller real-time priority, which would starve other processes."""
    scheduling = os.sched_getscheduler(0), os.sched_getparam(0)
    try:
        yield
    finally:
        os.sched_setscheduler(0, *scheduling)


def encode(
    path, pictures=range(48), *, codec="libx264", options=None, rate=25, pix_fmt="yuv420p", matrix=None
):
    """Write RGB pictures, or barcodes of the given numbers."""
    pictures = [barcode.draw(picture) if isinstance(picture, int) else picture for picture in pictures]
    height, width, _ = pictures[0].shape
    with keeping_priority(), av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, options or {}, width=width, height=height, pix_fmt=pix_fmt)
        stream.thread_count = 1
        if matrix:
            stream.set_display_matrix(matrix)
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(picture))))
        container.mux(stream.encode())
    return path
