import os
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from ....internal import MediaFile, StreamHeader, check_whole, read_ahead
from ..._errors import also_raising, failure
from ..._streams import FrameTimes, Sound, as_stored, container_of, missing_stream_error, streams_of
from .video import ERRORS

__all__ = ["VideoReader"]

# torchvision gives audio in the codec's own frames, which are usually this long.
_FRAME_SAMPLES = {"mp2": 1152, "mp3": 1152, "ac3": 1536, "eac3": 1536, "opus": 960}
_OTHER_FRAME_SAMPLES = 1024
_AUDIO_FRAMES_PER_READ = 2048


class VideoReader:
    """torchvision's VideoReader: an iterator of {"data", "pts"}. `num_threads` has no effect.

    `src` is a path, bytes or a uint8 tensor, and `stream` is "video" or "audio", or a later one as "audio:1".
    Data is (3, height, width) for video, and (samples, channels) for audio.
    """

    def __init__(self, src: Any, stream: str = "video", num_threads: int = 0) -> None:
        if not isinstance(src, str | os.PathLike | bytes | torch.Tensor):
            raise ValueError(f"src must be either string, Tensor or bytes object, not {type(src).__name__}")
        if isinstance(src, str) and not src:
            raise ValueError("src cannot be empty")
        with also_raising(*ERRORS):
            self._container = container_of(src)
            self._header = self._container.list_streams()
        self.set_current_stream(stream)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> dict[str, Any]:
        with also_raising(*ERRORS):
            item = self._current.cursor().next()
        if item is None:
            raise StopIteration
        return {"data": item[0], "pts": item[1]}

    def seek(self, time_s: float, keyframes_only: bool = False) -> Self:
        """Go to the first frame at or after that time, or to the last keyframe at or before it."""
        with also_raising(*ERRORS):
            self._current.cursor().seek(max(float(time_s), 0), keyframes_only)
        return self

    def get_metadata(self) -> dict[str, Any]:
        """Return the duration and rate of each stream, by kind."""
        header = self._header
        metadata: dict[str, Any] = {}
        for stream in header.streams:
            if stream.is_cover:
                continue
            listed = metadata.setdefault("subtitles" if stream.kind == "subtitle" else stream.kind, {})
            rate = float(stream.average_rate or stream.sample_rate or 0)
            listed.setdefault("fps" if stream.kind == "video" else "framerate", []).append(rate)
            listed.setdefault("duration", []).append(stream.duration or header.duration or 0.0)
        return metadata

    def set_current_stream(self, stream: str) -> bool:
        """Go to the start of another stream. One that is not there is an error only when it is read."""
        kind, _, number = stream.partition(":")
        if kind not in _CURSORS or not (number or "0").isdecimal():
            raise ValueError(f"stream must be like 'video', 'audio' or 'audio:1', not {stream!r}")
        self._current = _CurrentStream(self._container, kind, int(number or 0))
        # torchvision's is PyAV's, and closing it is the only way that programs have to close a reader.
        self.container = SimpleNamespace(close=self._current.close)
        return True


class _CurrentStream:
    """Opened at first use: a program may want only the metadata, or go on to choose another stream."""

    def __init__(self, container: MediaFile, kind: str, number: int) -> None:
        self._container, self._kind, self._number = container, kind, number
        self._cursor: _VideoCursor | _AudioCursor | None = None
        self._is_closed = False

    def cursor(self) -> "_VideoCursor | _AudioCursor":
        if self._is_closed:
            raise ValueError("the reader is closed")
        if self._cursor is None:
            if not (streams := streams_of(self._container, self._kind)[self._number :]):
                message = f"it has no stream '{self._kind}:{self._number}'"
                error = missing_stream_error(self._container, self._kind)
                raise failure(error, self._container.label, message, "IndexError", *ERRORS)
            self._cursor = _CURSORS[self._kind](self._container, streams[0])
        return self._cursor

    def close(self) -> None:
        if isinstance(self._cursor, _VideoCursor):
            self._cursor.close()
        self._cursor, self._is_closed = None, True


class _VideoCursor:
    def __init__(self, container: MediaFile, stream: StreamHeader) -> None:
        self._reader = reader = container.open(stream=stream.index)
        self._starts = FrameTimes(reader, stream).starts
        self._half_tick = stream.time_base_numerator / stream.time_base_denominator / 2
        self._ahead = read_ahead(reader)
        self._position = 0

    def next(self) -> tuple[torch.Tensor, float] | None:
        index = self._position
        if index >= len(self._starts):
            check_whole(self._reader)
            return None
        self._position += 1
        frame, _ = self._ahead.frame(index)
        picture = torch.from_numpy(as_stored(frame, self._reader.info))
        return picture.permute(2, 0, 1), float(self._starts[index])

    def seek(self, seconds: float, keyframes_only: bool) -> None:
        if keyframes_only:
            keyframes = self._reader.keyframes
            earlier = keyframes[self._starts[keyframes] <= seconds + self._half_tick]
            self._position = int(earlier.max(initial=0))
        else:
            self._position = int(np.searchsorted(self._starts, seconds - self._half_tick))

    def close(self) -> None:
        self._reader.close()


class _AudioCursor:
    def __init__(self, container: MediaFile, stream: StreamHeader) -> None:
        self._sound = Sound(container, stream)
        self._frame_samples = _FRAME_SAMPLES.get(stream.codec or "", _OTHER_FRAME_SAMPLES)
        self._position = 0.0
        self._ready: NDArray[np.float32] = np.empty((0, 0), np.float32)

    def next(self) -> tuple[torch.Tensor, float] | None:
        sound, position, length = self._sound, self._position, self._frame_samples
        if not self._ready.size:
            self._ready = sound.samples(position, position + length * _AUDIO_FRAMES_PER_READ).T
        frame, self._ready = self._ready[:length], self._ready[length:]
        self._position += len(frame)
        return (torch.from_numpy(frame.copy()), sound.start + position / sound.rate) if frame.size else None

    def seek(self, seconds: float, keyframes_only: bool) -> None:
        """Go to the frame that holds that time: all are keyframes."""
        self._position = float(np.floor(self._sound.number_at(seconds) / self._frame_samples))
        self._position *= self._frame_samples
        self._ready = self._ready[:0]


_CURSORS: dict[str, type[_VideoCursor | _AudioCursor]] = {"video": _VideoCursor, "audio": _AudioCursor}
