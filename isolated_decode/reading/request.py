"""A request: the video that it is for, what is known of that video, and what is wanted from it.

A request is checked and seeded once, on the caller's thread. After that only its `OpenVideo` changes, and
only by gaining caches.
"""

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from isolated_decode_worker.wire.messages import FramesListed, FramesRead

from ..common import arguments, times
from ..common.interruptions import raise_if_interruption
from ..errors import VideoError
from ..frames import SeededView
from ..limits import Limits
from ..options import HIGHEST_SAMPLE_RATE, MOST_CHANNELS, Options
from ..results import VideoInfo
from ..scheduling.runtime import ClientCore
from ..sources import RangedSource, Source, SourceLike, Span, label_of, to_source, unwrapped
from ..supervisor import Pool, Slot
from .placement import OutputFormat

# From a view's number, a shape and a dtype to a contiguous array, or tensor if the result is on a GPU.
Allocate = Callable[[int, tuple[int, ...], Any], Any]

# See `internal.screening`.
Screen = Callable[[SourceLike, str, bool, float], object]
source_screen: ContextVar[Screen | None] = ContextVar("screen", default=None)

# It gets a video's label, and the seconds of each stage of one request.
Observer = Callable[[str, Mapping[str, float]], None]

_numbers = itertools.count()


@dataclass(frozen=True)
class Description:
    """What a worker has said of a stream, or of a segment of one. It is a `wire.timeline.Timeline`."""

    info: VideoInfo
    stream_info: VideoInfo  # A segment's `info` differs from it.
    margins: list[int]
    lost_frames: bool
    # Where in the stream a segment begins:
    first_frame: int = 0
    first_time: float = 0.0
    # Each is empty until it has been listed. A segment's timestamps always are.
    timestamp_bytes: bytes = b""
    keyframe_bytes: bytes = b""

    def __len__(self) -> int:
        return self.info.num_frames or 0

    @property
    def duration(self) -> float:
        return self.info.duration or 0.0

    @property
    def timestamps(self) -> Sequence[float]:
        return memoryview(self.timestamp_bytes).cast("d")

    @property
    def keyframes(self) -> Sequence[int]:
        return memoryview(self.keyframe_bytes).cast("q")

    @property
    def loss(self) -> str | None:
        """Why the frames found, however intact, are not all of the video's."""
        if not self.lost_frames:
            return None
        return "the file is cut off" if self.info.truncated else "frames are lost from the file"

    def listing(self, listed: FramesListed) -> "Description":
        return dataclasses.replace(self, timestamp_bytes=listed.timestamps, keyframe_bytes=listed.keyframes)

    def cut(self, listed: FramesListed) -> "Description":
        """Return the description of the stream's segment that has been listed."""
        assert listed.part
        part, stream, count = listed.part, self.stream_info, len(listed.timestamps) // 8
        if (audio := stream.audio) and audio.duration:
            left = max(audio.duration - part.start, 0.0)
            audio = dataclasses.replace(audio, duration=min(left, part.duration))
        info = dataclasses.replace(
            stream,
            num_frames=count,
            fps=count / part.duration,
            duration=part.duration,
            start_time=(stream.start_time or 0) + part.start,
            truncated=stream.truncated and part.first + count == stream.num_frames,
            audio=audio,
        )
        where = part.first, part.start
        return Description(info, stream, self.margins, part.lost_frames, *where).listing(listed)

    def into_stream(self, frames: bytes) -> bytes:
        """Number a segment's frames as the worker does, which knows only the whole stream."""
        return (np.frombuffer(frames, np.int64) + self.first_frame).tobytes()

    def out_of_stream(self, frames: bytes, reply: FramesRead) -> FramesRead:
        """`frames` are those of all the outputs, as the segment numbers them."""
        damaged = np.clip(np.frombuffer(reply.damaged, np.int64) - self.first_frame, 0, len(self))
        return dataclasses.replace(
            reply,
            timestamps=np.frombuffer(self.timestamp_bytes)[np.frombuffer(frames, np.int64)].tobytes(),
            damaged=damaged.tobytes(),
            missing=(np.frombuffer(reply.missing, np.int64) - self.first_frame).tobytes(),
        )


