import math
from typing import Any

import torch

from .... import FrameOutOfRangeError, InvalidVideoError
from ..._errors import also_raising, bad_argument, failure
from ..._streams import Sound
from .._frames import AudioSamples
from . import _arguments
from ._metadata import audio_metadata


class AudioDecoder:
    """torchcodec's AudioDecoder: (channels, samples) of float32. Times are the container's own."""

    def __init__(
        self,
        source: Any,
        *,
        stream_index: int | None = None,
        sample_rate: int | None = None,
        num_channels: int | None = None,
    ) -> None:
        for name, value in (("sample_rate", sample_rate), ("num_channels", num_channels)):
            if value is not None and value <= 0:
                raise bad_argument(f"{name} must be > 0, not {value}", "RuntimeError")
        with also_raising("RuntimeError"):
            container = _arguments.checked_container(source)
            stream = _arguments.chosen_stream(container, "audio", stream_index)
            try:
                self._sound = Sound(container, stream, sample_rate, num_channels)
            except ValueError as error:
                raise bad_argument(f"Couldn't initialize SwrContext: {error}", "RuntimeError") from error
        self._label = container.label
        self.stream_index = stream.index
        self.metadata = audio_metadata(stream, container.list_streams().duration)

    def get_all_samples(self) -> AudioSamples:
        return self.get_samples_played_in_range()

    def get_samples_played_in_range(
        self, start_seconds: float = 0.0, stop_seconds: float | None = None
    ) -> AudioSamples:
        """Return the samples of [start, stop), each end rounded to the nearest sample."""
        start, stop = float(start_seconds), math.inf if stop_seconds is None else float(stop_seconds)
        _arguments.check_order(start, stop)
        sound = self._sound
        with also_raising("RuntimeError"):
            first, after = sound.number_at(start), sound.number_at(stop)
            data = sound.samples(first, after)
        if start < stop and (stop <= sound.start or (first < after and not data.size)):
            message = f"No audio frames were decoded: the stream has none from {start} to {stop} seconds"
            raise failure(FrameOutOfRangeError, self._label, message, "RuntimeError")
        duration = data.shape[1] / sound.rate
        return AudioSamples(torch.from_numpy(data), max(start, sound.start), duration, sound.rate)


class WavDecoder(AudioDecoder):
    """torchcodec's WavDecoder, which takes only uncompressed audio."""

    def __init__(self, source: Any) -> None:
        super().__init__(source)
        if not (self.metadata.codec or "").startswith("pcm_"):
            raise failure(
                InvalidVideoError, self._label, "it is not an uncompressed WAV file", "RuntimeError"
            )

    def get_samples_played_in_range(
        self, start_seconds: float = 0.0, stop_seconds: float | None = None
    ) -> AudioSamples:
        """`pts_seconds` is the first sample's own time, not the one asked for."""
        samples = super().get_samples_played_in_range(start_seconds, stop_seconds)
        samples.pts_seconds = self._sound.number_at(samples.pts_seconds) / samples.sample_rate
        return samples
