"""Decodes a range of an audio stream onto the video's clock.

`pieces` decodes the stream and notices lost data, with the help of `losses`. `assembler` lays the pieces out
in time, and refuses a range that a loss reaches into.
"""

import itertools
import math

import av

from ..demux import container
from ..ffmpeg.input import Input
from ..output.outbox import Outbox
from ..refusal import Refusal
from ..wire.messages import AudioRead, ReadAudio, Setup
from .assembler import Assembler
from .pieces import PieceReader

# Decoding from the start gives the very samples of a whole read, and this much of it costs little.
_SEEK_BEYOND_SECONDS = 30.0
# Codecs overlap their frames, and some keep a reservoir of bits.
_PREROLL_SECONDS = 1.0


def read(
    file: Input,
    request: ReadAudio,
    video_start: float | None,
    setup: Setup,
    outbox: Outbox,
    *,
    may_seek: bool = True,
) -> AudioRead:
    """Send interleaved float samples. Those never sent are silence."""
    with container.open_container(file, setup) as opened:
        stream = container.audio_stream(opened, request.stream)
        container.ignore_other_streams(opened, stream)
        reader = PieceReader(opened, stream, file, setup)
        pieces = reader.pieces()
        if (first := next(pieces, None)) is None:
            raise Refusal("invalid", "no sample of its audio stream can be decoded")
        origin = reader.origin
        offset = 0.0 if video_start is None else origin - video_start
        if _is_shifted_by_codec_delay(opened, stream, origin, offset):
            offset = 0.0
        rate, layout = request.sample_rate or first.frame.sample_rate, _layout(first.frame, request.channels)

        def position(time: float) -> int:
            return max(math.ceil((time - offset) * rate - 1e-6), 0)

        start = 0 if request.start is None else position(request.start)
        end = math.inf if request.end is None else position(request.end)
        mixing = {"rematrix_maxval": "1"} if request.keep_level else {}
        assembler = Assembler(layout, rate, start, end, outbox, mixing, origin=origin, offset=offset)
        is_far = may_seek and start / rate > _SEEK_BEYOND_SECONDS
        if is_far and reader.seek(origin + start / rate - _PREROLL_SECONDS):
            pieces = reader.pieces()
            first = next(pieces, None)
            if first is None or first.follows_loss:  # Damage before here may have moved what the index lists.
                return read(file, request, video_start, setup, outbox, may_seek=False)
        for piece in itertools.chain([first], pieces):
            assembler.add(piece)
            if assembler.is_complete:
                break
        else:
            assembler.finish(reader.stated_end_if_cut())
        assembler.flush()
    return AudioRead(rate, layout.nb_channels, offset + start / rate, assembler.length)


def _is_shifted_by_codec_delay(
    opened: av.container.InputContainer, stream: av.AudioStream, first_time: float, offset: float
) -> bool:
    """Older FFmpeg (5.1, say) makes room for Opus's lead-in twice, and so starts the video that late."""
    codec = stream.codec_context
    if opened.format.name != container.MATROSKA or codec.codec.canonical_name != "opus":
        return False
    return abs(first_time) < 0.001 and abs(offset + codec.delay / codec.sample_rate) < 0.001


def _layout(first: av.AudioFrame, channels: int | None) -> av.AudioLayout:
    if channels in (None, first.layout.nb_channels):
        return first.layout
    try:
        return av.AudioLayout(f"{channels}c")
    except ValueError:
        raise Refusal("argument", f"there is no standard layout of {channels} channels") from None
