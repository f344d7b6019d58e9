import math
from typing import Any

import numpy as np

from ... import NoAudioError
from .._errors import also_raising, failure
from .._streams import Sound, streams_of
from . import _arguments
from .bridge import bridge_out
from .ndarray import DECORDContext, array, cpu

__all__ = ["AudioReader"]


class AudioReader:
    """decord's AudioReader: the first audio stream, decoded whole, as (channels, samples) float32."""

    def __init__(
        self,
        uri: Any,
        ctx: DECORDContext = cpu(0),  # noqa: B008  It is immutable.
        sample_rate: int = -1,
        mono: bool = True,
    ) -> None:
        with _arguments.opening():
            self._container = container = _arguments.checked_container(uri, ctx)
            self._label = container.label
            if not (streams := streams_of(container, "audio")):
                raise failure(
                    NoAudioError, self._label, "it has no audio stream", "RuntimeError", "DECORDError"
                )
            self._stream = streams[0]
            sound = Sound(
                container, self._stream, sample_rate if sample_rate > 0 else None, 1 if mono else None
            )
            self._array = sound.samples()  # Programs read it by this name.
        self.sample_rate = sound.rate
        self._start_after_video = sound.start_after_video

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._array.shape)

    @property
    def _num_samples_per_channel(self) -> int:
        """Private in decord too, but programs read it."""
        return self.shape[1]

    def __len__(self) -> int:
        """The number of channels, as in decord."""
        return self.shape[0]

    def __getitem__(self, idx: Any) -> Any:
        """Return one sample of each channel, or a batch for a slice."""
        if not isinstance(idx, slice):
            idx = _arguments.checked_index(idx, self.shape[1], self._label)
        return bridge_out(array(self._array[:, idx]))

    def get_batch(self, indices: Any) -> Any:
        chosen = _arguments.checked_indices(indices, self.shape[1], self._label)
        return bridge_out(array(self._array[:, chosen]))

    def duration(self) -> float:
        return self.shape[1] / self.sample_rate

    def add_padding(self) -> int:
        """Put silence in front, back to the container's time 0, and return the number of samples added."""
        count = max(self._time_to_sample(self._stream.start_time or 0), 0)
        self._delay(count)
        return count

    def get_info(self) -> None:
        stream = self._stream
        print(
            f"audio stream [{stream.index}]: {stream.codec}, from {stream.start_time or 0} s for "
            f"{self.duration()} s, {stream.sample_rate} Hz read at {self.sample_rate} Hz, shape {self.shape}"
        )

    def _time_to_sample(self, timestamp: float) -> int:
        return math.ceil(timestamp * self.sample_rate)

    def _start_with_video(self) -> None:
        self._delay(round(self._start_after_video * self.sample_rate))

    def _delay(self, count: int) -> None:
        if count <= 0:
            self._array = self._array[:, -count:]
            return
        # A file can claim to start years late.
        with also_raising("DECORDError"):
            size = self._array.nbytes + count * len(self) * self._array.itemsize
            self._container.check_output("the audio with the silence before it", size)
        self._array = np.pad(self._array, [(0, 0), (count, 0)])
