"""One read of audio."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from isolated_decode_worker.wire.messages import SAMPLE_BYTES, Rows

from . import arguments
from .clips import as_output
from .limits import check_size
from .results import Audio
from .video import Session

_HIGHEST_RATE, _MOST_CHANNELS = 1 << 20, 64
_BEYOND_ANY_STREAM_SECONDS = 1e9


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
        # The length is known only at the end, so the samples are gathered first.
        parts: list[tuple[int, NDArray[np.float32]]] = []

        def check(size: int) -> None:
            advice = "ask for a shorter range, a lower sample_rate or fewer channels"
            check_size(
                "the audio would take at least", size, "max_output", session.runtime.max_output, advice
            )

        def gather(rows: Rows, data: NDArray[np.uint8]) -> None:
            check((rows.first + rows.count) * rows.row_bytes)
            parts.append((rows.first, data[0].copy().view(np.float32)))

        reply = session.read_audio(gather, **vars(self))
        check(reply.length * reply.channels * SAMPLE_BYTES)
        samples = np.zeros((reply.channels, reply.length), np.float32)
        while parts:
            first, part = parts.pop()
            samples[:, first : first + len(part)] = part.T
        return Audio(
            data=as_output(samples, session.options), sample_rate=reply.sample_rate, start=reply.start
        )


def _time(name: str, value: float) -> float:
    seconds = arguments.number(name, value)
    return math.copysign(min(abs(seconds), _BEYOND_ANY_STREAM_SECONDS), seconds)
