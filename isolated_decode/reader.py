import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from . import frames as frames_argument
from .common import arguments, draws
from .errors import VideoError, bare, naming
from .frames import Frames
from .options import Options
from .reading.clips import check_whole, read_clips
from .reading.exchange import exchanging
from .reading.read_ahead import ReadAhead
from .reading.request import ReadRequest
from .reading.video import Video
from .results import Clip, VideoInfo
from .sources import FileSource
from .supervisor import IsCancelled, Ticket, never
from .views import SeededView, seeded

if TYPE_CHECKING:
    from .client import Client


class VideoReader:
    """An open video, from `open`. It is a handle, not a process: it outlives a crash, a fork and pickling."""

    _open_video: Video | None = None

    def __init__(
        self, client: "Client", video: Video, options: Options, is_cancelled: IsCancelled = never
    ) -> None:
        self._client, self._options, self._is_cancelled = client, options, is_cancelled
        self._label = video.label
        if isinstance(video.source, FileSource):
            video.source.is_kept = True
        with (
            (ticket := Ticket(is_cancelled)),
            exchanging(client._open_runtime(), ticket, video, options) as exchange,
        ):
            exchange.describe(keeps_index=True)
        self._open_video = video

    @property
    def _video(self) -> Video:
        if self._open_video is None:
            raise ValueError("the reader is closed")
        return self._open_video

    @property
    def info(self) -> VideoInfo:
        return self._video.info

    @property
    def timestamps(self) -> NDArray[np.float64]:
        """Each frame's time in seconds from the first frame. Read-only. The first use asks a worker."""
        return self._list_frames().timestamps

    @property
    def keyframes(self) -> NDArray[np.int64]:
        """The frames at which decoding can start. Read-only. They come together with `timestamps`."""
        return self._list_frames().keyframes

    @property
    def rng(self) -> "np.random.Generator":
        """The generator that your own selection should draw from. It follows the read's `seed`."""
        return draws.generator(self._options.seed)

    def _list_frames(self) -> Video:
        if not (video := self._video).is_listed:
            runtime, ticket = self._client._open_runtime(), Ticket(self._is_cancelled)
            with ticket, exchanging(runtime, ticket, video, self._options) as exchange:
                exchange.list_frames()
        return video

    def __len__(self) -> int:
        return len(self._video)

    def read(self, frames: Frames = None) -> Clip:
        """Return these frames, or all of them."""
        return self._read(self._options.seed, frames, frames_apart=False)

    def _read(self, seed: int | None, frames: Frames, frames_apart: bool = True) -> Clip:
        video = self._video  # A signal handler may close the reader meanwhile.
        request = ReadRequest(video, [self._view(frames, seed)], self._options, None, True, frames_apart)
        try:
            return read_clips(self._client._open_runtime(), request, self._is_cancelled)[0]
        except VideoError as error:
            raise bare(error) from error.__cause__

    def _view(self, frames: Frames, seed: int | None) -> SeededView:
        plain = frames_argument.made_plain(frames_argument.checked(frames), seed, self, self._label)
        return seeded(plain, self._options, seed)

    def __getitem__(self, frames: Frames) -> Any:
        """Return one frame for an int, and an array of frames for a slice or a list."""
        if frames is None:
            raise TypeError("a frame index must be an int, not NoneType")
        if frames_argument.is_single(frames):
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

    def _read_ahead(self) -> ReadAhead:
        runtime, view = self._client._runtime(), self._loop_view()
        with naming(self._label):
            frame_bytes = self._video.form(view, runtime.limits).frame_bytes
        return ReadAhead(functools.partial(self._read, view.seed), frame_bytes, runtime.max_output)

    def _loop_view(self) -> SeededView:
        """A loop takes many reads. They share a seed, so that all its frames have one box and one flip."""
        return self._view(None, self._options.seed)

    def _check_whole(self) -> None:
        if self._options.on_damage == "raise":
            with naming(self._label):
                check_whole(self._video)

    def close(self) -> None:
        video, self._open_video = self._open_video, None
        if video is not None:
            video.close_in_worker()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()  # Many programs never do, and the worker would keep an index and a decoder for each.

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_client": self._client._finder(), "_is_cancelled": never}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _client=state["_client"]())

    def __repr__(self) -> str:
        if self._open_video is None:
            return f"<VideoReader {self._label!r}, closed>"
        return f"<VideoReader {self._label!r}, {len(self)} frames of {self.info.width}x{self.info.height}>"
