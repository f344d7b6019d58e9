"""Every message that crosses the channel.

    parent                              worker
    Setup + arena, lifeline       ->
                                  <-    Ready
    a request + the video's fd    ->
                                  <-    Chunk        (any number, each answered by Released)
                                  <-    the request's reply, Failure or Needs

Long lists of numbers travel as `bytes` of native int64 or float64.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar, dataclass_transform

from .fields import sendable
from .info import VideoInfo

FailureKind = Literal[
    "source", "invalid", "archive", "no_audio", "unsupported", "damaged", "range", "limit", "argument"
]
Culprit = Literal["file", "request"]  # The container itself, or a crop, a size or a correction.
PIXEL_BYTES = {"rgb24": 3, "bgr24": 3, "gray": 1, "rgb48": 6, "gray16": 2}
# The pixel formats that may cross as NV12, or as P010, its twin with 10 bits at the top of 16.
NV12_OF = {"yuv420p": "nv12", "yuvj420p": "nv12", "yuv420p10le": "p010le"}
SAMPLE_BYTES = 4
MAX_SAVED_INDEX_BYTES, MAX_RANGES = 64 << 20, 4096
# Exit codes, for states in which the worker is in no shape to send a message.
OUT_OF_MEMORY, DEVICE_FAILED, DEVICE_FULL = 86, 87, 88

_Class = TypeVar("_Class")


@dataclass_transform(field_specifiers=(field,))
def _message(kind: type[_Class]) -> type[_Class]:
    # Each generated method is compiled at import, which a starting worker waits for.
    return sendable(dataclass(slots=True, eq=False, repr=False, match_args=False)(kind))


class Unmet(Exception):
    """The arithmetic that both sides share finds that a video cannot give what was asked for."""

    def __init__(
        self, kind: Literal["range", "crop", "margins", "max_output", "max_pixels"], message: str
    ) -> None:
        super().__init__(kind, message)
        self.kind, self.message = kind, message


# Parts of messages


@_message
class Window:
    """The part of the request's descriptor that holds the video."""

    key: str  # Equal keys mean equal bytes.
    offset: int
    size: int
    present: bytes | None = None  # Of an on-demand source, the `Ranges` that have been fetched so far.


@_message
class VideoHandle:
    window: Window
    stream: int | None = None
    number: int | None = None  # The worker keeps the video open under this number, with a cursor.
    threads: int = 1
    may_ask_for_index: bool = False  # The parent may have a saved index, which is large and seldom needed.
    saved_index: bytes | None = None  # Once the worker has asked. It is empty if the parent has none.


@_message
class Nv12Part:
    """A box of the decoded frame, with even edges, and the frames of which the parent can convert it."""

    left: int
    top: int
    width: int
    height: int
    layout: str  # A value of NV12_OF.
    frame_width: int
    frame_height: int
    matrix: int
    is_full_range: bool

    @property
    def sample_bytes(self) -> int:
        return 1 if self.layout == "nv12" else 2


