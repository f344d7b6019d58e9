"""Opening a file with FFmpeg, and listing and choosing its streams."""

import contextlib
import re
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, TypeVar

import av
from av.container import InputContainer
from av.stream import Disposition, Stream

from ..ffmpeg import decoder, diagnosis, log
from ..ffmpeg.input import Input, InputFile
from ..ffmpeg.versions import set_discarded
from ..refusal import Refusal
from ..wire.messages import Setup, StreamHeader, StreamsListed
from .formats import CLASSES, MP4, TRANSPORT_STREAM, recognised
from .mp4 import boxes

_FOLLOW_REFERENCES = {"concat", "dash", "hls", "image2", "imf", "lavfi",
                      "rtp", "rtsp", "sap", "sdp", "vobsub"}  # fmt: skip
_DRAW_TEXT_AS_VIDEO = {"adf", "bin", "idf", "tty", "xbin"}
_FORMATS = ",".join(sorted(set(av.formats_available) - _FOLLOW_REFERENCES - _DRAW_TEXT_AS_VIDEO))
_QUICKTIME_STARTS = (b"moov", b"mdat", b"wide", b"free")
_DTS_SYNCS = (b"\xff\x1f\0\xe8", b"\x1f\xff\xe8\0", b"\xfe\x7f\1\x80", b"\x7f\xfe\x80\1")
_ACCESSORY = Disposition.visual_impaired | Disposition.hearing_impaired | Disposition.descriptions
_ACCESSORY |= Disposition.comment | Disposition.clean_effects | Disposition.karaoke | Disposition.dependent
_HEADROOM_TO_OPEN, _BYTES_PER_SAMPLE = 24 << 20, 96

_StreamT = TypeVar("_StreamT", bound=Stream)


def open_container(file: Input, setup: Setup, *, header_only: bool = True) -> InputContainer:
    options = {"protocol_whitelist": "none", **decoder.options_for(setup)}
    head = file.read_at(0, 12)
    known = recognised(head)
    if known is None:
        options["format_whitelist"] = _FORMATS
    elif header_only:
        options |= CLASSES[known].quick_options
    if file.read_at(8, 4) == b"WAVE" and not _may_hide_dts(file):
        options["max_probe_packets"] = "2"  # FFmpeg would try every format on 32, which takes tens of ms.
    has_boxes = known == MP4 or head[4:8] in _QUICKTIME_STARTS
    if has_boxes and file.present is not None:
        boxes.require_movie(file)
    # Where an allocation for its index fails, FFmpeg goes on with fewer frames, or crashes.
    samples = boxes.count_samples(file) if has_boxes else 0
    diagnosis.require_headroom(_HEADROOM_TO_OPEN + _BYTES_PER_SAMPLE * samples)
    log.take_complaints()
    try:
        # Tags are not always UTF-8.
        return av.open(InputFile(file), "r", format=known, options=options, metadata_errors="replace")
    except MemoryError:
        raise
    except av.FFmpegError as error:
        complaints = log.take_complaints()
        diagnosis.rule_out_limits(complaints, setup)
        raise diagnosis.why_unreadable(file, error, complaints) from None


def _may_hide_dts(file: Input) -> bool:
    """A WAV from a surround CD claims to be PCM, and may begin with silence."""
    head = file.read_at(0, 512 << 10)
    return any(sync in head for sync in _DTS_SYNCS)


def is_cover(stream: Stream) -> bool:
    return bool(stream.disposition & (Disposition.attached_pic | Disposition.timed_thumbnails))


def best_video_stream(container: InputContainer, beside: Stream | None = None) -> av.VideoStream | None:
    """Return the largest of those that are marked as default, in the programme of the stream `beside` it."""
    streams = _of_programme(container, container.streams.video, beside)
    return max((stream for stream in streams if not is_cover(stream)), key=_video_merit, default=None)


def video_stream(container: InputContainer, index: int | None) -> av.VideoStream:
    if index is not None:
        return _decodable(_numbered(container.streams.video, index, "video"))
    best = best_video_stream(container)
    if best is None and container.streams.audio:
        cover = " and cover art" if container.streams.video else ""
        raise Refusal("invalid", f"it has no video stream: it is audio only{cover}")
    if best is None:
        raise Refusal("invalid", "it has no video stream")
    return _decodable(best)


def best_audio_stream(container: InputContainer, beside: Stream | None) -> av.AudioStream | None:
    """Return the main track in the programme of the stream `beside` it. Among equals, that is the first."""
    return max(_of_programme(container, container.streams.audio, beside), key=_audio_merit, default=None)


def sound_and_picture(
    container: InputContainer, audio_index: int | None, video_index: int | None
) -> tuple[av.AudioStream, av.VideoStream | None]:
    """Return an audio stream, and the video stream whose clock it goes by. Either may be given by number."""
    if not container.streams.audio:
        raise Refusal("no_audio", "it has no audio stream")
    audio = None if audio_index is None else _numbered(container.streams.audio, audio_index, "audio")
    video = best_video_stream(container, audio)
    if video_index is not None:
        video = _numbered(container.streams.video, video_index, "video")
    if (audio := audio or best_audio_stream(container, video)) is None:
        raise Refusal("no_audio", "the programme of its video has no audio stream")
    return _decodable(audio), video


