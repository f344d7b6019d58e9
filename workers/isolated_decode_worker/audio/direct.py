"""The direct way to a short range of a plain FLAC file, which opens no demuxer.

FFmpeg's parser checks ten frames before it hands out one, which costs more than decoding a second. The
decoder checks each frame's checksum anyway. At any doubt, the careful way takes over.
"""

import math

import av

from ..containers.flac import Flac
from ..ffmpeg import log
from ..ffmpeg.input import Input
from ..output.outbox import Outbox
from ..wire.messages import AudioRead, ReadAudio
from .assembler import RESAMPLER_REACH_SAMPLES, Assembler, samples_of
from .clock import Clock
from .mixing import layout_of
from .pieces import STRICT_DECODING, Piece

_LATEST_SECONDS = 1e9


def read(file: Input, request: ReadAudio, outbox: Outbox) -> AudioRead | None:
    """Return None, having sent nothing, unless all is as expected."""
    is_plain = not (request.stream or request.only_listen) and request.origin is None
    if not is_plain or request.end is None or request.end > _LATEST_SECONDS:
        return None
    if not (own_rate := (flac := Flac("flac", file)).sample_rate):
        return None
    rate = request.sample_rate or own_rate
    start, end = samples_of(request, rate, 0.0)
    reach = 0 if rate == own_rate else 2 * RESAMPLER_REACH_SAMPLES * own_rate // min(rate, own_rate)
    first, last = max(start * own_rate // rate - reach, 0), math.ceil(end * own_rate / rate) + reach
    if start >= end or (run := flac.run_around(first, last)) is None:
        return None
    codec, packet = av.CodecContext.create("flac", "r"), av.Packet(len(run.data))
    assert isinstance(codec, av.AudioCodecContext)
    codec.extradata, codec.options, codec.thread_count = flac.stream_info, dict(STRICT_DECODING), 1
    packet.update(run.data)
    log.take_complaints()
    try:
        frames = codec.decode(packet)
    except av.FFmpegError:
        return None
    is_whole = sum(frame.samples for frame in frames) == run.samples and not log.take_complaints()
    if not is_whole or any(frame.sample_rate != own_rate for frame in frames):
        return None
    layout, clock = layout_of(frames[0], request.channels), Clock(iter(()), 0.0, None)
    assembler = Assembler(layout, rate, start, end, outbox, clock, keep_level=request.keep_level, offset=0.0)
    for frame in frames:
        time = run.first_sample / own_rate if frame is frames[0] else None
        assembler.add(Piece(frame, time, frame.samples / own_rate, None, True, False, is_placed=True))
    assembler.flush()
    return AudioRead(rate, layout.nb_channels, start / rate, assembler.length)
