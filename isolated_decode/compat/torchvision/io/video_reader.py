import os
from types import SimpleNamespace
from typing import Any, Self

import torch

from ..._errors import also_raising
from ..._streams import container_of
from ._conventions import ERRORS
from ._cursors import CURSORS, CurrentStream

__all__ = ["VideoReader"]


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
        if kind not in CURSORS or not (number or "0").isdecimal():
            raise ValueError(f"stream must be like 'video', 'audio' or 'audio:1', not {stream!r}")
        self._current = CurrentStream(self._container, kind, int(number or 0))
        # torchvision's is PyAV's, and closing it is the only way that programs have to close a reader.
        self.container = SimpleNamespace(close=self._current.close)
        return True
