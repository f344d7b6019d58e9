"""Decoding on an NVIDIA GPU, through FFmpeg's hwaccel.

By this route, software and GPU share the code that demuxes, indexes, chooses packets and drains the decoder,
and each frame shows whether FFmpeg has fallen back. FFmpeg's `*_cuvid` decoders rebuild the hardware decoder
at every seek, and PyNvVideoCodec brings a second demuxer, which numbers frames in its own way. Frames go
through host memory, because CUDA IPC would expose a whole segment of torch's allocator, weights included.
"""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

import av
from av.codec.hwaccel import HWAccel
from av.packet import PacketSideData, packet_sidedata_type_from_literal
from av.video.reformatter import VideoReformatter

from ..ffmpeg import log
from ..ffmpeg.decoder import Decoder, IndexMismatch, Output, Packet, packet_of
from ..ffmpeg.swscale import repacked
from ..refusal import Refusal
from ..wire.messages import DEVICE_FAILED, DEVICE_FULL, NV12_OF, Setup

_COLOUR_TAGS = ("colorspace", "color_range", "color_primaries", "color_trc")
_HDR_TRANSFERS = (16, 18)
_SURFACES = 16  # About so many pictures are held by a usual decoder and its pool of frames.
_H264_FILLER, _PADDING = b"\0\0\0\2\x0c\x80", bytes(64)
# How the driver declines a stream. These leave the context usable; other errors may not.
_DECLINED = ("CUDA_ERROR_NOT_SUPPORTED", "CUDA_ERROR_INVALID_VALUE")


class DeviceFault(SystemExit):
    """CUDA's errors stick to the context, so the worker is of no more use. The log is its stderr."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.code = DEVICE_FULL if "OUT_OF_MEMORY" in cause else DEVICE_FAILED


class Gpu:
    """Keeps a device's context alive. FFmpeg would drop it with the last decoder, and it is slow to make."""

    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        # With fallback off, a stream that NVDEC declines would look just like a corrupt one.
        self.hwaccel = HWAccel("cuda", str(ordinal), allow_software_fallback=True, is_hw_owned=True)
        try:
            self._keep_alive = self.hwaccel.create(av.Codec("h264", "r"))
        except av.FFmpegError as error:
            detail = joined(log.take_complaints()) or error.strerror
            raise OSError(f"no CUDA context could be made on device {ordinal} ({detail})") from None


class Traits(NamedTuple):
    """What the software decoder has found out about a stream, which its header may not say."""

    width: int
    height: int
    pixel_format: str
    colour_tags: tuple[int, ...]
    aspect: Fraction
    reorder_depth: int = 0
    has_plain_header: bool = False  # H.264's, with one parameter set of each kind, both numbered 0.

    @property
    def device_bytes(self) -> int:
        """Guess the memory of a hardware decoder for it."""
        return (
            _SURFACES
            * self.width
            * self.height
            * av.VideoFormat(self.pixel_format).padded_bits_per_pixel
            // 8
        )


def traits_of(frame: av.VideoFrame, codec: av.VideoCodecContext) -> Traits:
    tags, aspect = operator.attrgetter(*_COLOUR_TAGS)(frame), codec.sample_aspect_ratio or Fraction(0)
    return Traits(frame.width, frame.height, frame.format.name, tags, aspect)


def kind_of(header: av.VideoCodecContext, traits: Traits) -> object:
    """Streams of one kind can follow one another in a decoder."""
    # One plain header replaces another whole.
    settings = None if traits.has_plain_header else (header.extradata, header.codec_tag)
    hdr = _hdr_of(traits.colour_tags[-1])
    return header.codec.canonical_name, traits.width, traits.height, traits.pixel_format, settings, hdr


def _hdr_of(transfer: int) -> int | None:
    """An SEI message that states the transfer outlives a flush. Only PQ and HLG change any pixel."""
    return transfer if transfer in _HDR_TRANSFERS else None