class OpenVideo:
    """One stream of a source, or a segment of one, with caches of what has been found out about it.

    It holds no worker and no descriptor, so it outlives crashes and forks.
    """

    def __init__(
        self, source: Source, stream: int | None, spans: tuple[Span, ...] = (), sighting: object = None
    ) -> None:
        self.source, self.stream, self.spans = source, stream, spans
        self.label = source.label + "".join(map(label_of, spans))
        self.sighting = sighting  # What `source_screen` returned for the source. Errors carry it.
        self.observer: Observer | None = None
        self.description: Description | None = None
        # By the key of the bytes that it describes. It is opaque here: only workers parse it.
        self.saved_index: dict[str, bytes] = {}
        self.number = next(_numbers)  # A worker keeps it open under this number.
        self.pool: Pool | None = None
        self.slot: Slot | None = None  # Of the worker that served it last.
        self.latest_format: OutputFormat | None = None

    @property
    def described(self) -> Description:
        assert self.description is not None
        return self.description

    @property
    def fetches(self) -> bool:
        return isinstance(self.source, RangedSource)

    def output_format(self, view: SeededView, limits: Limits) -> OutputFormat:
        """All the reads of a reader have the same options, so the latest format is kept."""
        latest, options = self.latest_format, view.options
        if latest is None or latest.options is not options or options.is_random:
            known = self.described
            latest = self.latest_format = OutputFormat(known.info, known.margins, options, view.seed, limits)
        return latest

    def close_in_worker(self) -> None:
        if self.pool and self.slot:
            self.pool.close_video(self.number, self.slot)

    def __reduce__(self) -> tuple[Any, ...]:
        known = self.description
        if known is not None and not self.spans:  # A worker lists them again sooner than they are pickled.
            known = dataclasses.replace(known, timestamp_bytes=b"", keyframe_bytes=b"")
        state = {"description": known, "saved_index": self.saved_index}
        return OpenVideo, (self.source, self.stream, self.spans), state


def take(
    core: ClientCore, source: SourceLike, options: Options, *, for_audio: bool = False, may_block: bool = True
) -> OpenVideo:
    """Turn a caller's source into an `OpenVideo`. This must run on the calling thread."""
    runtime, (whole, spans) = core.open_runtime(), unwrapped(source)
    video = OpenVideo(to_source(whole, runtime.storage, may_block=may_block), options.stream, spans)
    if screen := source_screen.get():
        is_for_main_video = options.stream is None and not for_audio
        video.sighting = screen(source, video.label, is_for_main_video, runtime.limits.stall)
    return video


def try_to_take(
    core: ClientCore, source: SourceLike, options: Options, **manner: bool
) -> OpenVideo | VideoError:
    """Like `take`, for a request whose errors are raised later."""
    try:
        return take(core, source, options, **manner)
    except VideoError as error:
        raise_if_interruption(error)
        return error


class ReadRequest(NamedTuple):
    video: OpenVideo
    views: Sequence[SeededView]
    options: Options  # For those that apply to all views alike.
    allocate: Allocate | None = None
    more_to_come: bool = False  # The worker keeps its decoder, ready to read on.
    frames_apart: bool = False  # A clip's data is a list of frames, each in memory of its own.


# If a source is bad, its error stands in for the request, and is raised when the result is due.
Prepared = ReadRequest | VideoError


def prepare(
    core: ClientCore,
    source: SourceLike,
    views: Sequence[SeededView],
    options: Options,
    allocate: Allocate | None = None,
) -> Prepared:
    video = try_to_take(core, source, options)
    return video if isinstance(video, VideoError) else ReadRequest(video, views, options, allocate)


@dataclass(frozen=True)
class AudioRequest:
    start: float | None
    end: float | None
    sample_rate: int | None
    channels: int | None
    stream: int | None = None
    keep_level: bool = True  # Scale a mix of channels so that it cannot leave [-1, 1].
    video_stream: int | None = None  # These three are as in `ReadAudio`.
    follows_joins: bool = False
    length: int | None = None

    @classmethod
    def checked(
        cls,
        start: float | None,
        end: float | None,
        rate: int | None,
        channels: int | None,
        stream: int | None,
    ) -> "AudioRequest":
        return cls(
            None if start is None else _time("start", start),
            None if end is None else _time("end", end),
            None if rate is None else arguments.count("sample_rate", rate, most=HIGHEST_SAMPLE_RATE),
            None if channels is None else arguments.count("channels", channels, most=MOST_CHANNELS),
            None if stream is None else arguments.count("stream", stream, least=0),
        )


def _time(name: str, value: float) -> float:
    return times.for_samples(times.checked(name, value))
