"""Opening a container and choosing its streams."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any, TypeVar

import av
from av.container import InputContainer
from av.stream import Discard, Disposition, Stream

from ..ffmpeg import decoder, diagnosis, log
from ..ffmpeg.input import Input, InputFile
from ..refusal import Refusal
from ..wire.messages import Setup
from . import boxes

MP4, MATROSKA, TRANSPORT_STREAM = "mov,mp4,m4a,3gp,3g2,mj2", "matroska,webm", "mpegts"
AVI, FLV = "avi", "flv"

_FOLLOW_REFERENCES = {"concat", "dash", "hls", "image2", "imf", "lavfi",
                      "rtp", "rtsp", "sap", "sdp", "vobsub"}  # fmt: skip
_DRAW_TEXT_AS_VIDEO = {"adf", "bin", "idf", "tty", "xbin"}
_FORMATS = ",".join(sorted(set(av.formats_available) - _FOLLOW_REFERENCES - _DRAW_TEXT_AS_VIDEO))
# The headers of MP4 and Matroska say all we need. Left alone, FFmpeg would decode frames to learn more.
_HEADER_ONLY = {"codec_whitelist": "none", "probesize": "32"}
_STATED_RATE = {"fpsprobesize": "0"}  # An AVI's header lacks much, but FFmpeg need not time its first frames.
_SIGNATURES = {
    MP4: re.compile(rb"(?s)....ftyp"),
    MATROSKA: re.compile(rb"\x1a\x45\xdf\xa3"),
    AVI: re.compile(rb"(?s)RIFF....AVI "),
}
_QUICKTIME_STARTS = (b"moov", b"mdat", b"wide", b"free")
_DTS_SYNCS = (b"\xff\x1f\0\xe8", b"\x1f\xff\xe8\0", b"\xfe\x7f\1\x80", b"\x7f\xfe\x80\1")
_ACCESSORY = Disposition.visual_impaired | Disposition.hearing_impaired | Disposition.descriptions
_ACCESSORY |= Disposition.comment | Disposition.clean_effects | Disposition.karaoke | Disposition.dependent
_HEADROOM_TO_OPEN, _BYTES_PER_SAMPLE = 24 << 20, 96

_StreamT = TypeVar("_StreamT", bound=Stream)


def open_container(file: Input, setup: Setup, *, header_only: bool = True) -> InputContainer:
    options = {"protocol_whitelist": "none", **decoder.options_for(setup)}
    head = file.read_at(0, 12)
    known = next((name for name, signature in _SIGNATURES.items() if signature.match(head)), None)
    if known is None:
        options["format_whitelist"] = _FORMATS
    elif header_only:
        options |= _STATED_RATE if known == AVI else _HEADER_ONLY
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
    sections = re.split(r"(?m)^ *Program \d", container.dumps_format().partition(" No Program\n")[0])[1:]
    programmes = [set(map(int, re.findall(r"(?m)^ *Stream #0:(\d+)", section))) for section in sections]
    own = set[int]().union(*(programme for programme in programmes if member.index in programme))
    others = set[int]().union(*programmes) - own if own else ()
    return tuple(stream for stream in streams if stream.index not in others)


def ignore_other_streams(container: InputContainer, wanted: Stream) -> None:
    for stream in container.streams:
        if stream.index != wanted.index:
            stream.discard = Discard.all


def packets(container: InputContainer, *streams: Stream) -> "Iterator[av.Packet[Any]]":
    """Like `demux`, which at the end may raise IndexError for a stream that began after the header."""
    with contextlib.suppress(IndexError):
        yield from container.demux(*streams)


def refuse_if_encrypted(stream: _StreamT, packet: "av.Packet[_StreamT]") -> None:
    if packet.has_sidedata("encryption_info") or "enc_key_id" in stream.metadata:
        raise Refusal("unsupported", f"its {stream.type} stream is encrypted (DRM)")


def _video_merit(stream: av.VideoStream) -> tuple[int, ...]:
    if (codec := stream.codec_context) is None:
        return ()
    return bool(stream.disposition & Disposition.default), codec.width * codec.height, codec.bit_rate or 0


def _audio_merit(stream: av.AudioStream) -> tuple[bool, ...]:
    if (codec := stream.codec_context) is None:
        return ()
    # A broadcast may list a track of which it sends no packet. Its rate is then unknown.
    is_main, is_default = not stream.disposition & _ACCESSORY, bool(stream.disposition & Disposition.default)
    return bool(codec.sample_rate), is_main, is_default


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
