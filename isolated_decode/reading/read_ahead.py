"""Serves a frame-by-frame loop from a few larger reads, since each read is a round trip to a worker."""

from collections.abc import Callable
from typing import Any

from ..common.interruptions import raise_if_interruption
from ..errors import DamagedVideoError, VideoError
from ..results import Clip

_MOST_FRAMES, _MOST_BYTES = 32, 16 << 20


class ReadAhead:
    """Reads further ahead the longer the indices rise by one stride. Random access reads nothing extra.

    `read` gives each frame memory of its own, so a frame that is kept holds no other.
    """

    def __init__(self, read: Callable[[slice], Clip], frame_bytes: int, max_output: float) -> None:
        self._read = read
        self._longest = min(max(int(min(_MOST_BYTES, max_output) // frame_bytes), 1), _MOST_FRAMES)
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
