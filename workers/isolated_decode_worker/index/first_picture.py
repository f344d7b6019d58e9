"""What a video's header and its first picture say about it.

Size, format and orientation are certain only on a frame. The direct way takes them from a frame that a read
decodes anyway, or else from the first bytes of the first picture.
"""

import contextlib
import math
import struct
from typing import Any, NamedTuple

import av

from ..bitstream import Syntax
from ..containers import opening
from ..containers.demuxer import AnyDemuxer, Demuxer, DirectDemuxer
from ..containers.header import orientation_of
from ..ffmpeg import log
from ..ffmpeg.decoder import Decoder, Packet, packet_of
from ..ffmpeg.margins import margins_of
from ..gpu.nvdec import Traits, traits_of
from ..refusal import Refusal
from ..wire.info import HDR_TRANSFERS, AudioInfo, VideoInfo
from .frame_index import FrameIndex

# The numbers of ITU-T H.273, with FFmpeg's names.
_SPACES = {0: "gbr", 1: "bt709", 4: "fcc", 5: "bt470bg", 6: "smpte170m", 7: "smpte240m", 8: "ycgco",
           9: "bt2020nc", 10: "bt2020c", 11: "smpte2085", 14: "ictcp"}  # fmt: skip
_PRIMARIES = {1: "bt709", 4: "bt470m", 5: "bt470bg", 6: "smpte170m", 7: "smpte240m", 8: "film", 9: "bt2020",
              10: "smpte428", 11: "smpte431", 12: "smpte432", 22: "ebu3213"}  # fmt: skip
_TRANSFERS = {1: "bt709", 4: "bt470m", 5: "bt470bg", 6: "smpte170m", 7: "smpte240m", 8: "linear", 9: "log100",
              10: "log316", 11: "iec61966-2-4", 12: "bt1361e", 13: "iec61966-2-1", 14: "bt2020-10",
              15: "bt2020-12", 16: "smpte2084", 17: "smpte428", 18: "arib-std-b67"}  # fmt: skip
_RANGES = {1: "tv", 2: "pc"}
_FLAC_FACTS_BYTES = 34
LEAST_BYTES_TO_CUT_SHORT = 2000


class FirstPicture(NamedTuple):
    info: VideoInfo  # From `first_picture`, its frame count and times are only the header's claims.
    margins: list[int]  # What the container says to crop, as in `Described`.
    traits: Traits
    reorder_depth: int = 0  # How many frames the decoder holds back to show them in order.
    is_of_first_packet: bool = True


def first_picture(demuxer: Demuxer, syntax: Syntax) -> FirstPicture:
    """Decode one frame from an unused demuxer."""
    packet = _copy(demuxer.first_packet())
    frame, decoder = first_frame(demuxer, syntax, packet)
    is_of_first_packet = frame is not None
    frame, stream, codec = frame or _search(demuxer, decoder), demuxer.stream, decoder.codec
    info = _info(
        frame,
        _orientation(frame) or (0, False),
        float(stream.sample_aspect_ratio or codec.sample_aspect_ratio or 1),
        num_frames=stream.frames if 0 < stream.frames <= (demuxer.setup.max_frames or math.inf) else None,
        fps=float(stream.average_rate) if stream.average_rate else None,
        duration=demuxer.container.stated_duration(stream),
        start_time=None,
        bit_rate=codec.bit_rate,
        truncated=None,
        codec=codec.codec.canonical_name,
        container=demuxer.container.name,
        stream=stream.index,
        audio=_audio_track(demuxer),
    )
    margins = margins_of(stream, frame.width, frame.height)
    return FirstPicture(info, margins, traits_of(frame, codec), codec.reorder_depth, is_of_first_packet)


def first_frame(demuxer: AnyDemuxer, syntax: Syntax, packet: Packet) -> tuple[av.VideoFrame | None, Decoder]:
    """Return the first packet's frame, which has all its tags but may have nearly no pixels."""
    may_cut_short = packet.size >= LEAST_BYTES_TO_CUT_SHORT and demuxer.container.has_codec_header
    start = syntax.start_of_picture(bytes(packet)) if may_cut_short else None
    for fed in [packet_of(start), packet] if start else [packet]:
        codec = demuxer.unused_codec(may_change=False)
        if fed is not packet:  # Concealing the rest would cost half as much as decoding it.
            codec.options |= {"ec": "0"}
        decoder = Decoder(codec, demuxer.setup, demuxer.file.tick, draft=True)
        with contextlib.nullcontext() if fed is packet else log.ignored():
            if frames := decoder.decode(fed, 0).frames + decoder.drain().frames:
                return frames[0][1], decoder
    return None, decoder


