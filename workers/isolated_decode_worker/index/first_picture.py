"""What a video's header and its first picture say about it."""

import math
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import av

from ..bitstream import Syntax
from ..containers import opening
from ..containers.demuxer import Demuxer
from ..ffmpeg import log
from ..ffmpeg.decoder import Decoder, Output, Packet, packet_of
from ..ffmpeg.margins import margins_of
from ..gpu.nvdec import Traits, traits_of
from ..packets import PacketTable
from ..refusal import Refusal, check_pixels
from ..wire.info import HDR_TRANSFERS, AudioInfo, VideoInfo

# The numbers of ITU-T H.273, with FFmpeg's names.
_SPACES = {0: "gbr", 1: "bt709", 4: "fcc", 5: "bt470bg", 6: "smpte170m", 7: "smpte240m", 8: "ycgco",
           9: "bt2020nc", 10: "bt2020c", 11: "smpte2085", 14: "ictcp"}  # fmt: skip
_PRIMARIES = {1: "bt709", 4: "bt470m", 5: "bt470bg", 6: "smpte170m", 7: "smpte240m", 8: "film", 9: "bt2020",
              10: "smpte428", 11: "smpte431", 12: "smpte432", 22: "ebu3213"}  # fmt: skip
_TRANSFERS = {1: "bt709", 4: "bt470m", 5: "bt470bg", 6: "smpte170m", 7: "smpte240m", 8: "linear", 9: "log100",
              10: "log316", 11: "iec61966-2-4", 12: "bt1361e", 13: "iec61966-2-1", 14: "bt2020-10",
              15: "bt2020-12", 16: "smpte2084", 17: "smpte428", 18: "arib-std-b67"}  # fmt: skip
_RANGES = {1: "tv", 2: "pc"}
_LONGEST_HEAD_START = 24
LEAST_BYTES_TO_CUT_SHORT = 2000


@dataclass
class FirstPicture:
    info: VideoInfo  # Its frame count and times are only the header's claims.
    margins: list[int]  # What the container says to crop, as in `Described`.
    traits: Traits
    reorder_depth: int  # How many frames the decoder holds back to show them in order.
    is_of_first_packet: bool
    # A decoder that a read can go on with, and what each packet that it was fed gave.
    decoder: Decoder | None = None
    outputs: Sequence[Output] = ()
    is_drained: bool = True  # Then the decoder has no pictures left to go on from.


def first_packet(demuxer: Demuxer) -> Packet:
    check_pixels(demuxer.stream.width, demuxer.stream.height, demuxer.setup)
    packet = demuxer.peek()
    if packet is None:
        raise Refusal("invalid", "its video stream holds no frames")
    opening.refuse_if_encrypted(demuxer.stream, packet)
    return packet


def first_frame_tags(demuxer: Demuxer, syntax: Syntax, packet: Packet) -> FirstPicture | None:
    """Decode only the first bytes of the first picture. The frame has all its tags, but nearly no pixels.

    Return None where that saves little, or the codec's decoder would not give such a frame.
    """
    codec = demuxer.stream.codec_context
    if packet.size < LEAST_BYTES_TO_CUT_SHORT or not demuxer.container.has_codec_header:
        return None
    if not (start := syntax.start_of_picture(bytes(packet))):
        return None
    codec.options = {"ec": "0"}  # Concealing the rest would cost half as much as decoding it.
    decoder = Decoder(codec, demuxer.setup, demuxer.file.tick, draft=True)
    with log.ignored():
        frames = decoder.decode(packet_of(start), 0).frames + decoder.drain().frames
    if not frames:
        demuxer.reopen()
        return None
    return FirstPicture(*_described(demuxer, frames[0][1]), codec.reorder_depth, is_of_first_packet=True)