class HardwareDecoder(Decoder):
    """Raises IndexMismatch, with the reason, for a stream that has to be decoded in software."""

    owner: object = None  # The one file that it may serve, if videos must not share it.

    def __init__(
        self,
        header: av.VideoCodecContext,
        traits: Traits,
        setup: Setup,
        tick: Callable[[], None],
        hwaccel: HWAccel,
    ) -> None:
        name = header.codec.canonical_name  # Not its `name`: libdav1d has no hwaccel, and "av1" has.
        try:
            codec = av.CodecContext.create(name, "r", hwaccel=hwaccel)
        except (ValueError, av.FFmpegError):
            _leave_on_cuda_error(complaints := log.take_complaints())
            if complaints:
                raise IndexMismatch(f"no hardware decoder could be made ({joined(complaints)})") from None
            codec = None
        if not isinstance(codec, av.VideoCodecContext) or not codec.is_hwaccel:
            raise IndexMismatch("no hardware decoder for this codec")
        codec.extradata, codec.codec_tag = header.extradata, header.codec_tag
        codec.width, codec.height = traits.width, traits.height
        # PyAV presets "cuda". The AV1 decoder takes that for a choice already made, and starts no hwaccel.
        codec.pix_fmt = self._pixel_format = traits.pixel_format
        _apply(traits, codec)
        self.kind, self.device_bytes, self.is_reused = kind_of(header, traits), traits.device_bytes, False
        self._hdr, self._reformatter = _hdr_of(traits.colour_tags[-1]), VideoReformatter()
        with _sparing_the_stream():
            super().__init__(codec, setup, tick)  # On one thread: more would only hold more surfaces.

    @property
    def is_still_of_its_kind(self) -> bool:
        return _hdr_of(self.codec.color_trc) == self._hdr

    def start_over(self, header: av.VideoCodecContext, traits: Traits) -> None:
        """Turn a flushed decoder to another stream of its kind."""
        self.is_reused = True
        _apply(traits, self.codec)
        if traits.has_plain_header:
            self.read_headers(_packet_with(header.extradata or b""))

    @property
    def batch_length(self) -> int:
        return 1  # Each frame that is held takes one of the decoder's few surfaces.

    def on_host(self, frame: av.VideoFrame, *, keeps_nv12: bool = False) -> av.VideoFrame:
        """Download a frame, in the software decoder's own format so that the same RGB follows from it."""
        width, height = self.codec.width, self.codec.height
        if not (0 <= frame.width - width <= width & 1 and 0 <= frame.height - height <= height & 1):
            raise IndexMismatch("FFmpeg cannot crop a GPU's frames at the top or the left")
        layout = (keeps_nv12 and NV12_OF.get(self._pixel_format)) or self._pixel_format
        before, problem = log.complaints_so_far(), None
        try:
            frame = repacked(self._reformatter, frame, layout)
        except av.FFmpegError as error:
            problem = error.strerror or "an error"
        # FFmpeg only logs a failed copy, and hands over a frame with whatever its memory held.
        if problem or log.complaints_so_far() != before:
            _leave_on_cuda_error(complaints := log.take_complaints())
            raise IndexMismatch(f"a frame could not be downloaded ({problem or joined(complaints)})")
        return _cropped(frame, width, height) if (width | height) & 1 else frame

    def _send(self, packets: "Sequence[Packet | None]") -> Output:
        with _sparing_the_stream():
            output = super()._send(packets)
        # `is_hwaccel` stays true after FFmpeg has fallen back. Only the frames tell.
        for _, frame in output.frames:
            if frame.format.name != "cuda":
                raise IndexMismatch(f"no hardware decoder for this profile ({frame.format.name})")
        # For Motion JPEG, FFmpeg asks for 4:2:0 even if the stream has 4:4:4.
        surface = output.frames[0][1].sw_format if output.frames else None
        if surface and _chroma_detail(surface.name) < _chroma_detail(self._pixel_format):
            raise IndexMismatch(f"the hardware decoder would reduce {self._pixel_format} to {surface.name}")
        return output

    def _explain(self, complaints: list[log.Complaint]) -> None:
        _leave_on_cuda_error(complaints)
        super()._explain(complaints)
        if any("hwaccel" in complaint.text or "Hardware" in complaint.text for complaint in complaints):
            raise IndexMismatch(complaints[0].text)


@functools.cache
def _chroma_detail(pixel_format: str) -> int:
    """Return the samples of colour along a block of 4x4 pixels, in the direction that has more."""
    block = av.VideoFormat(pixel_format)
    return max(block.chroma_width(4), block.chroma_height(4)) if len(block.components) > 2 else 0


def _apply(traits: Traits, codec: av.VideoCodecContext) -> None:
    """A flush leaves these as they were, and a stream need not state them."""
    codec.reorder_depth = traits.reorder_depth
    codec.sample_aspect_ratio = traits.aspect  # At a change of it, FFmpeg would make a new decoder.
    for name, value in zip(_COLOUR_TAGS, traits.colour_tags, strict=True):
        setattr(codec, name, value)


def _packet_with(header: bytes) -> Packet:
    """Return an H.264 packet that has no picture, and brings a new header."""
    packet, padded = packet_of(_H264_FILLER), header + _PADDING
    side_data = PacketSideData(packet_sidedata_type_from_literal("new_extradata"), len(padded))  # type: ignore[call-arg]
    side_data.update(padded)
    packet.set_sidedata(side_data)
    return packet


@contextlib.contextmanager
def _sparing_the_stream() -> Iterator[None]:
    """The device may be the cause, so the software decoder must meet a failure too before it counts."""
    try:
        yield
    except MemoryError:  # FFmpeg also says this of the device's memory, and of a decoder's surfaces.
        _leave_on_cuda_error(complaints := log.take_complaints())
        raise IndexMismatch(joined(complaints) or "out of memory") from None
    except Refusal as refusal:
        raise IndexMismatch(str(refusal)) from None


def _leave_on_cuda_error(complaints: list[log.Complaint]) -> None:
    for complaint in complaints:
        if "CUDA_ERROR" in complaint.text and not any(error in complaint.text for error in _DECLINED):
            raise DeviceFault(joined(complaints))


def joined(complaints: list[log.Complaint]) -> str:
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
