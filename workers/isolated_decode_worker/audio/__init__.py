"""Decodes a range of an audio stream onto the video's clock.

`pieces` decodes the stream and notices lost data, with the help of `losses`. `assembler` lays the pieces out
in time, and refuses a range that a loss reaches into. `seeking` skips to a range that lies far in, with the
help of `time_search` and `counting`. `video_start` finds where the video's clock begins. `listener` looks
for silence.
"""

import itertools
import math
from array import array
from collections.abc import Callable
from dataclasses import dataclass, field

import av

from ..demux import container
from ..ffmpeg import log
from ..ffmpeg.input import Input
from ..index.frame_index import FrameIndex
from ..output.outbox import Outbox
from ..refusal import Refusal
from ..wire.messages import AudioRead, ReadAudio, Setup
from .assembler import Assembler
from .listener import Listener
from .pieces import PieceReader
from .seeking import Seeker
from .video_start import video_start


@dataclass
class Notes:
    """What one read of a file has found out, and the next one need not."""

    video_start: float | None = None
    frame_positions: "array[int]" = field(default_factory=lambda: array("q"))


def read(
    file: Input,
    request: ReadAudio,
    notes: Notes,
    index_of: Callable[[int | None], FrameIndex],
    setup: Setup,
    outbox: Outbox,
    *,
    may_seek: bool = True,
) -> AudioRead:
    """Send interleaved float samples. Those never sent are silence."""
    with container.open_container(file, setup) as opened:
        stream, video = container.sound_and_picture(opened, request.stream, request.video_stream)
        container.ignore_other_streams(opened, stream)
        reader = PieceReader(opened, stream, file, setup)
        first_frame_time = notes.video_start if request.origin is None else request.origin
        if first_frame_time is None and video is not None and video.codec_context:
            first_frame_time = notes.video_start = video_start(file, setup, lambda: index_of(None).start_time)
            log.take_complaints()  # They are about the video.
        pieces = reader.pieces()
        if (first := next(pieces, None)) is None:
            raise Refusal("invalid", "no sample of its audio stream can be decoded")
        origin = reader.origin
        offset = 0.0 if first_frame_time is None else origin - first_frame_time
        if _is_shifted_by_codec_delay(opened, stream, origin, offset):
            offset = 0.0
        rate, layout = request.sample_rate or first.frame.sample_rate, _layout(first.frame, request.channels)

        def position(time: float) -> int:
            return max(math.ceil((time - offset) * rate - 1e-6), 0)

        start = 0 if request.start is None else position(request.start)
        end = math.inf if request.end is None else position(request.end)
        mixing = {"rematrix_maxval": "1"} if request.keep_level else {}
        listener = Listener(layout, rate) if request.only_listen else None
        assembler = Assembler(
            layout, rate, start, end, listener or outbox, mixing, origin=origin, offset=offset
        )
        seeker, pieces = Seeker(reader, first, file, notes.frame_positions), itertools.chain([first], pieces)
        if may_seek and seeker.is_worthwhile(start / rate):
            if (sought := seeker.pieces_from(start / rate)) is None:
                return read(file, request, notes, index_of, setup, outbox, may_seek=False)
            pieces = sought
        for piece in pieces:
            assembler.add(piece)
            if assembler.is_complete:
                break
        else:
            assembler.finish(reader.stated_end_if_cut())
        assembler.flush()
    sound = listener.seconds_of_sound if listener else 0.0
    return AudioRead(rate, layout.nb_channels, offset + start / rate, assembler.length, sound)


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
