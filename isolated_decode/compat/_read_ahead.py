"""Serves a frame-by-frame loop from a few larger reads, each made while the one before is being used."""

import contextlib
import threading
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from ..errors import DecodeError

_MOST_FRAMES, _MOST_BYTES = 32, 16 << 20
# A loop may stop at any frame, so a window is only this share of the run so far.
_SHORTEST_RUN, _SHARE_OF_RUN = 8, 1 / 4

Read = Callable[[range], NDArray[Any]]


class ReadAhead:
    """Reads further ahead the longer the indices rise by one stride. Random access reads nothing extra."""

    def __init__(self, num_frames: int, frame_bytes: int, max_output: float) -> None:
        self._num_frames = num_frames
        self._longest = min(max(int(min(_MOST_BYTES, max_output) // frame_bytes), 1), _MOST_FRAMES)
        self._previous = self._stride = self._run = 0
        self._ready: dict[int, NDArray[Any]] = {}
        self._coming: _Window | None = None

    def frame(self, index: int, read: Read) -> NDArray[Any]:
        stride, self._previous = index - self._previous, index
        self._run = self._run + 1 if 0 < stride == self._stride else 0
        self._stride = stride
        window = self._coming
        if index not in self._ready and window and index in window.indices:
            self._ready = window.take()
            if self._ready:
                self._read_on(window.indices[-1], read)
        if index in self._ready:
            return self._ready.pop(index).copy()  # A view would keep its neighbours in memory.
        self._ready = {}
        frame: NDArray[Any] = read(range(index, index + 1))[0]
        # A window may have failed on a frame that nobody will ask for, so each of its frames is read alone.
        if not (window and index in window.indices):
            self._read_on(index, read)
        return frame

    def _read_on(self, last: int, read: Read) -> None:
        self._coming = None
        if self._run >= _SHORTEST_RUN:
            later = range(last + self._stride, self._num_frames, self._stride)
            if indices := later[: min(int(self._run * _SHARE_OF_RUN), self._longest)]:
                self._coming = _Window(indices, read)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_ready": {}, "_coming": None}


class _Window:
    """One read, on a thread that ends with it."""

    def __init__(self, indices: range, read: Read) -> None:
        self.indices = indices
        self._frames: dict[int, NDArray[Any]] = {}
        self._thread = threading.Thread(target=self._fill, args=(read,), name="isolated-decode", daemon=True)
        self._thread.start()

    def _fill(self, read: Read) -> None:
        with contextlib.suppress(DecodeError, ValueError):  # The latter is a client that has been closed.
            self._frames = dict(zip(self.indices, read(self.indices), strict=True))

    def take(self) -> dict[int, NDArray[Any]]:
        """Return no frames if the read failed, or if it was left behind by a fork."""
        self._thread.join()
        frames, self._frames = self._frames, {}
        return frames
