"""One read of audio."""

import errno
import math
import mmap
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from isolated_decode_worker.wire.messages import SAMPLE_BYTES, Rows

from ..common import arguments, times
from ..limits import check_size
from ..results import Audio
from .clips import as_output
from .video import Session

_HIGHEST_RATE, _MOST_CHANNELS = 1 << 20, 64
_BEYOND_ANY_STREAM_SECONDS = 1e9
_LESS_THAN_A_SAMPLE_SECONDS = 5e-6
_BLOCK_SAMPLES = 1 << 16


@dataclass(frozen=True)
class AudioRequest:
    start: float | None
    end: float | None
    sample_rate: int | None
    channels: int | None
    keep_level: bool = True

    @classmethod
    def checked(
        cls, start: float | None, end: float | None, sample_rate: int | None, channels: int | None
    ) -> "AudioRequest":
        return cls(
            None if start is None else _time("start", start),
            None if end is None else _time("end", end),
            None if sample_rate is None else arguments.count("sample_rate", sample_rate, most=_HIGHEST_RATE),
            None if channels is None else arguments.count("channels", channels, most=_MOST_CHANNELS),
        )

    def read(self, session: Session) -> Audio:
        blocks = _Blocks()

        def check(size: int) -> None:
            advice = "ask for a shorter range, a lower sample_rate or fewer channels"
            check_size(
                "the audio would take at least", size, "max_output", session.runtime.max_output, advice
            )

        def gather(rows: Rows, data: NDArray[np.uint8]) -> None:
            check((rows.first + rows.count) * rows.row_bytes)
            blocks.add(rows.first, data[0].view(np.float32))

        reply = session.read_audio(gather, **vars(self))
        check(reply.length * reply.channels * SAMPLE_BYTES)
        samples = blocks.joined(reply.channels, reply.length)
        return Audio(
            data=as_output(samples, session.options), sample_rate=reply.sample_rate, start=reply.start
        )


class _Blocks:
    """Holds interleaved samples until their number is known.

    Each block is a mapping of its own. Unlike memory from malloc, it goes back to the system as soon as it
    has been copied, so the blocks and the result together never take much more than the result.
    """

    def __init__(self) -> None:
        self._blocks: dict[int, NDArray[np.float32]] = {}

    def add(self, first: int, samples: NDArray[np.float32]) -> None:
        while len(samples):
            number, at = divmod(first, _BLOCK_SAMPLES)
            if number not in self._blocks:
                self._blocks[number] = _block(samples.shape[1])
            count = min(len(samples), _BLOCK_SAMPLES - at)
            self._blocks[number][at : at + count] = samples[:count]
            first, samples = first + count, samples[count:]

    def joined(self, channels: int, length: int) -> NDArray[np.float32]:
        result = np.zeros((channels, length), np.float32)
        while self._blocks:
            number, block = self._blocks.popitem()
            part = result[:, number * _BLOCK_SAMPLES : (number + 1) * _BLOCK_SAMPLES]
            part[:] = block[: part.shape[1]].T
        return result


def _block(channels: int) -> NDArray[np.float32]:
    try:
        memory = mmap.mmap(-1, _BLOCK_SAMPLES * channels * SAMPLE_BYTES, flags=mmap.MAP_PRIVATE)
    except OSError as error:
        if error.errno != errno.ENOMEM:
            raise
        raise MemoryError("there is no memory left for the audio") from None
    return np.frombuffer(memory, np.float32).reshape(-1, channels)


def _time(name: str, value: float) -> float:
    seconds = times.checked(name, value)
    if error := times.rounding_error(seconds):
        # A range begins at the first sample from its start on, so a time that was rounded up would miss one.
        decimals = (round(seconds, digits) for digits in range(4))
        lowest = seconds - min(times.allowance(seconds), _LESS_THAN_A_SAMPLE_SECONDS)
        seconds = next((decimal for decimal in decimals if abs(decimal - seconds) <= error), lowest)
    return math.copysign(min(abs(seconds), _BEYOND_ANY_STREAM_SECONDS), seconds)
