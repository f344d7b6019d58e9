"""A video stream and an audio stream, on the container's own clock as the peers have them."""

import contextlib
import functools
import urllib.request
import weakref
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import Client, FreshClients, InvalidVideoError, NoAudioError, VideoInfo, VideoReader
from ..default_client import default_client
from ..internal import MediaFile, StreamHeader
from ..sources import SourceLike

_is_serving = False


def container_of(source: SourceLike) -> MediaFile:
    if isinstance(source, str) and source.startswith("data:"):  # FFmpeg reads these, and so do the peers.
        with contextlib.suppress(ValueError), urllib.request.urlopen(source) as inline:
            source = inline.read()
    if not _is_serving:
        return MediaFile(default_client(), source)
    client = clients_like(default_client()).take()
    try:
        container = MediaFile(client, source)
    except BaseException:
        client.close()
        raise
    weakref.finalize(container, client.close)
    return container


def give_each_source_a_worker() -> None:
    """A server has many tenants, and a file that takes a worker over must not see another's."""
    global _is_serving
    _is_serving = True


@functools.lru_cache(maxsize=1)
def clients_like(template: Client) -> FreshClients:
    return FreshClients(template)


def streams_of(container: MediaFile, kind: str) -> list[StreamHeader]:
    return [
        stream for stream in container.list_streams().streams if stream.kind == kind and not stream.is_cover
    ]


def missing_stream_error(container: MediaFile, kind: str) -> type[InvalidVideoError]:
    return NoAudioError if kind == "audio" and not streams_of(container, kind) else InvalidVideoError


def time_base(stream: StreamHeader) -> Fraction:
    return Fraction(stream.time_base_numerator, stream.time_base_denominator)


def as_stored(frames: NDArray[Any], info: VideoInfo) -> NDArray[Any]:
    """Undo the turn and flip of (..., height, width, channels). torchvision and PyAV apply neither."""
    if not (info.rotation or info.mirrored):
        return frames
    frames = np.rot90(frames, info.rotation // 90, axes=(-3, -2))
    return (frames[..., ::-1, :] if info.mirrored else frames).copy()


class FrameTimes:
    """Times are rebuilt from whole ticks, so that they equal a peer's to the last bit."""

    def __init__(self, reader: VideoReader, stream: StreamHeader, start: float | None = None) -> None:
        """`start` replaces the first frame's time."""
        numerator, denominator = stream.time_base_numerator, stream.time_base_denominator
        start = (reader.info.start_time or 0) if start is None else start
        seconds = np.append(reader.timestamps, reader.info.duration or 0) + start
        bounds = np.rint(seconds * denominator / numerator)
        self.ticks: NDArray[np.int64] = bounds[:-1].astype(np.int64)
        self.starts: NDArray[np.float64] = bounds[:-1] * numerator / denominator
        self.ends: NDArray[np.float64] = bounds[1:] * numerator / denominator
        self.durations: NDArray[np.float64] = np.diff(bounds) * numerator / denominator


class Sound:
    """An audio stream whose samples are asked for by number."""

    def __init__(
        self, container: MediaFile, stream: StreamHeader, rate: int | None = None, channels: int | None = None
    ) -> None:
        self._container, self._stream = container, stream
        self._format = rate, channels
        # No samples, only their format and the time of the first.
        opening = container.read_audio(stream.index, None, -np.inf, rate, channels)
        self.rate = opening.sample_rate
        self.start_after_video = opening.start

    @functools.cached_property
    def start(self) -> float:
        """The container's time for the first sample."""
        header = self._container.list_streams()
        if header.best_video is None or header.streams[header.best_video].codec is None:
            return self._stream.start_time or 0.0
        if self._stream.codec == "opus" and self._stream.start_time == self.start_after_video == 0:
            return 0.0  # The core may have moved it, to meet a video that starts late by Opus's lead-in.
        with self._container.open() as video:
            seconds = self.start_after_video + (video.info.start_time or 0)
        return float(round(seconds / time_base(self._stream)) * time_base(self._stream))

    def number_at(self, seconds: float) -> float:
        """Return the number of the nearest sample, which is infinite for an infinite time."""
        return max(float(np.floor((seconds - self.start) * self.rate + 0.5)), 0)

    def samples(self, first: float = 0, stop: float = np.inf) -> NDArray[np.float32]:
        """Return [first, stop) as (channels, samples)."""
        # Between two samples, where no rounding can move the cut.
        start, end = (self.start_after_video + (number - 0.5) / self.rate for number in (first, stop))
        audio = self._container.read_audio(self._stream.index, start, end, *self._format)
        samples: NDArray[np.float32] = audio.data
        return samples
