"""Which decoder a cursor uses: the one it has, flushed, or a new one."""

import io
from collections.abc import Callable

import av

from ..bitstream import Syntax
from ..demux.container import AVI, MATROSKA, MP4
from ..demux.demuxer import Demuxer
from ..ffmpeg.decoder import Decoder
from ..ffmpeg.nvdec import HardwareDecoder
from ..index.frame_index import FrameIndex

# Other codecs may need a palette, which a demuxer hands over only once.
_CODECS = {"h264", "hevc", "vp8", "vp9", "av1", "mpeg4", "mpeg2video", "mjpeg", "prores"}


class Decoders:
    def __init__(self, demuxer: Demuxer, index: FrameIndex, syntax: Syntax) -> None:
        self.current: Decoder | None = None
        self.threads = 1  # For the next one that is opened.
        self.hardware: Callable[[Demuxer], HardwareDecoder] | None = None
        self.fallback_reason: str | None = None
        self._demuxer = demuxer
        self._index = index
        self._syntax = syntax

    def leave_hardware(self, reason: str) -> None:
        if self.hardware:
            self.hardware, self.current, self.fallback_reason = None, None, reason

    def clean(self, entry: int, *, careful: bool, is_tainted: bool) -> Decoder:
        """Return a decoder for this entry point that holds nothing from elsewhere."""
        if careful:
            self.leave_hardware("only the software decoder can vouch for a damaged or irregular stream")
        # A flush leaves a decoder its parameter sets and colour tags, and whatever a damaged packet did.
        if self.current and not (careful or self.current.careful or is_tainted or self._index.restarts):
            self.current.flush()
            return self.current
        self.current = None  # Its memory goes before the next one's comes.
        self.current = decoder = self._new(careful)
        if (
            entry
            and self._syntax.has_stream_headers
            and (first := self._demuxer.fetch(self._index.packets, 0))
        ):
            decoder.read_headers(first)
        return decoder

    def _new(self, careful: bool) -> Decoder:
        demuxer, codec = self._demuxer, None
        if demuxer.stream.codec_context.is_open:
            codec = _fresh_codec(demuxer, is_measured=self._index.is_measured)
            if codec is None:
                demuxer.reopen()
        if self.hardware:
            return self.hardware(demuxer)
        return Decoder(demuxer, threads=self.threads, careful=careful, codec=codec)


def _fresh_codec(demuxer: Demuxer, *, is_measured: bool) -> av.VideoCodecContext | None:
    """Spares opening the container again, which reads its whole index. Returns None where it cannot."""
    used = demuxer.stream.codec_context
    # A measured MP4 may have several sample descriptions, and its demuxer remembers which it sent last.
    is_fixed = demuxer.format in (MATROSKA, AVI) or (demuxer.format == MP4 and not is_measured)
    if not is_fixed or used.codec.canonical_name not in _CODECS:
        return None
    # PyAV has no other way to copy all of a stream's parameters.
    with av.open(io.BytesIO(), "w", format="null") as nowhere:
        codec = nowhere.add_stream_from_template(demuxer.stream, opaque=True).codec_context
    codec.codec_tag, codec.flags = used.codec_tag, used.flags
    return codec
