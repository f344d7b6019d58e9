"""One read of audio, from the request to an Audio."""

import errno
import mmap

import numpy as np
from numpy.typing import NDArray

from isolated_decode_worker.wire.messages import SAMPLE_BYTES, Rows

from ..common.devices import as_tensor
from ..limits import check_size
from ..options import Options
from ..results import Audio
from ..scheduling.runtime import Runtime
from ..supervisor import Ticket
from .exchange import exchanging
from .request import AudioRequest
from .video import Video

_ADVICE = "ask for a shorter range, a lower sample_rate or fewer channels"
_BLOCK_SAMPLES = 1 << 16


def read_audio(runtime: Runtime, video: Video, request: AudioRequest, options: Options) -> Audio:
    # Samples wait in blocks until their number is known. Each block is a mapping of its own. Unlike memory
    # from malloc, it goes back to the system once it is copied, so the peak is little above the result.
    blocks: dict[int, NDArray[np.float32]] = {}

    def check(size: int) -> None:
        check_size("the audio would take at least", size, "max_output", runtime.max_output, _ADVICE)

    def gather(rows: Rows, data: NDArray[np.uint8]) -> None:
        check((rows.first + rows.count) * rows.row_bytes)
        first, samples = rows.first, data[0].view(np.float32)
        while len(samples):
            number, at = divmod(first, _BLOCK_SAMPLES)
            if number not in blocks:
                blocks[number] = _block(samples.shape[1])
            count = min(len(samples), _BLOCK_SAMPLES - at)
            blocks[number][at : at + count] = samples[:count]
            first, samples = first + count, samples[count:]

    with (ticket := Ticket()), exchanging(runtime, ticket, video, options) as exchange:
        reply = exchange.read_audio(request, gather, before_retry=blocks.clear)
        check(reply.length * reply.channels * SAMPLE_BYTES)
    samples = np.zeros((reply.channels, reply.length), np.float32)
    while blocks:
        number, block = blocks.popitem()
        part = samples[:, number * _BLOCK_SAMPLES : (number + 1) * _BLOCK_SAMPLES]
        part[:] = block[: part.shape[1]].T
    data = as_tensor(samples, options.device) if options.output == "torch" else samples
    return Audio(data=data, sample_rate=reply.sample_rate, start=reply.start)


def _block(channels: int) -> NDArray[np.float32]:
    try:
        memory = mmap.mmap(-1, _BLOCK_SAMPLES * channels * SAMPLE_BYTES, flags=mmap.MAP_PRIVATE)
    except OSError as error:
        if error.errno != errno.ENOMEM:
            raise
        raise MemoryError("there is no memory left for the audio") from None
    return np.frombuffer(memory, np.float32).reshape(-1, channels)
