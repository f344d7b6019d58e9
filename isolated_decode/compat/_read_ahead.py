"""Serves a frame-by-frame loop from a few larger reads, since each read is a round trip to a worker."""

import weakref
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from .. import VideoError

_MOST_FRAMES, _MOST_BYTES = 32, 16 << 20

# A frame that is a view of its chunk saves a copy, but keeps the whole chunk in memory. So only this many
# chunks in the process are out as views at a time, and the frames of any other are copied.
_MOST_CHUNKS_LENT = 4
_lent: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

Read = Callable[[range], NDArray[Any]]


class ReadAhead:
    """Reads further ahead the longer the indices rise by one stride. Random access reads nothing extra."""

    def __init__(self, num_frames: int, frame_bytes: int, max_output: float) -> None:
        self._num_frames = num_frames
        self._longest = min(max(int(min(_MOST_BYTES, max_output) // frame_bytes), 1), _MOST_FRAMES)
        self._ready: dict[int, NDArray[Any]] = {}
        self._is_lent = False
        self._previous = self._stride = self._streak = 0
        self._failed = range(0)

    def frame(self, index: int, read: Read) -> NDArray[Any]:
        """Return a frame whose memory no other result shares: one that is asked for again is read again."""
        stride, self._previous = index - self._previous, index
        self._streak = self._streak + 1 if 0 < stride == self._stride else 0
        self._stride = stride
        if (frame := self._ready.pop(index, None)) is None:
            self._ready = {}
            length = min(self._streak // 2, self._longest)  # A loop may stop at any frame.
            wanted = range(index, self._num_frames, max(stride, 1))[:length]
            if len(wanted) < 2 or index in self._failed:
                return self._alone(index, read)
            try:
                frame, *later = read(wanted)
            except VideoError:  # The fault may lie in a frame that nobody will ask for.
                self._failed = range(index, wanted[-1] + 1)
                return self._alone(index, read)
            self._ready = dict(zip(wanted[1:], later, strict=True))
            self._is_lent = len(_lent) < _MOST_CHUNKS_LENT
            if self._is_lent:
                _lent[id(frame.base)] = frame.base
        return frame if self._is_lent else frame.copy()

    def _alone(self, index: int, read: Read) -> NDArray[Any]:
        frame: NDArray[Any] = read(range(index, index + 1))[0]
        return frame

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_ready": {}}
