"""FFmpeg's software decoder. Packets go in with a number, and their frames come out with it."""

import contextlib
import io
import itertools
import operator
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import av

from ..refusal import Refusal, check_pixels
from ..wire.messages import Setup
from . import diagnosis, log, versions

Packet: TypeAlias = "av.Packet[av.VideoStream]"

DEEPEST_H264_REORDERING = 16
_MOST_BYTES_PER_PIXEL = 10  # 16-bit 4:4:4 with alpha, and a decoder's own tables.
# Decoding pushes our own code out of the CPU's caches. With small frames, reloading it is a tenth of a read.
# But the frames of a larger batch push one another out, before they are converted.
_BATCH_PIXELS, _LONGEST_BATCH = 1 << 19, 16
_size_of, _number_of = operator.attrgetter("width", "height"), operator.attrgetter("pts")


class IndexMismatch(Exception):
    """Something was not as the index said. It may be damage, which a strict decoder can tell."""


class Output(NamedTuple):
    frames: list[tuple[int, av.VideoFrame]]  # Each with the number of its packet.
    complaint: str | None


def options_for(setup: Setup) -> dict[str, str]:
    if setup.max_pixels is None:
        return {}
    # FFmpeg counts padding too, so this is a backstop; `check_pixels` is exact.
    return {"max_pixels": str(min(setup.max_pixels * 5 // 4 + (1 << 16), (1 << 31) - 1))}


def packet_of(data: bytes) -> Packet:
    packet: av.Packet[Any] = av.Packet(len(data))  # av.Packet(data) lacks the padding that decoders read.
    packet.update(data)
    return packet


def codec_like(stream: av.VideoStream) -> av.VideoCodecContext:
    """Return an unused codec context. Only through a new stream can PyAV copy all parameters."""
    # Closing it breaks a cycle, in which the decoder's frames would wait for the garbage collector.
    with av.open(io.BytesIO(), "w", format="null") as container:
        codec = container.add_stream_from_template(stream, opaque=True).codec_context
    codec.codec_tag, codec.flags = stream.codec_context.codec_tag, stream.codec_context.flags
    return codec


def _or_before(before: int, number: int | None) -> int:
    return before if number is None else number


class Decoder:
    """Opens an unused codec context.

    A strict decoder runs on one thread, so that a complaint belongs to the packet just fed. A draft
    decoder leaves out the loop filter, and so gives slightly wrong pixels sooner.
    """

    def __init__(
        self,
        codec: av.VideoCodecContext,
        setup: Setup,
        tick: Callable[[], None],
        threads: int = 1,
        *,
        strict: bool = False,
        draft: bool = False,
    ) -> None:
        self.codec = codec
        self.is_strict, self.is_draft = strict, draft
        self.is_threaded = threads > 1 and not strict
        self._setup = setup
        self._tick = tick
        self._last_number = 0
        self._complaints_at_start: int | None = None  # The log's count when it began to be fed.
        self._max_pixels = setup.max_pixels or 0
        check_pixels(codec.width, codec.height, setup)
        codec.options |= options_for(setup)
        if draft:
            codec.options["skip_loop_filter"] = "all"
        codec.thread_count = threads if self.is_threaded else 1
        codec.thread_type = "AUTO"
        if strict and codec.name == "h264":
            # A stream need not state its depth, and FFmpeg drops frames until it has learnt it.
            codec.reorder_depth = DEEPEST_H264_REORDERING
        try:
            codec.open()
        except (MemoryError, BlockingIOError):  # The second is a thread without room for its stack.
            raise MemoryError from None
        except av.FFmpegError as error:
            complaints = log.take_complaints()
            self._explain(complaints)
            detail = complaints[-1].text if complaints else error.strerror
            if isinstance(error, av.error.PatchWelcomeError | av.error.NotImplementedError):
                raise Refusal("unsupported", f"FFmpeg lacks a feature of its {codec.name} stream") from None
            raise Refusal("invalid", f"the header of its {codec.name} stream is broken ({detail})") from None
        log.take_complaints()
        if self.is_threaded:
            versions.stop_threads_before_freeing(self, codec)

    def decode(self, packet: Packet, number: int) -> Output:
        return self.decode_all([packet], [number])

    def decode_all(self, packets: Sequence[Packet], numbers: Sequence[int]) -> Output:
        """Feed the packets in order, and stop at one that FFmpeg refuses."""
        for packet, number in zip(packets, numbers, strict=True):
            # The pts carries the number: the real one may be missing or repeated.
            packet.pts, packet.dts = number, None
        return self._send(packets)

    @property
    def batch_length(self) -> int:
        """How many packets to decode before their frames are looked at."""
        return min(max(_BATCH_PIXELS // (self.codec.width * self.codec.height or 1), 1), _LONGEST_BATCH)

    def drain(self) -> Output:
        """Return the frames still held back. The decoder is then ready for any entry point."""
        output = self._send([None])
        self.flush()
        return output

    def flush(self) -> None:
        self.codec.flush_buffers()
        self._complaints_at_start = None
        log.take_complaints()

    def read_headers(self, packet: Packet) -> None:
        """Take in what a first packet says about the whole stream, without decoding its picture."""
        self.codec.skip_frame = "ALL"
        with contextlib.suppress(av.FFmpegError):
            self.codec.decode(packet)
        self.flush()
        self.codec.skip_frame = "DEFAULT"

    def on_host(self, frame: av.VideoFrame, *, keeps_nv12: bool = False) -> av.VideoFrame:
        return frame

    def _explain(self, complaints: list[log.Complaint]) -> None:
        """Raise if a failure is not the stream's fault."""
        diagnosis.rule_out_limits(complaints, self._setup, self.codec.width * self.codec.height)

    def _send(self, packets: "Sequence[Packet | None]") -> Output:
        self._tick()
        if self.is_strict:
            log.take_complaints()  # These are the demuxer's.
        if self._complaints_at_start is None:
            self._complaints_at_start = log.complaints_so_far()
        if self.is_threaded:
            pictures = self.codec.thread_count + len(packets) + 1
            diagnosis.warn_unless_headroom(
                pictures * _MOST_BYTES_PER_PIXEL * self.codec.width * self.codec.height
            )
        frames, problem = [], None
        try:
            for packet in packets:
                frames += self.codec.decode(packet)
        except av.FFmpegError as error:
            # On several threads, libdav1d may say this of corrupt data. A strict decoder tells which it is.
            if isinstance(error, MemoryError) and not self.is_threaded:
                raise
            problem = error.strerror or "a decoding error"
        problem = self._complaint(problem)
        for width, height in set(map(_size_of, frames)):
            if width * height > self._max_pixels:
                check_pixels(width, height, self._setup)
        numbers = list(map(_number_of, frames))
        if None in numbers:  # A packet's further frames have no time.
            numbers = list(itertools.accumulate(numbers, _or_before, initial=self._last_number))[1:]
        if numbers:
            self._last_number = numbers[-1]
        return Output(list(zip(numbers, frames, strict=True)), problem)

    def _complaint(self, error: str | None) -> str | None:
        """Return what was logged about our packets. Other decoders' threads write to the same log."""
        complaints = log.take_complaints()
        if complaints and not self.is_threaded:
            complaints = [complaint for complaint in complaints if complaint.thread == threading.get_ident()]
        if complaints or error:
            self._explain(complaints)
            return complaints[0].text if complaints else error
        # Someone else may have taken a complaint of our threads, so each one since the start counts.
        is_suspect = self.is_threaded and log.complaints_so_far() != self._complaints_at_start
        return "a decoder complained" if is_suspect else None