def _of_programme(
    container: InputContainer, streams: tuple[_StreamT, ...], member: Stream | None
) -> tuple[_StreamT, ...]:
    """Leave out the streams that a broadcast lists only in other programmes than this member's."""
    if member is None or not streams or container.format.name != TRANSPORT_STREAM:
        return streams
    # PyAV shows the programmes only in FFmpeg's description of the file.
    description = container.dumps_format()  # type: ignore[attr-defined]
    sections = re.split(r"(?m)^ *Program \d", description.partition(" No Program\n")[0])[1:]
    programmes = [set(map(int, re.findall(r"(?m)^ *Stream #0:(\d+)", section))) for section in sections]
    own = set[int]().union(*(programme for programme in programmes if member.index in programme))
    others = set[int]().union(*programmes) - own if own else ()
    return tuple(stream for stream in streams if stream.index not in others)


def ignore_other_streams(container: InputContainer, wanted: Stream) -> None:
    for stream in container.streams:
        if stream.index != wanted.index:
            set_discarded(stream, True)


def packets(container: InputContainer, *streams: Stream) -> "Iterator[av.Packet[Any]]":
    """Like `demux`, which at the end may raise IndexError for a stream that began after the header."""
    with contextlib.suppress(IndexError):
        yield from container.demux(*streams)


def end_of_all_streams(file: Input, setup: Setup) -> tuple[int, float]:
    """Read every packet, and return the position and the time at which the last one ends."""
    position, seconds = 0, 0.0
    with open_container(file, setup) as opened, contextlib.suppress(av.FFmpegError):
        for packet in packets(opened):
            position = max(position, (packet.pos or 0) + packet.size)
            time = packet.dts if packet.pts is None else packet.pts
            if time is not None and packet.time_base:
                seconds = max(seconds, float((time + (packet.duration or 0)) * packet.time_base))
    return position, seconds


def refuse_if_encrypted(stream: _StreamT, packet: "av.Packet[_StreamT]") -> None:
    if packet.has_sidedata("encryption_info") or "enc_key_id" in stream.metadata:
        raise Refusal("unsupported", f"its {stream.type} stream is encrypted (DRM)")


def _video_merit(stream: av.VideoStream) -> tuple[int, ...]:
    if (codec := stream.codec_context) is None:
        return ()
    return bool(stream.disposition & Disposition.default), codec.width * codec.height, codec.bit_rate or 0


def _audio_merit(stream: av.AudioStream) -> tuple[int, ...]:
    if (codec := stream.codec_context) is None:
        return ()
    # A broadcast may list a track of which it sends no packet. Its rate is then unknown.
    is_main, is_default = not stream.disposition & _ACCESSORY, bool(stream.disposition & Disposition.default)
    return bool(codec.sample_rate), is_main, is_default, codec.sample_rate


def _numbered(streams: tuple[_StreamT, ...], index: int, kind: str) -> _StreamT:
    for stream in streams:
        if stream.index == index:
            return stream
    choices = [stream.index for stream in streams] or "none"
    raise Refusal("invalid", f"it has no {kind} stream number {index} (its {kind} streams: {choices})")


def _decodable(stream: _StreamT) -> _StreamT:
    if stream.codec_context is None:
        raise Refusal("unsupported", f"this build of FFmpeg has no decoder for its {stream.type} codec")
    return stream


def list_streams(file: Input, setup: Setup) -> StreamsListed:
    with open_container(file, setup, header_only=False) as opened:
        # The drop-in for torchcodec needs FFmpeg's choice of audio, which need not be the main track.
        video, audio = best_video_stream(opened), opened.streams.best("audio")
        return StreamsListed(
            [_header(stream) for stream in opened.streams],
            best_video=None if video is None else video.index,
            best_audio=None if audio is None else audio.index,
            duration=opened.duration / av.time_base if opened.duration else None,
            bit_rate=opened.bit_rate or None,
        )


def _header(stream: Stream) -> StreamHeader:
    codec, time_base = stream.codec_context, stream.time_base or Fraction(1, av.time_base)
    audio = codec if isinstance(codec, av.AudioCodecContext) else None
    rate = stream.average_rate if isinstance(stream, av.VideoStream) else None
    return StreamHeader(
        index=stream.index,
        kind=stream.type,
        is_cover=is_cover(stream),
        codec=codec.codec.canonical_name if codec else None,
        time_base_numerator=time_base.numerator,
        time_base_denominator=time_base.denominator,
        start_time=None if stream.start_time is None else float(stream.start_time * time_base),
        duration=None if stream.duration is None else float(stream.duration * time_base),
        frames=stream.frames or None,
        average_rate=float(rate) if rate else None,
        bit_rate=codec.bit_rate if codec else None,
        sample_rate=audio.sample_rate if audio else None,
        channels=audio.channels if audio else None,
        sample_format=audio.format.name if audio and audio.format else None,
    )
