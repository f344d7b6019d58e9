"""An open video, the running of a user's own selection on one, and the read-ahead that serves its loops."""

import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from . import frames as frames_argument
from .common import arguments, draws
from .common.interruptions import raise_if_interruption
from .errors import DamagedVideoError, VideoError, bare, naming
from .frames import Frames, SeededView, seeded
from .options import Options
from .reading import short
from .reading.clips import check_whole, read_clips
from .reading.exchange import exchanging
from .reading.request import Description, OpenVideo, Prepared, ReadRequest
from .results import Clip, VideoInfo
from .scheduling.runtime import ClientCore
from .sources import FileSource
from .supervisor import IsCancelled, Ticket, never

_MOST_FRAMES_AHEAD, _MOST_BYTES_AHEAD = 32, 16 << 20


class VideoReader:
    """An open video, from `open`. It is a handle, not a process: it outlives a crash, a fork and pickling.

    `len(video)` counts its frames, `video[5]` and `video[10:50]` give arrays, and a loop gives each frame.
    """

    _open_video: OpenVideo | None = None

    def __init__(
        self, core: ClientCore, video: OpenVideo, options: Options, is_cancelled: IsCancelled = never
    ) -> None:
        self._core, self._options, self._is_cancelled = core, options, is_cancelled
        self._label, self._is_short = video.label, short.serves(video, options)
        if isinstance(video.source, FileSource):
            video.source.is_kept = True
        with (
            (ticket := Ticket(is_cancelled)),
            exchanging(core.open_runtime(), ticket, video, options) as exchange,
        ):
            exchange.describe(keeps_index=True)
        self._open_video = video

    @property
    def _video(self) -> OpenVideo:
        if self._open_video is None:
            raise ValueError("the reader is closed")
        return self._open_video

    @property
    def info(self) -> VideoInfo:
        """The exact description of the video."""
        return self._video.described.info

    @property
    def timestamps(self) -> NDArray[np.float64]:
        """Each frame's time in seconds from the first frame. Read-only. The first use asks a worker."""
        return np.frombuffer(self._listed(keyframes=False).timestamp_bytes)

    @property
    def keyframes(self) -> NDArray[np.int64]:
        """The frames at which decoding can start. Read-only. The first use asks a worker."""
        return np.frombuffer(self._listed(keyframes=True).keyframe_bytes, np.int64)

    @property
    def rng(self) -> "np.random.Generator":
        """The generator that your own selection should draw from. It follows the read's `seed`."""
        return draws.generator(self._options.seed)

    def _listed(self, *, keyframes: bool) -> Description:
        video = self._video
        if (known := video.described).keyframe_bytes or (known.timestamp_bytes and not keyframes):
            return known
        runtime, ticket = self._core.open_runtime(), Ticket(self._is_cancelled)
        with ticket, exchanging(runtime, ticket, video, self._options) as exchange:
            return exchange.list_frames(keyframes=keyframes)

    def __len__(self) -> int:
        return len(self._video.described)

    def read(self, frames: Frames = None) -> Clip:
        """Return these frames, or all of them, with the options that `open` was given.

        `frames` and the errors are those of `Client.read`. If the file has changed since it was opened, that
        is a `SourceError`.
        """
        return self._read(self._options.seed, frames, frames_apart=False)

    def _read(self, seed: int | None, frames: Frames, frames_apart: bool = True) -> Clip:
        video = self._video  # A signal handler may close the reader meanwhile.
        runtime, options = self._core.open_runtime(), self._options
        try:
            if self._is_short and (
                clip := short.read(runtime, video, options, frames, frames_apart, self._is_cancelled)
            ):
                return clip
            request = ReadRequest(video, [self._view(frames, seed)], options, None, True, frames_apart)
            return read_clips(runtime, request, self._is_cancelled)[0]
        except VideoError as error:
            raise bare(error) from error.__cause__

    def _view(self, frames: Frames, seed: int | None) -> SeededView:
        plain = frames_argument.made_plain(frames_argument.checked(frames), seed, self, self._label)
        return seeded(plain, self._options, seed)

    def __getitem__(self, frames: Frames) -> Any:
        """Return one frame for an int, and an array of frames for a slice or a list."""
        if frames is None:
            raise TypeError("a frame index must be an int, not NoneType")
        if type(frames) is int or frames_argument.is_single(frames):
            return self._read(self._options.seed, frames).data[0]
        return self.read(frames).data

    def chunks(self, length: int) -> Iterator[Clip]:
        """Yield the whole video as clips of `length` frames. Between two of them it holds no worker."""
        return self._chunks(range(0, len(self), arguments.count("length", length)), self._loop_view().seed)

    def _chunks(self, starts: range, seed: int | None) -> Iterator[Clip]:
        for start in starts:
            yield self._read(seed, slice(start, start + starts.step), frames_apart=False)
        self._check_whole()

    def __iter__(self) -> Iterator[Any]:
        ahead = self._read_ahead()
        ahead.expect_every_frame()
        for index in range(len(self)):
            yield ahead.frame(index)[0]
        self._check_whole()

    def _read_ahead(self) -> "ReadAhead":
        runtime, view = self._core.runtime(), self._loop_view()
        with naming(self._label):
            frame_bytes = self._video.output_format(view, runtime.limits).frame_bytes
        return ReadAhead(functools.partial(self._read, view.seed), frame_bytes, runtime.max_output)

    def _loop_view(self) -> SeededView:
        """A loop takes many reads. They share a seed, so that all its frames have one box and one flip."""
        return self._view(None, self._options.seed)

    def _check_whole(self) -> None:
        if self._options.on_damage == "raise":
            with naming(self._label):
                check_whole(self._video.described)

    def close(self) -> None:
        """Let the worker drop this video's decoder. Any further use raises `ValueError`."""
        video, self._open_video = self._open_video, None
        if video is not None:
            video.close_in_worker()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        # Many programs never close a reader, and the worker would keep an index and a decoder for each.
        if not is_finalizing():  # By then the workers are gone, and so may be the globals of any module.
            self.close()

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_is_cancelled": never}

    def __repr__(self) -> str:
        if self._open_video is None:
            return f"<VideoReader {self._label!r}, closed>"
        return f"<VideoReader {self._label!r}, {len(self)} frames of {self.info.width}x{self.info.height}>"