def from_header(
    demuxer: DirectDemuxer, index: FrameIndex, frame: av.VideoFrame, codec: av.VideoCodecContext
) -> FirstPicture | None:
    """Describe the video by a frame that is like its first. Return None if that has its own orientation."""
    if _orientation(frame):
        return None
    header, aspect = demuxer.header, demuxer.header.aspect or float(codec.sample_aspect_ratio or 1)
    names = {"codec": header.codec, "container": demuxer.container.name, "stream": header.stream}
    info = _info(frame, header.orientation, aspect, audio=header.audio, **names, **counted(index))
    return FirstPicture(info, [0, 0, 0, 0], traits_of(frame, codec))


def counted(index: FrameIndex) -> dict[str, Any]:
    """Return the fields of `VideoInfo` that an index makes exact."""
    return {
        "num_frames": len(index),
        "fps": len(index) / index.duration,
        "duration": index.duration,
        "start_time": index.start_time,
        "bit_rate": round(8 * index.stream_bytes / index.duration),
        "truncated": index.truncated,
    }


def _copy(packet: Packet) -> Packet:
    """Return a packet that no edit list hides, and whose timestamps the decoder may overwrite."""
    copy = packet_of(bytes(packet))
    copy.is_keyframe = packet.is_keyframe
    for side_data in packet.iter_sidedata():
        copy.set_sidedata(side_data)
    return copy


def _search(demuxer: Demuxer, decoder: Decoder) -> av.VideoFrame:
    complaint = None
    for packet in demuxer:
        if complaint and packet.is_keyframe:
            decoder.flush()  # After a bad packet, VP9's decoder may refuse all others until it is flushed.
        output = decoder.decode(packet, 0)
        complaint = complaint or output.complaint
        if output.frames:
            break
    else:
        output = decoder.drain()
    decoder.flush()
    if not output.frames:
        if feature := demuxer.container.missing_feature():
            raise Refusal("unsupported", f"this build of FFmpeg cannot decode {feature}")
        detail = f" ({complaint})" if complaint else ""
        raise Refusal("invalid", f"no frame of its video stream can be decoded{detail}")
    return output.frames[0][1]


def _info(frame: av.VideoFrame, orientation: tuple[int, bool], aspect: float, **others: Any) -> VideoInfo:
    is_sideways, transfer = orientation[0] % 180, _TRANSFERS.get(frame.color_trc)
    return VideoInfo(
        width=frame.height if is_sideways else frame.width,
        height=frame.width if is_sideways else frame.height,
        rotation=orientation[0],
        mirrored=orientation[1],
        sample_aspect_ratio=1 / aspect if is_sideways else aspect,
        pixel_format=frame.format.name,
        color_space=_SPACES.get(frame.colorspace),
        color_range=_RANGES.get(frame.color_range),
        color_primaries=_PRIMARIES.get(frame.color_primaries),
        color_transfer=transfer,
        interlaced=frame.interlaced_frame,
        hdr=transfer in HDR_TRANSFERS,
        **others,
    )


def _orientation(frame: av.VideoFrame) -> tuple[int, bool] | None:
    """`frame.rotation` misses flips."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return None
    a, b, _, c, d = struct.unpack_from("=5i", bytes(matrix))
    return orientation_of(a, b, c, d)


def _audio_track(demuxer: Demuxer) -> AudioInfo | None:
    stream = opening.best_audio_stream(demuxer.opened, demuxer.stream)
    if stream is None:
        return None
    codec, duration = stream.codec_context, demuxer.container.stated_audio_duration(stream)
    if codec is None:
        return AudioInfo(stream=stream.index, codec=None, sample_rate=None, channels=None, duration=duration)
    name, rate, channels = codec.codec.canonical_name, codec.sample_rate or None, codec.channels or None
    if name == "flac" and len(facts := codec.extradata or b"") == _FLAC_FACTS_BYTES:
        rate = int.from_bytes(facts[10:13]) >> 4 or rate  # An MP4's own field ends at 65,535.
    return AudioInfo(stream=stream.index, codec=name, sample_rate=rate, channels=channels, duration=duration)
