"""Decoding on an NVIDIA GPU, through FFmpeg's hwaccel. docs/gpu.md gives the reasons for this route."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

import av
from av.codec.hwaccel import HWAccel
from av.video.reformatter import VideoReformatter

from ..refusal import Refusal
from ..wire.messages import DEVICE_FAILED, DEVICE_FULL, Setup
from . import log
from .decoder import Decoder, Output, Packet, Trouble

# What FFmpeg needs to decode a stream, and to label its frames, without the container.
_PARAMETERS = ("extradata", "width", "height", "codec_tag",
               "colorspace", "color_range", "color_primaries", "color_trc")  # fmt: skip
# How the driver declines a stream. These leave the context usable; other errors may not.
_DECLINED = ("CUDA_ERROR_NOT_SUPPORTED", "CUDA_ERROR_INVALID_VALUE")


class DeviceFault(SystemExit):
    """CUDA's errors stick to the context, so the worker is of no more use. The log is its stderr."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.code = DEVICE_FULL if "OUT_OF_MEMORY" in cause else DEVICE_FAILED


class Gpu:
    """Keeps the device's context alive. It would go with its last decoder, and costs 100 ms to make."""

    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        # With fallback off, a stream that NVDEC declines would look just like a corrupt one.
        self.hwaccel = HWAccel("cuda", str(ordinal), allow_software_fallback=True, is_hw_owned=True)
        try:
            self._keep_alive = self.hwaccel.create(av.Codec("h264", "r"))
        except av.FFmpegError as error:
            detail = _joined(log.take_complaints()) or error.strerror
            raise OSError(f"no CUDA context could be made on device {ordinal} ({detail})") from None


class HardwareDecoder(Decoder):
    """Raises Trouble, with the reason, for a stream that has to be decoded in software."""

    def __init__(
        self,
        software: av.VideoCodecContext,
        setup: Setup,
        tick: Callable[[], None],
        gpu: Gpu,
        pixel_format: str,
        reorder_depth: int,
    ) -> None:
        name = software.codec.canonical_name  # Not its `name`: libdav1d has no hwaccel, and "av1" has.
        try:
            codec = av.CodecContext.create(name, "r", hwaccel=gpu.hwaccel)
        except (ValueError, av.FFmpegError):
            _leave_on_cuda_error(log.take_complaints())
            codec = None
        if not isinstance(codec, av.VideoCodecContext) or not codec.is_hwaccel:
            raise Trouble("no hardware decoder for this codec")
        for parameter in _PARAMETERS:
            setattr(codec, parameter, getattr(software, parameter))
        # PyAV presets "cuda". The AV1 decoder takes that for a choice already made, and starts no hwaccel.
        codec.pix_fmt = pixel_format
        codec.reorder_depth = reorder_depth
        self._pixel_format = pixel_format
        self._reformatter = VideoReformatter()
        with _sparing_the_stream():
            super().__init__(codec, setup, tick)  # On one thread: more would only hold more surfaces.

    @property
    def batch_length(self) -> int:
        return 1  # Each frame that is held takes one of the decoder's few surfaces.

    def on_host(self, frame: av.VideoFrame) -> av.VideoFrame:
        """Download a frame, in the software decoder's own format so that the same RGB follows from it."""
        before, problem = log.complaints_so_far(), None
        try:
            frame = self._reformatter.reformat(frame, format=self._pixel_format, threads=1)
        except av.FFmpegError as error:
            problem = error.strerror or "an error"
        # FFmpeg only logs a failed copy, and hands over a frame with whatever its memory held.
        if problem or log.complaints_so_far() != before:
            _leave_on_cuda_error(complaints := log.take_complaints())
            raise Trouble(f"a frame could not be downloaded ({problem or _joined(complaints)})")
        width, height = self.codec.width, self.codec.height
        is_padded = 0 <= frame.width - width <= 1 and 0 <= frame.height - height <= 1
        return _cropped(frame, width, height) if is_padded and (width | height) & 1 else frame

    def _send(self, packets: "Sequence[Packet | None]") -> Output:
        with _sparing_the_stream():
            output = super()._send(packets)
        # `is_hwaccel` stays true after FFmpeg has fallen back. Only the frames tell.
        for _, frame in output.frames:
            if frame.format.name != "cuda":
                raise Trouble(f"no hardware decoder for this profile ({frame.format.name})")
        return output

    def _explain(self, complaints: list[log.Complaint]) -> None:
        _leave_on_cuda_error(complaints)
        super()._explain(complaints)
        if any("hwaccel" in complaint.text or "Hardware" in complaint.text for complaint in complaints):
            raise Trouble(complaints[0].text)


@contextlib.contextmanager
def _sparing_the_stream() -> Iterator[None]:
    """The device may be the cause, so the software decoder must meet a failure too before it counts."""
    try:
        yield
    except MemoryError:  # FFmpeg also says this of the device's memory, and of a decoder's surfaces.
        _leave_on_cuda_error(complaints := log.take_complaints())
        raise Trouble(_joined(complaints) or "out of memory") from None
    except Refusal as refusal:
        raise Trouble(str(refusal)) from None


def _leave_on_cuda_error(complaints: list[log.Complaint]) -> None:
    for complaint in complaints:
        if "CUDA_ERROR" in complaint.text and not any(error in complaint.text for error in _DECLINED):
            raise DeviceFault(_joined(complaints))


def _joined(complaints: list[log.Complaint]) -> str:
    """FFmpeg logs the call that failed and CUDA's error apart."""
    return " ".join(dict.fromkeys(complaint.text for complaint in complaints if complaint.text))


def _cropped(frame: av.VideoFrame, width: int, height: int) -> av.VideoFrame:
    """NVDEC rounds an odd size up, and FFmpeg then loses the last row of chroma: the one above stands in."""
    if frame.interlaced_frame:  # Only a conversion hands on the order of the fields.
        cropped = frame.reformat(width, height, interpolation="POINT", threads=1)
    else:
        cropped = av.VideoFrame(width, height, frame.format.name)
        cropped.colorspace, cropped.color_range = frame.colorspace, frame.color_range
        cropped.color_primaries, cropped.color_trc = frame.color_primaries, frame.color_trc
    for padded, target in zip(frame.planes, cropped.planes, strict=True):
        rows, room, length = memoryview(padded), memoryview(target), min(padded.line_size, target.line_size)
        last_row = (height if target.height == height else height // 2) - 1
        for row in range(target.height):
            start, at = min(row, last_row) * padded.line_size, row * target.line_size
            room[at : at + length] = rows[start : start + length]
    return cropped
