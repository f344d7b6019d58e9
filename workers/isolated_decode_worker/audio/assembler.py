"""Lays decoded audio out in time, and sends the range that was asked for."""

import math

import av

from ..output.outbox import Outbox
from ..refusal import Refusal
from ..wire.messages import SAMPLE_BYTES, ReadAudio
from .clock import Clock
from .listener import Listener
from .mixing import Mixer, mixer_for
from .pieces import TIMESTAMP_ERROR_SECONDS, Piece

# Garbage can pass for a few packets before one is refused, and a decoder needs a few good ones to recover.
_SUSPECT_BEFORE_SECONDS, _SUSPECT_AFTER_SECONDS = 0.1, 0.2
RESAMPLER_REACH_SAMPLES = 64  # Its filter spans about half as many.
_MOST_SAMPLES = 1 << 53
# The parent's work for each part that it gets outweighs copying a frame of audio.
_PART_BYTES = 1 << 18
_BATCH_SAMPLES = 1 << 16


def samples_of(request: ReadAudio, rate: int, offset: float) -> tuple[int, float]:
    """Return the range that is asked for, where sample 0 lies at `offset` on the video's clock."""

    def position(time: float) -> int:
        return max(math.ceil((time - offset) * rate - 1e-6), 0)

    end = math.inf if request.end is None else position(request.end)
    if request.length is not None:
        end = min(end, position((request.start or 0) + request.length / rate) + 1)
    return 0 if request.start is None else position(request.start), end


class Assembler:
    """Sends samples [start, end). Sample 0 is at the clock's origin, and at `offset` on the video's clock."""

    def __init__(
        self,
        layout: av.AudioLayout,
        rate: int,
        start: int,
        end: float,
        outbox: Outbox | Listener,
        clock: Clock,
        *,
        keep_level: bool,
        offset: float,
    ) -> None:
        self._layout, self._rate = layout, rate
        self._start, self._end = start, end
        self._outbox, self._keep_level = outbox, keep_level
        self._clock, self._offset = clock, offset
        self._resampler: Mixer | None = None
        self._waiting = av.AudioFifo()  # A call of the resampler costs as much as decoding a frame.
        self._input_format: tuple[str, str, int] | None = None
        self._next_time = 0.0
        self._intact_until = 0.0  # No loss that is noticed later can reach back before this time.
        self._is_lost = False
        self._position = 0
        self._surplus = 0  # How many samples the resampler has yet to give that lie before `_position`.
        self._row_bytes = SAMPLE_BYTES * layout.nb_channels
        self._unsent = bytearray()  # These samples end at `length`.

    @property
    def length(self) -> int:
        return int(max(min(self._position, self._end) - self._start, 0))

    @property
    def is_complete(self) -> bool:
        return self._position >= self._end and self._intact_until * self._rate >= self._end

    def add(self, piece: Piece) -> None:
        frame, duration = piece.frame, piece.duration
        if piece.follows_loss or self._is_lost:
            gap = self._clock.lateness(piece, self._next_time)
            self._refuse_if_wanted(self._next_time + max(gap, 0) + _SUSPECT_AFTER_SECONDS)
            # Whole frames were lost, and counting them is more exact than a timestamp in milliseconds.
            if abs(gap - (whole := round(gap / duration) * duration)) <= TIMESTAMP_ERROR_SECONDS:
                gap = whole
            self._is_lost = gap < 0  # Garbage or repeated data has taken this frame's place.
            if self._is_lost:
                return
        else:
            gap = self._clock.step(piece, self._next_time)
        self._next_time += gap
        if piece.is_anchor:
            self._intact_until = max(self._next_time - _SUSPECT_BEFORE_SECONDS, 0)
        reach = duration + RESAMPLER_REACH_SAMPLES / min(self._rate, frame.sample_rate)
        if (self._next_time + reach) * self._rate < min(self._start, self._end):
            self.flush()  # After an overlap, what follows does not go on from the samples so far.
            self._next_time += duration
            return
        input_format = frame.format.name, frame.layout.name, frame.sample_rate
        if self._resampler is None or gap or input_format != self._input_format:
            self.flush()
            self._start_resampler(frame)
            self._input_format = input_format
        self._next_time += duration
        frame.pts = None
        self._waiting.write(frame)
        if self._waiting.samples >= _BATCH_SAMPLES or self._next_time * self._rate >= self._end:
            self._convert(self._waiting.read())

    def finish(self, stated_end_if_cut: float | None) -> None:
        if self._is_lost:
            self._refuse_if_wanted(math.inf)
        elif stated_end_if_cut is not None:
            self._refuse_if_wanted(stated_end_if_cut - self._clock.origin)

    def flush(self) -> None:
        if self._resampler is not None:
            if self._waiting.samples:
                self._convert(self._waiting.read())
            self._convert(None)
            self._send()
            self._resampler = None

    def _start_resampler(self, frame: av.AudioFrame) -> None:
        """Begin where samples of both rates coincide, so that the output is the same from any start."""
        self._resampler = mixer_for(frame, self._layout, self._rate, keep_level=self._keep_level)
        self._waiting = av.AudioFifo()
        first = round(self._next_time * frame.sample_rate)
        lead = first % (frame.sample_rate // math.gcd(frame.sample_rate, self._rate))
        self._position = max(self._position, round(first * self._rate / frame.sample_rate))
        self._surplus = self._position - (first - lead) * self._rate // frame.sample_rate
        if lead:
            silence = av.AudioFrame(frame.format, frame.layout, lead)
            silence.sample_rate = frame.sample_rate
            for plane in silence.planes:
                plane.update((b"\x80" if frame.format.bytes == 1 else b"\0") * plane.buffer_size)
            self._convert(silence)

    def _refuse_if_wanted(self, lost_until: float) -> None:
        if max(self._intact_until * self._rate, self._start) < min(lost_until * self._rate, self._end):
            until = "on" if math.isinf(lost_until) else f"to {lost_until + self._offset:.2f} s"
            span = f"from {self._intact_until + self._offset:.2f} s {until}"
            raise Refusal("damaged", f"its audio is damaged (data is missing or corrupt {span})")

    def _convert(self, frame: av.AudioFrame | None) -> None:
        assert self._resampler is not None
        for samples in self._resampler.convert(frame):
            at = self._position - self._surplus
            first, stop = max(self._position, self._start), int(min(at + samples.samples, self._end))
            if first < stop:
                if stop - self._start > _MOST_SAMPLES:
                    raise Refusal("damaged", "its audio is damaged (a timestamp lies years ahead)")
                skipped, kept = (self._row_bytes * (edge - at) for edge in (first, stop))
                self._unsent += memoryview(samples.planes[0])[skipped:kept]
            self._position = max(self._position, at + samples.samples)
            self._surplus = max(self._surplus - samples.samples, 0)
        if len(self._unsent) >= _PART_BYTES:
            self._send()

    def _send(self) -> None:
        data, row_bytes, self._unsent = memoryview(self._unsent), self._row_bytes, bytearray()
        count = len(data) // row_bytes
        self._outbox.put((0, 0), self.length - count, count, row_bytes, data, row_bytes)