def select(core: ClientCore, request: Prepared, is_cancelled: IsCancelled) -> ReadRequest:
    """Run a user's own selections while no worker is held, since they may well read frames themselves."""
    if isinstance(request, VideoError):
        raise request
    video, views = request.video, list(request.views)
    readers = []  # Each lets go of the video in the worker when it goes.
    try:
        for number, (frames, options, seed) in enumerate(views):
            if frames_argument.is_users_selection(frames):
                readers.append(VideoReader(core, video, options, is_cancelled))
                plain = frames_argument.made_plain(frames, seed, readers[-1], video.label)
                views[number] = SeededView(plain, options, seed)
    except Exception:
        video.close_in_worker()
        raise
    return request._replace(views=views) if readers else request


class ReadAhead:
    """Serves a frame-by-frame loop from a few larger reads, since each read is a round trip to a worker.

    It reads further ahead the longer the indices rise by one stride. Random access reads nothing extra.
    `read` gives each frame memory of its own, so a frame that is kept holds no other.
    """

    def __init__(self, read: Callable[[slice], Clip], frame_bytes: int, max_output: float) -> None:
        self._read = read
        self._longest = min(
            max(int(min(_MOST_BYTES_AHEAD, max_output) // frame_bytes), 1), _MOST_FRAMES_AHEAD
        )
        self._ready: dict[int, tuple[Any, bool]] = {}
        self._previous = self._stride = self._streak = 0
        self._failed = range(0)  # These are read one by one.
        self._wants_all = False
        self._damage: DamagedVideoError | None = None

    def expect_every_frame(self) -> None:
        """Read far ahead from the start. An error in any frame then concerns the caller."""
        self._previous, self._stride, self._streak, self._wants_all = -1, 1, 2 * self._longest, True

    def frame(self, index: int) -> tuple[Any, bool]:
        """Return a frame, and whether it is damaged. A frame that is asked for again is read again."""
        stride, self._previous = index - self._previous, index
        self._streak = self._streak + 1 if 0 < stride == self._stride else 0
        self._stride = stride
        if ready := self._ready.pop(index, None):
            return ready
        length = min(self._streak // 2, self._longest)  # A loop may stop at any frame.
        if length > 1 and index not in self._failed:
            wanted = range(index, index + length * stride, max(stride, 1))
            try:
                return self._take(wanted)
            except VideoError as error:  # The fault may lie in a later frame.
                raise_if_interruption(error)
                if self._wants_all:
                    if not isinstance(error, DamagedVideoError):
                        raise
                    self._damage = error
                self._failed = range(index, wanted[-1] + 1)
        if self._damage and index >= min(self._damage.indices or [index]):
            raise self._damage
        return self._take(range(index, index + 1))

    def _take(self, wanted: range) -> tuple[Any, bool]:
        """Return the first of these frames, and keep the others."""
        self._ready = {}
        clip = self._read(slice(wanted.start, wanted.stop, wanted.step))
        first, *later = zip(clip.data, clip.damaged.tolist(), strict=True)
        self._ready = dict(zip(wanted[1:], later, strict=False))  # The video may end before `wanted` does.
        return first

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_ready": {}}
