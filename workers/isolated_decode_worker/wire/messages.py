"""Every message that crosses the channel.

    parent                              worker
    Setup + arena, lifeline       ->
                                  <-    Ready
    a request + the video's fd    ->
                                  <-    Chunk       (any number, each answered by Released)
                                  <-    the request's reply, or Failure

Long lists of numbers travel as `bytes` of native int64 or float64.
"""

from dataclasses import dataclass
from typing import Literal, TypeVar, dataclass_transform

FailureKind = Literal["source", "invalid", "no_audio", "unsupported", "damaged", "limit", "argument"]
PIXEL_BYTES = {"rgb24": 3, "bgr24": 3, "gray": 1, "rgb48": 6}
SAMPLE_BYTES = 4
MAX_SAVED_INDEX_BYTES = 64 << 20
# Exit codes, for states in which the worker is in no shape to send a message.
OUT_OF_MEMORY, DEVICE_FAILED, DEVICE_FULL = 86, 87, 88

_Class = TypeVar("_Class")


@dataclass_transform()
def _message(kind: type[_Class]) -> type[_Class]:
    # Each generated method is compiled at import, which a starting worker waits for.
    return dataclass(slots=True, eq=False, repr=False, match_args=False)(kind)


# Parts of messages


@_message
class Source:
    """A window of the descriptor that comes with the request."""

    key: str  # Equal keys mean equal bytes.
    offset: int
    size: int


@_message
class VideoHandle:
    source: Source
    stream: int | None = None
    reader: int | None = None  # The worker keeps a decoder's position under this number.
    reads_on: bool = False  # A hint: frames after the first are likely to be asked for.
    threads: int = 1
    has_saved_index: bool = False  # The worker should ask for it rather than build it again.
    saved_index: bytes | None = None


@_message
class PictureFormat:
    """Scale to one size, then send a box of it. All in the stored orientation."""

    scaled_width: int
    scaled_height: int
    left: int
    top: int
    width: int
    height: int
    pixel_format: str
    interpolation: str | None  # None if the caller asked for no resizing, and so for exactly PyAV's pixels.
    bicubic_chroma: bool = False  # Upsample chroma with bicubic, whatever its siting, as torchcodec does.


@_message
class AudioTrack:
    stream: int
    codec: str | None
    sample_rate: int | None
    channels: int | None
    duration: float | None


@_message
class Info:
    """The fields of the public `VideoInfo`, which explains them."""

    num_frames: int | None
    fps: float | None
    duration: float | None
    start_time: float | None
    width: int
    height: int
    rotation: int
    mirrored: bool
    sample_aspect_ratio: float
    codec: str
    container: str
    pixel_format: str
    bit_rate: int | None
    color_space: str | None
    color_range: str | None
    color_primaries: str | None
    color_transfer: str | None
    truncated: bool | None
    stream: int
    audio: AudioTrack | None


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

    item: int  # Which of the request's frames; 0 for audio.
    first: int
    count: int
    row_bytes: int
    offset: int
    stride: int
    items: int = 1  # The same rows of so many frames from `item` on, one after another.


# From the parent


@_message
class Setup:
    threads: int  # The most that a request may ask for.
    memory: int | None
    max_pixels: int | None
    max_frames: int | None
    sandbox: bool
    device: int | None = None  # The CUDA device to decode on.


@_message
class Describe:
    video: VideoHandle
    exact: bool


@_message
class ListFrames:
    video: VideoHandle
    num_frames: int


@_message
class ReadFrames:
    video: VideoHandle
    num_frames: int
    frames: bytes  # Rising, without repeats.
    picture: PictureFormat
    salvage: bool  # Send whatever picture a damaged frame gives.
    more_to_come: bool  # Leave the decoder ready to read on.


@_message
class CheckFrames:
    """Look for damage in every packet, and with `decode` in every frame. No picture is sent."""

    video: VideoHandle
    num_frames: int
    decode: bool


@_message
class ListStreams:
    source: Source


@_message
class ReadAudio:
    source: Source
    stream: int | None
    start: float | None
    end: float | None
    sample_rate: int | None
    channels: int | None
    keep_level: bool = True  # Scale a mix of channels so that it cannot leave [-1, 1].


@_message
class CloseReader:
    reader: int


@_message
class Released:
    """The oldest chunk has been copied out, so its slot is free."""


# From the worker


@_message
class Ready:
    layers: list[str]
    missing: list[str]  # "layer: reason"
    av_version: str
    ffmpeg_version: str
    device_problem: str | None


@_message
class Described:
    info: Info
    lost_frames: bool
    saved_index: bytes | None


@_message
class FramesListed:
    timestamps: bytes
    keyframes: bytes


@_message
class Chunk:
    rows: list[Rows]


@_message
class FramesRead:
    timestamps: bytes
    damaged: bytes  # Start and stop of each range of damaged frames that reaches in among those read.
    cause: str | None
    fallback_reason: str | None = None  # Why a worker with a GPU decoded in software.


@_message
class FramesChecked:
    damaged: bytes
    cause: str | None
    is_by_gpu: bool = False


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


@_message
class ReaderClosed:
    pass


@_message
class NeedsIndex:
    pass


@_message
class Failure:
    kind: FailureKind
    message: str
    limit: Literal["max_pixels", "max_frames"] | None


Request = Describe | ListFrames | ReadFrames | CheckFrames | ListStreams | ReadAudio | CloseReader
Answer = Described | FramesListed | FramesRead | FramesChecked | StreamsListed | AudioRead | ReaderClosed
Reply = Answer | NeedsIndex | Failure
Message = Setup | Ready | Request | Chunk | Released | Reply
