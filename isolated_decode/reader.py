from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .common import arguments
from .errors import DamagedVideoError, VideoError, bare, naming
from .reading import frames as frames_argument
from .reading.clips import check_whole, read_clip
from .reading.destination import frame_bytes
from .reading.frames import Frames
from .reading.video import Session, Video
from .results import Clip, VideoInfo

# How far iteration reads ahead.
_ITERATION_FRAMES, _ITERATION_BYTES = 32, 32 << 20


class VideoReader:
    """An open video, from `open`. It is a handle, not a process: it outlives a crash, a fork and pickling."""

    def __init__(self, video: Video) -> None:
        video.source.keep()
        video.run(lambda session: session.info)
        self._open_video: Video | None = video
        self._label = video.source.label

    @property
    def _video(self) -> Video:
        if self._open_video is None:
            raise ValueError("the reader is closed")
        return self._open_video

    @property
    def info(self) -> VideoInfo:
        assert self._video.info is not None
        return self._video.info

    @property
    def timestamps(self) -> NDArray[np.float64]:
        """Each frame's time in seconds from the first frame. Read-only."""
        return (self._video.tables or self._video.run(Session.tables))[0]

    @property
    def keyframes(self) -> NDArray[np.int64]:
        """The indices of the frames at which decoding can start. Read-only."""
        return (self._video.tables or self._video.run(Session.tables))[1]

    def __len__(self) -> int:
        return self.info.num_frames or 0

    def read(self, frames: Frames = None) -> Clip:
        """Return these frames, or all of them."""
        video = self._video  # A signal handler may close the reader meanwhile.
        plain = frames_argument.made_plain(frames_argument.checked(frames), self, self._label)
        try:
            return video.run(lambda session: read_clip(session, plain, more_to_come=True))
        except VideoError as error:
            raise bare(error) from error.__cause__

    def __getitem__(self, frames: Frames) -> Any:
        """Return one frame for an int, and an array of frames for a slice or a list."""
        if frames is None:
            raise TypeError("a frame index must be an int, not NoneType")
        layout = self._video.options.layout
        data = self.read(frames).data
        return _frame(data, 0, layout) if frames_argument.is_single(frames) else data

    def chunks(self, length: int) -> Iterator[Clip]:
        """Yield the whole video as clips of `length` frames. Between two of them it holds no worker."""
        return self._chunks(range(0, len(self), arguments.count("length", length)))

    def _chunks(self, starts: range) -> Iterator[Clip]:
        for start in starts:
            yield self.read(slice(start, start + starts.step))
        self._check_whole()

    def __iter__(self) -> Iterator[Any]:
        video = self._video
        room = min(_ITERATION_BYTES, video.service.runtime.max_output)
        length = min(max(int(room // frame_bytes(self.info, video.options)), 1), _ITERATION_FRAMES)
        for start in range(0, len(self), length):
            try:
                yield from self._frames(start, start + length)
            except DamagedVideoError as error:  # Reading ahead must not cost the sound frames before it.
                yield from self._frames(start, min(error.indices or [start]))
                raise
        self._check_whole()

    def _frames(self, start: int, stop: int) -> Iterator[Any]:
        layout = self._video.options.layout
        clip = self.read(slice(start, stop))
        return (_frame(clip.data, place, layout) for place in range(len(clip.indices)))

    def _check_whole(self) -> None:
        if self._video.options.on_damage == "raise":
            with naming(self._label):
                check_whole(self._video)

    def close(self) -> None:
        video, self._open_video = self._open_video, None
        if video:
            video.release_decoder()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = (
            f"{len(self)} frames of {self.info.width}x{self.info.height}" if self._open_video else "closed"
        )
        return f"<VideoReader {self._label!r}, {state}>"


def _frame(data: Any, place: int, layout: str) -> Any:
    if layout != "CTHW":
        return data[place]
    return (
        np.ascontiguousarray(data[:, place]) if isinstance(data, np.ndarray) else data[:, place].contiguous()
    )
