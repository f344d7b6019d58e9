"""One read of audio, from the request to an Audio."""

import dataclasses
import errno
import math
import mmap
import sys

import numpy as np
from numpy.typing import NDArray

from isolated_decode_worker.wire.messages import SAMPLE_BYTES, Rows
from isolated_decode_worker.wire.timeline import end_of

from ..devices import as_tensor
from ..errors import NoAudioError, VideoError, advising, narrow_blame
from ..limits import check_size, output_limit
from ..options import Options
from ..results import Audio, Indices
from ..scheduling.runtime import Runtime
from ..supervisor import IsCancelled, Ticket, never
from .exchange import Exchange, exchanging
from .request import AudioRequest, OpenVideo

_ADVICE = "ask for a shorter range, a lower sample_rate or fewer channels"
_BLOCK_SAMPLES = 1 << 16
_SILENCE_RATE, _SILENCE_CHANNELS = 48_000, 2


def read_audio(
    runtime: Runtime,
    request: AudioRequest,
    options: Options,
    video: OpenVideo,
    is_cancelled: IsCancelled = never,
) -> Audio:
    with (ticket := Ticket(is_cancelled)), exchanging(runtime, ticket, video, options) as exchange:
        origin = 0.0
        if video.spans:
            origin, duration = _stretch_of_segment(exchange, video)
            end = duration if request.end is None else min(request.end, duration)
            request = dataclasses.replace(
                request,
                start=origin + max(request.start or 0, 0),
                end=origin + end if end < math.inf else None,
            )
        audio = _decoded(runtime, exchange, request)
    return _delivered(audio.data, audio.sample_rate, audio.start - origin, options)


def audio_of_clip(runtime: Runtime, exchange: Exchange, frames: Indices, options: Options) -> Audio:
    """Return sound that starts with the earliest frame, whether or not the track has begun by then."""
    wanted, video = options.audio, exchange.list_frames()
    assert wanted
    start, end = 0.0, 0.0
    if len(frames):
        start, end = video.timestamps[int(frames.min())], end_of(video, int(frames.max()))
    request = AudioRequest(
        video.first_time + start,
        video.first_time + end,
        wanted.sample_rate,
        wanted.channels,
        video_stream=options.stream,
        length=wanted.length,
    )
    try:
        if video.info.audio or wanted.missing == "raise":
            found = _decoded(runtime, exchange, request)
        else:
            nothing = np.empty((wanted.channels or _SILENCE_CHANNELS, 0), np.float32)
            found = Audio(data=nothing, sample_rate=wanted.sample_rate or _SILENCE_RATE, start=0.0)
    except VideoError as error:
        narrow_blame(error)
        if isinstance(error, NoAudioError):
            advising(error, 'pass WithAudio(missing="silence") to read its frames anyway')
        raise
    rate, channels = found.sample_rate, len(found.data)
    length = wanted.length or round(_in_samples(end - start, rate))
    _check_size(runtime, length * channels * SAMPLE_BYTES)
    samples = np.zeros((channels, length), np.float32)
    lateness = math.floor(_in_samples(found.start - video.first_time - start, rate) + 1e-3)
    sound = samples[:, lateness : lateness + found.data.shape[1]]
    sound[:] = found.data[:, : sound.shape[1]]
    return _delivered(samples, rate, start, options)


def _in_samples(seconds: float, rate: int) -> float:
    return min(max(seconds * rate, 0), sys.maxsize)  # A file can state any time.


def _stretch_of_segment(exchange: Exchange, video: OpenVideo) -> tuple[float, float]:
    """Return a segment's start and its duration. Where there are no frames, its own times count."""
    if any(span.kind == "frames" for span in video.spans) or exchange.list_streams().best_video is not None:
        exchange.probe(exact=True)
        return video.described.first_time, video.described.duration
    origin, duration = 0.0, math.inf
    for _, start, end in video.spans:
        bounds = AudioRequest.checked(max(start, 0), end, None, None, None)
        origin += bounds.start or 0
        duration = min(duration, math.inf if bounds.end is None else bounds.end) - (bounds.start or 0)
    return origin, duration


def _delivered(samples: NDArray[np.float32], rate: int, start: float, options: Options) -> Audio:
    data = as_tensor(samples, options.device) if options.output == "torch" else samples
    return Audio(data=data, sample_rate=rate, start=start)


def _check_size(runtime: Runtime, size: int, is_for_drop_in: bool = False) -> None:
    limit = output_limit(runtime.limits, runtime.max_output, size, is_for_drop_in)
    check_size("the audio would take at least", size, "max_output", limit, _ADVICE)


def _decoded(runtime: Runtime, exchange: Exchange, request: AudioRequest) -> Audio:
    # Samples wait in blocks until their number is known. Each block is a mapping of its own. Unlike memory
    # from malloc, it goes back to the system once it is copied, so the peak is little above the result.
    blocks: dict[int, NDArray[np.float32]] = {}
    is_for_drop_in = not request.keep_level

    def gather(rows: Rows, data: NDArray[np.uint8]) -> None:
        _check_size(runtime, (rows.first + rows.count) * rows.row_bytes, is_for_drop_in)
        first, samples = rows.first, data[0].view(np.float32)
        while len(samples):
            number, at = divmod(first, _BLOCK_SAMPLES)
            if number not in blocks:
                blocks[number] = _block(samples.shape[1], is_first=not blocks)
            count = min(len(samples), _BLOCK_SAMPLES - at)
            blocks[number][at : at + count] = samples[:count]
            first, samples = first + count, samples[count:]

    reply = exchange.read_audio(request, gather, before_retry=blocks.clear)
    if reply.has_joins and not request.follows_joins:
        blocks.clear()
        return _decoded(runtime, exchange, dataclasses.replace(request, follows_joins=True))
    _check_size(runtime, reply.length * reply.channels * SAMPLE_BYTES, is_for_drop_in)
    samples = np.zeros((reply.channels, reply.length), np.float32)
    while blocks:
        number, block = blocks.popitem()
        part = samples[:, number * _BLOCK_SAMPLES : (number + 1) * _BLOCK_SAMPLES]
        part[:] = block[: part.shape[1]].T
    return Audio(data=samples, sample_rate=reply.sample_rate, start=reply.start)


def _block(channels: int, *, is_first: bool) -> NDArray[np.float32]:
    if is_first:  # Fresh pages would cost a short read more than its samples do.
        return np.zeros((_BLOCK_SAMPLES, channels), np.float32)
    try:
        memory = mmap.mmap(-1, _BLOCK_SAMPLES * channels * SAMPLE_BYTES, flags=mmap.MAP_PRIVATE)
    except OSError as error:
        if error.errno != errno.ENOMEM:
            raise
        raise MemoryError("there is no memory left for the audio") from None
    return np.frombuffer(memory, np.float32).reshape(-1, channels)
