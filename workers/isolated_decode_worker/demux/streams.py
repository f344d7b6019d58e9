"""A container's table of streams, as its header has it."""

from fractions import Fraction

import av
from av.stream import Stream

from ..ffmpeg.input import Input
from ..wire.messages import Setup, StreamHeader, StreamsListed
from . import container


def list_streams(file: Input, setup: Setup) -> StreamsListed:
    with container.open_container(file, setup, header_only=False) as opened:
        # The drop-in for torchcodec needs FFmpeg's choice of audio, which need not be the main track.
        video, audio = container.best_video_stream(opened), opened.streams.best("audio")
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
        is_cover=container.is_cover(stream),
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