def first_picture(
    demuxer: Demuxer, table: PacketTable | None = None, threads: int = 1, *, reads_on: bool = False
) -> FirstPicture:
    """Decode one frame from an unused demuxer: size and orientation are certain only on a frame.

    A decoder holds a frame back until it is drained or fed more. If a read goes on from here, it is fed more.
    """
    decoder = Decoder(demuxer.stream.codec_context, demuxer.setup, demuxer.file.tick, threads)
    outputs = _feed_on(_first_packets(demuxer, table), decoder) if reads_on else []
    if is_drained := not outputs:
        packet = next(_first_packets(demuxer, table), None) or _copy(first_packet(demuxer))
        fed, drained = decoder.decode(packet, 0), decoder.drain()
        output = Output(fed.frames + drained.frames, fed.complaint or drained.complaint)
        outputs = [output] if output.frames else []
    described = _described(demuxer, outputs[-1].frames[0][1] if outputs else _search(demuxer, decoder))
    return FirstPicture(*described, decoder.codec.reorder_depth, bool(outputs), decoder, outputs, is_drained)


def _first_packets(demuxer: Demuxer, table: PacketTable | None) -> Iterator[Packet]:
    """Yield them as a read would get them. A direct table may divide the stream otherwise than FFmpeg."""
    for number in range(min(_LONGEST_HEAD_START, len(table)) if table else _LONGEST_HEAD_START):
        is_direct = table and table.is_direct
        if (packet := demuxer.fetch(table, number) if table and is_direct else demuxer.peek(number)) is None:
            return
        yield packet if is_direct else _copy(packet)


def _feed_on(packets: Iterator[Packet], decoder: Decoder) -> list[Output]:
    outputs: list[Output] = []
    for packet in packets:
        outputs.append(output := decoder.decode(packet, len(outputs)))
        if output.frames and output.frames[0][0] == 0 and not output.complaint:
            return outputs
        if output.frames or output.complaint:
            break
    decoder.flush()
    return []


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


def _described(demuxer: Demuxer, frame: av.VideoFrame) -> tuple[VideoInfo, list[int], Traits]:
    margins = margins_of(demuxer.stream, frame.width, frame.height)
    return _info(demuxer, frame), margins, traits_of(frame, demuxer.stream.codec_context)


def _info(demuxer: Demuxer, frame: av.VideoFrame) -> VideoInfo:
    stream, codec = demuxer.stream, demuxer.stream.codec_context
    rotation, mirrored = _orientation(frame)
    aspect = float(stream.sample_aspect_ratio or codec.sample_aspect_ratio or 1)
    is_sideways = rotation % 180
    return VideoInfo(
        num_frames=stream.frames if 0 < stream.frames <= (demuxer.setup.max_frames or math.inf) else None,
        fps=float(stream.average_rate) if stream.average_rate else None,
        duration=demuxer.container.stated_duration(stream),
        start_time=None,
        width=frame.height if is_sideways else frame.width,
        height=frame.width if is_sideways else frame.height,
        rotation=rotation,
        mirrored=mirrored,
        sample_aspect_ratio=1 / aspect if is_sideways else aspect,
        codec=codec.codec.canonical_name,
        container=demuxer.container.name,
        pixel_format=frame.format.name,
        bit_rate=codec.bit_rate,
        color_space=_SPACES.get(frame.colorspace),
        color_range=_RANGES.get(frame.color_range),
        color_primaries=_PRIMARIES.get(frame.color_primaries),
        color_transfer=_TRANSFERS.get(frame.color_trc),
        truncated=None,
        stream=stream.index,
        audio=_audio_track(demuxer),
        interlaced=frame.interlaced_frame,
        hdr=_TRANSFERS.get(frame.color_trc) in HDR_TRANSFERS,
    )


def _orientation(frame: av.VideoFrame) -> tuple[int, bool]:
    """Return the clockwise turn that follows an optional left-right flip. `frame.rotation` misses flips."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 0, False
    a, b, _, c, d = struct.unpack_from("=5i", bytes(matrix))
    mirrored = a * d < b * c
    if mirrored:
        a, b = -a, -b
    return round(math.atan2(b, a) / (math.pi / 2)) % 4 * 90, mirrored


def _audio_track(demuxer: Demuxer) -> AudioInfo | None:
    stream = opening.best_audio_stream(demuxer.opened, demuxer.stream)
    if stream is None:
        return None
    codec, duration = stream.codec_context, demuxer.container.stated_audio_duration(stream)
    if codec is None:
        return AudioInfo(stream=stream.index, codec=None, sample_rate=None, channels=None, duration=duration)
    name, rate, channels = codec.codec.canonical_name, codec.sample_rate or None, codec.channels or None
    return AudioInfo(stream=stream.index, codec=name, sample_rate=rate, channels=channels, duration=duration)
