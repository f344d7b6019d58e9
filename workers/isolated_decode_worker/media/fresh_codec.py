"""A new decoder for a stream without opening its container again, which reads the whole index."""

import io

import av

from .container import AVI, MATROSKA, MP4
from .demuxer import Demuxer

# Other codecs may need a palette, which a demuxer hands over only once.
_CODECS = {"h264", "hevc", "vp8", "vp9", "av1", "mpeg4", "mpeg2video", "mjpeg", "prores"}


def fresh_codec(demuxer: Demuxer, *, is_measured: bool) -> av.VideoCodecContext | None:
    """Return None where a new decoder needs a new demuxer too."""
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