@_message
class PictureFormat:
    """A box of the frame, as it would be at the scaled size. All is in the stored orientation."""

    scaled_width: int
    scaled_height: int
    left: int
    top: int
    width: int
    height: int
    pixel_format: str
    interpolation: str | None  # None if the caller asked for no resizing, and so for exactly PyAV's pixels.
    bicubic_chroma: bool = False  # Upsample chroma with bicubic, whatever its siting, as torchcodec does.
    resized_box: list[int] | None = None  # A width and a height. Then only the box is scaled, to that size.
    tone_map: bool = False  # These two leave alone the frames that do not need them.
    deinterlace: bool = False
    nv12: Nv12Part | None = None  # Where a frame allows it, send this instead of the finished picture.

    def planes(self) -> list[tuple[int, int]]:
        """Return the number of rows in each plane, and the bytes in a row. A frame comes in just one.

        The first holds finished pictures. The second holds NV12: the rows of luma, and then those of chroma.
        """
        width, height = self.resized_box or (self.width, self.height)
        planes = [(height, width * PIXEL_BYTES[self.pixel_format])]
        if part := self.nv12:
            planes.append((part.height * 3 // 2, part.width * part.sample_bytes))
        return planes


@_message
class Output:
    frames: bytes  # Rising, without repeats.
    picture: PictureFormat


@_message
class StreamHeader:
    """What the container claims about one stream. Times are in seconds."""

    index: int
    kind: str  # "video", "audio", "subtitle", "data" or "attachment"
    is_cover: bool
    codec: str | None
    time_base_numerator: int
    time_base_denominator: int
    start_time: float | None
    duration: float | None
    frames: int | None
    average_rate: float | None
    bit_rate: int | None
    sample_rate: int | None
    channels: int | None
    sample_format: str | None


@_message
class Rows:
    """Rows in the arena: lines of a picture, or audio samples with a value for each channel."""

    plane: int  # The planes of all the request's outputs are numbered in order. Audio has one.
    item: int  # Which of that output's frames; 0 for audio.
    first: int
    count: int
    row_bytes: int
    offset: int
    stride: int
    items: int = 1  # The same rows of so many frames from `item` on, one after another.


@_message
class Watched:
    """What the detectors saw in the intact frames. The first three are shares, from 0 to 1."""

    black: float
    frozen: float
    borders: float
    shots: bytes  # The first frame of each, and the frame after its last.
    # These have an entry for every frame.
    timestamps: bytes
    marks: bytes  # 1 stands for black, and 2 for frozen.
    steps: bytes  # How far it is from the frame before, in quarters of a grey level.


@_message
class Part:
    """Where a segment lies in its stream."""

    first: int
    start: float
    duration: float
    lost_frames: bool


@_message
class FirstRead:
    """What the parent will ask for once it knows the video.

    The worker runs the parent's own arithmetic on this. If that meets no error, it takes the `ReadFrames`
    that would come next as sent, under the next id. So a read costs one message.
    """

    views: list[Any]  # For each, what `selections.choose` and `placement.place` take.
    most_bytes: float
    salvage: bool
    draft: bool
    lists: bool  # Whether to list the frames too, with these two as in `ListFrames`.
    keyframes: bool
    spans: list[Any] | None


# From the parent


@_message
class Setup:
    threads: int  # The most that a request may ask for.
    memory: int | None
    max_pixels: int | None
    max_frames: int | None
    sandbox: bool
    device: int | None = None  # The CUDA device to decode on.
    reuse_gpu_decoders: bool = False


@_message
class Describe:
    video: VideoHandle
    exact: bool
    wants_index: bool = False  # Send an index that is worth saving, even if the worker had it already.
    read: FirstRead | None = None


@_message
class ListFrames:
    video: VideoHandle
    num_frames: int
    keyframes: bool = True  # They come unasked too, unless that would cost fetching.
    spans: list[Any] | None = None  # List only this segment, as `timeline.cut` takes it.


@_message
class ReadFrames:
    """Decode each frame once, however many outputs want it."""

    video: VideoHandle
    num_frames: int
    outputs: list[Output]
    salvage: bool  # Send whatever picture a damaged frame gives.
    more_to_come: bool  # Leave the decoder ready to read on.
    draft: bool = False  # Pixels may be inexact, if that is faster.
    # Look for damage in the whole video too: in every packet, or by decoding every frame.
    check: Literal["packets", "decode"] | None = None
    watch: bool = False  # Show the detectors each frame of such a decode.


@_message
class ListStreams:
    window: Window


@_message
class ReadAudio:
    window: Window
    stream: int | None
    start: float | None
    end: float | None
    sample_rate: int | None
    channels: int | None
    keep_level: bool = True  # Scale a mix of channels so that it cannot leave [-1, 1].
    video_stream: int | None = None  # The one whose programme and clock the sound goes by.
    follows_joins: bool = False  # Index the video first, to place each of several recordings by its picture.
    length: int | None = None  # End at most so many samples after `start`.
    origin: float | None = None  # The container's time for the first frame, if the parent knows it.
    only_listen: bool = False  # Send no samples, and say when there is sound.


@_message
class CloseVideo:
    """A notice. It gets no reply."""

    number: int


@_message
class Released:
    """The oldest chunk has been copied out, so its buffer is free."""


# From the worker


@_message
class Ready:
    layers: list[str]
    missing: list[str]  # "layer: reason"
    av_version: str
    ffmpeg_version: str
    device_problem: str | None
    device_codecs: list[str]
    device_bytes: int


@_message
class FramesListed:
    timestamps: bytes
    keyframes: bytes  # Empty if they are left out.
    part: Part | None = None  # Then frames and times count within that segment.


@_message
class Described:
    info: VideoInfo
    lost_frames: bool
    saved_index: bytes | None
    # The container's crop, at the top, bottom, left and right of the frames as stored. Empty if unknown.
    margins: list[int] = field(default_factory=lambda: [0, 0, 0, 0])
    listed: FramesListed | None = None
    reading: bytes | None = None  # If it goes on to the `FirstRead`, the frames of each output in turn.
    seconds: float = 0.0  # Before it began to decode.


@_message
class Chunk:
    rows: list[Rows]


@_message
class FramesRead:
    timestamps: bytes  # Of each output's frames, one output after another.
    damaged: bytes  # Start and stop of each range of damaged frames that reaches in among those looked at.
    cause: str | None
    fallback_reason: str | None = None  # Why a worker with a GPU decoded in software.
    missing: bytes = b""  # The damaged frames for which no picture was sent.
    rows: list[Rows] = field(default_factory=list)  # The last ones, which thus need no message of their own.
    watched: Watched | None = None
    why_careful: str | None = None  # None if the read went the direct way.


@_message
class StreamsListed:
    streams: list[StreamHeader]
    best_video: int | None
    best_audio: int | None
    duration: float | None
    bit_rate: int | None


@_message
class AudioRead:
    sample_rate: int
    channels: int
    start: float
    length: int  # In samples. It may end in silence that was not sent.
    sounds: bytes = b""  # With `only_listen`, the times at which a sound starts and ends, in turn.
    has_joins: bool = False  # The samples are void. The request has to be made with `follows_joins`.


@_message
class Needs:
    """The request is given up for lack of input. The parent supplies that, and sends the request again."""

    ranges: bytes = b""  # `Ranges` of the window.
    index: bool = False


@_message
class Failure:
    kind: FailureKind
    message: str
    limit: Literal["max_pixels", "max_frames"] | None
    blame: Culprit | None = None  # None stands for the stream that was asked for.


Request = Describe | ListFrames | ReadFrames | ListStreams | ReadAudio
Reply = Described | FramesListed | FramesRead | StreamsListed | AudioRead | Needs | Failure
Message = Setup | Ready | Request | Chunk | Released | Reply | CloseVideo


def rgb_stride(width: int) -> int:
    """Return how far apart rows of RGB lie, if SIMD code has written them."""
    return -width // 32 * -96


def window_of(request: Request) -> Window:
    return request.window if isinstance(request, ListStreams | ReadAudio) else request.video.window


def with_window(request: Request, window: Window) -> Request:
    if isinstance(request, ListStreams | ReadAudio):
        return replace(request, window=window)
    return replace(request, video=replace(request.video, window=window))


def with_index(request: Request, index: bytes) -> Request:
    assert not isinstance(request, ListStreams | ReadAudio)
    return replace(request, video=replace(request.video, may_ask_for_index=False, saved_index=index))
