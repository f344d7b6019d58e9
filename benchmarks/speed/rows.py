"""The work that is timed, what its right answer is, and the least that it could cost."""

import functools
import time
from dataclasses import dataclass
from unittest import mock

import av
import numpy as np

from isolated_decode_worker.ffmpeg.decoder import Decoder

from .. import footage
from ..in_process import InProcess
from .readers import fingerprint

RESIZED = (224, 224)


@dataclass(frozen=True)
class Row:
    work: str
    resolution: tuple
    seconds: int = 10
    codec: str = "h264"

    @property
    def name(self):
        file = "720p" if self.resolution == footage.HD else "340x256"
        return (
            f"{self.work}, {file}"
            + ", 2 min" * (self.seconds > 10)
            + f", {self.codec.upper()}" * (self.codec != "h264")
        )

    @property
    def path(self):
        return footage.video(self.resolution, self.seconds, self.codec)

    @property
    def size(self):
        return RESIZED if "224" in self.work else None

    def selections(self):
        """Return the lists of frames that the rounds take in turn."""
        count = self.seconds * footage.RATE
        if "stride" in self.work:  # Evenly over where a random clip may start.
            return [list(range(start, start + 64, 4)) for start in (39, 118, 197)]
        if "uniform" in self.work:
            return [np.linspace(0, count - 1, int(self.work.split()[0])).round().astype(int).tolist()]
        return [[0] if self.work == "first frame" else list(range(count))]


_SHORT_WORK = ("16 at stride 4", "16 at stride 4 to 224", "8 uniform", "first frame", "every frame")
ROWS = [
    *(Row(work, resolution) for work in _SHORT_WORK for resolution in (footage.SMALL, footage.HD)),
    Row("16 uniform to 224", footage.HD, 120),
    *(
        Row(work, footage.HD, codec=codec)
        for codec in ("hevc", "vp9", "av1")
        for work in ("16 at stride 4", "8 uniform")
    ),
]


@functools.cache
def _truth(resolution, codec):
    with av.open(footage.video(resolution, 10, codec)) as container:
        return [
            fingerprint(frame.to_ndarray(format="rgb24", threads=1)) for frame in container.decode(video=0)
        ]


def is_right(row, frames, fingerprints, *, exactly):
    """A frame is right if no neighbour in a start-to-end decode is clearly more like it."""
    truth = _truth(row.resolution, row.codec)
    thumbnails = np.array([thumbnail for _, thumbnail in truth])
    for frame, (checksum, thumbnail) in zip(frames, fingerprints, strict=True):
        distances = (thumbnails - thumbnail).std(axis=1)
        if distances[frame % len(truth)] > 1.5 * distances.min() + 0.1:
            return False
        if exactly and not row.size and checksum != truth[frame % len(truth)][0]:
            return False
    return True


def seconds_in_decoder(row, frames):
    """Time FFmpeg alone on just the packets that our read feeds it."""
    fed, decode = [], Decoder.decode_all

    def record(decoder, packets, numbers):
        fed.extend(packets)
        return decode(decoder, packets, numbers)

    with mock.patch.object(Decoder, "decode_all", record):
        InProcess().read(row.path, np.array(frames), RESIZED)
    with av.open(row.path) as container:
        codec = container.streams.video[0].codec_context
        codec.thread_count = 1
        started = time.perf_counter()
        for packet in [*fed, None]:
            codec.decode(packet)
        return time.perf_counter() - started
