"""The least that a read could cost."""

import statistics
import time
from unittest import mock

import av
import numpy as np

from isolated_decode_worker.ffmpeg.decoder import Decoder

from ..in_process import InProcess
from .rows import RESIZED


def seconds_in_decoder(work):
    """Time FFmpeg alone on just the packets that our reads feed it."""
    return statistics.mean(_seconds(work.path, _packets_fed(work.path, frames)) for frames in work.selections)


def _packets_fed(path, frames):
    fed, decode = [], Decoder.decode_all

    def record(decoder, packets, numbers):
        if not decoder.is_draft:  # That reads the tags of the first frame, which is part of opening.
            fed.extend(packets)
        return decode(decoder, packets, numbers)

    with mock.patch.object(Decoder, "decode_all", record):
        InProcess().read(path, np.array(frames), RESIZED)
    return fed


def _seconds(path, packets):
    """Return the best of as many tries as fit in a fifth of a second."""
    times = []
    while sum(times) < 0.2:
        with av.open(path) as container:
            codec = container.streams.video[0].codec_context
            codec.thread_count = 1
            started = time.perf_counter()
            for packet in [*packets, None]:
                codec.decode(packet)
            times.append(time.perf_counter() - started)
    return min(times)
