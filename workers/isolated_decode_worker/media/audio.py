"""Decodes a range of an audio stream onto the video's clock."""

import contextlib
import itertools
import math
from collections.abc import Iterator

import av

from ..wire.messages import SAMPLE_BYTES, AudioRead, ReadAudio, Setup
from ..wire.outbox import Outbox
from . import container, diagnosis, log
from .input import Input
from .refusal import Refusal

# Decoding from the start gives the very samples of a whole read, and this much of it costs little.
_SEEK_BEYOND_SECONDS = 30.0
# Codecs overlap their frames, and some keep a reservoir of bits.
_PREROLL_SECONDS = 1.0
# A timestamp this far back starts a new recording. Less is jitter.
_RESET_SECONDS = 0.5
_LEAST_GAP_SECONDS = 0.005
_MOST_SAMPLES = 1 << 53


def read(
    source: Input, request: ReadAudio, video_start: float | None, setup: Setup, outbox: Outbox
) -> AudioRead:
    """Send interleaved float samples. Those never sent are silence."""
    with container.open_container(source, setup) as opened:
        stream = container.audio_stream(opened, request.stream)
        container.ignore_other_streams(opened, stream)
        frames = _frames(opened, stream, source, setup)
        if (first := next(frames, None)) is None:
            raise Refusal("invalid", "no sample of its audio stream can be decoded")
        first_time = first.time or 0.0
        offset = 0.0 if video_start is None else first_time - video_start
        if _is_shifted_by_codec_delay(opened, stream, first_time, offset):
            offset = 0.0
        rate, layout = request.sample_rate or first.sample_rate, _layout(first, request.channels)

        def position(time: float) -> int:
            return max(math.ceil((time - offset) * rate - 1e-6), 0)

        start = 0 if request.start is None else position(request.start)
        end = math.inf if request.end is None else position(request.end)
        track = _Track(
            layout, rate, start, end, outbox, {"rematrix_maxval": "1"} if request.keep_level else {}
        )
        frames = itertools.chain([first], frames)
        if start / rate > _SEEK_BEYOND_SECONDS and _seek(opened, stream, first_time + start / rate):
            frames = _frames(opened, stream, source, setup)
        for frame in frames:
            track.add(frame, None if frame.time is None else frame.time - first_time)
            if track.is_complete:
                break
        track.flush()
    return AudioRead(rate, layout.nb_channels, offset + start / rate, track.length)


def _is_shifted_by_codec_delay(
    opened: av.container.InputContainer, stream: av.AudioStream, first_time: float, offset: float
) -> bool:
    """Older FFmpeg (5.1, say) makes room for Opus's lead-in twice, and so starts the video that late."""
    codec = stream.codec_context
    if opened.format.name != container.MATROSKA or codec.codec.canonical_name != "opus":
        return False
    return abs(first_time) < 0.001 and abs(offset + codec.delay / codec.sample_rate) < 0.001


def _layout(first: av.AudioFrame, channels: int | None) -> av.AudioLayout:
    if channels in (None, first.layout.nb_channels):
        return first.layout
    try:
        return av.AudioLayout(f"{channels}c")
    except ValueError:
        raise Refusal("argument", f"there is no standard layout of {channels} channels") from None


def _seek(opened: av.container.InputContainer, stream: av.AudioStream, time: float) -> bool:
    """Elsewhere, a timestamp may be a guess, or may occur twice."""
    if opened.format.name in (container.MP4, container.MATROSKA) and stream.time_base:
        with contextlib.suppress(av.FFmpegError, OverflowError):
            opened.seek(int((time - _PREROLL_SECONDS) / stream.time_base), stream=stream)
            return True
    return False


def _frames(
    opened: av.container.InputContainer, stream: av.AudioStream, source: Input, setup: Setup
) -> Iterator[av.AudioFrame]:
    has_begun = False
    try:
        for packet in container.packets(opened, stream):
            source.tick()
            container.refuse_if_encrypted(stream, packet)
            if not packet.size and packet.pts is not None:
                continue
            try:
                frames = stream.decode(packet)
            except av.InvalidDataError:
                if has_begun:
                    raise
                continue  # A capture may start in the middle of a frame.
            has_begun |= bool(frames)
            yield from frames
    except MemoryError:
        raise
    except av.FFmpegError as error:
        diagnosis.rule_out_limits(log.take_complaints(), setup)
        raise Refusal("damaged", f"its audio is damaged ({error.strerror})") from None


class _Track:
    """Lays frames out by their times, counted from the stream's first sample, and sends [start, end)."""

    def __init__(
        self,
        layout: av.AudioLayout,
        rate: int,
        start: int,
        end: float,
        outbox: Outbox,
        mixing: dict[str, str],
    ) -> None:
        self._layout, self._rate = layout, rate
        self._start, self._end = start, end
        self._outbox, self._mixing = outbox, mixing
        self._resampler: av.AudioResampler | None = None
        self._input_format: tuple[str, str, int] | None = None
        self._next_time = 0.0
        self._shift = 0.0
        self._position = 0

    @property
    def length(self) -> int:
        return int(max(min(self._position, self._end) - self._start, 0))

    @property
    def is_complete(self) -> bool:
        return self._position >= self._end

    def add(self, frame: av.AudioFrame, time: float | None) -> None:
        duration = frame.samples / frame.sample_rate
        gap = 0.0 if time is None else time + self._shift - self._next_time
        if gap < -_RESET_SECONDS:
            self._shift -= gap
        has_gap = gap > max(0.75 * duration, _LEAST_GAP_SECONDS)
        input_format = frame.format.name, frame.layout.name, frame.sample_rate
        if self._resampler is None or has_gap or input_format != self._input_format:
            self.flush()
            self._next_time += gap if has_gap else 0
            self._position = max(self._position, round(self._next_time * self._rate))
            self._resampler = av.AudioResampler("flt", self._layout, self._rate, options=self._mixing)
            self._input_format = input_format
        self._next_time += duration
        frame.pts = None
        self._send(frame)

    def flush(self) -> None:
        if self._resampler is not None:
            self._send(None)
            self._resampler = None

    def _send(self, frame: av.AudioFrame | None) -> None:
        assert self._resampler is not None
        row_bytes = SAMPLE_BYTES * self._layout.nb_channels
        try:
            converted = self._resampler.resample(frame)
        except MemoryError:
            raise
        except av.FFmpegError as error:
            raise Refusal("unsupported", f"FFmpeg cannot convert its audio: {error.strerror}") from None
        for samples in converted:
            first = max(self._position, self._start)
            stop = int(min(self._position + samples.samples, self._end))
            if first < stop:
                if stop - self._start > _MOST_SAMPLES:
                    raise Refusal("damaged", "its audio is damaged (a timestamp lies years ahead)")
                data = memoryview(samples.planes[0])[(first - self._position) * row_bytes :]
                self._outbox.put(0, first - self._start, stop - first, row_bytes, data, row_bytes)
            self._position += samples.samples
