import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray as Array

from ... import DamagedVideoError
from ...internal import check_whole, read_ahead
from .._errors import also_raising, failure
from . import _arguments
from .bridge import bridge_out
from .ndarray import DECORDContext, NDArray, cpu

__all__ = ["VideoReader"]


class VideoReader:
    """decord's VideoReader. `num_threads` has no effect: the client sets the threads.

    A damaged frame is an error, unless `fault_tol` allows the nearest sound frame to stand in: for that many
    frames, or below 1 for that share of the video.
    """

    def __init__(
        self,
        uri: Any,
        ctx: DECORDContext = cpu(0),  # noqa: B008  It is immutable.
        width: int = -1,
        height: int = -1,
        num_threads: int = 0,
        fault_tol: float = -1,
    ) -> None:
        tolerance = float(fault_tol)
        with _arguments.opening():
            self._container = _arguments.checked_container(uri, ctx)
            self._ctx = _arguments.own_context(ctx)
            if (width > 0) != (height > 0):
                with self._container.open() as whole:
                    width = width if width > 0 else whole.info.width
                    height = height if height > 0 else whole.info.height
            size = (int(height), int(width)) if width > 0 else None
            on_damage = "raise" if tolerance < 0 else "nearest"
            self._reader = self._container.open(device=self._ctx._device, size=size, on_damage=on_damage)
        self._num_frame = len(self._reader)  # Programs read it by this name.
        self._position = 0
        self._most_replaced = tolerance * self._num_frame if tolerance < 1 else tolerance
        self._replaced: set[int] = set()
        self._ahead = read_ahead(self._reader)

    def __len__(self) -> int:
        return self._num_frame

    def __getitem__(self, idx: Any) -> Any:
        """Return a frame as (height, width, 3), or a batch for a slice."""
        if isinstance(idx, slice):
            return self.get_batch(idx)
        return self._frame(_arguments.checked_index(idx, self._num_frame, self._container.label))

    def __iter__(self) -> Iterator[Any]:
        yield from map(self._frame, range(self._num_frame))
        self._check_whole()

    def next(self) -> Any:
        """Return the frame at the cursor, and move on."""
        if self._position >= self._num_frame:
            self._check_whole()
            raise StopIteration
        return self._frame(self._position)

    __next__ = next

    def get_batch(self, indices: Any) -> Any:
        """Return these frames as (count, height, width, 3)."""
        chosen = self._checked(indices).ravel()
        with also_raising("DECORDError"):
            clip = self._reader.read(chosen)
        distinct = list(dict.fromkeys(chosen.tolist()))
        self._count_replaced(set(chosen[clip.damaged].tolist()))
        if distinct:  # decord does not go back for a repeated frame.
            self._position = distinct[-1] + 1
        return bridge_out(NDArray(clip.data, self._ctx))

    def get_frame_timestamp(self, idx: Any) -> Array[np.float32]:
        """Return the start and end of a frame, or of each, in seconds from the first frame."""
        return self._spans[self._checked(idx), :]

    def get_key_indices(self) -> list[int]:
        with also_raising("DECORDError"):
            return [int(index) for index in self._reader.keyframes]

    def get_avg_fps(self) -> float:
        """Return the rate that the header states, or else the one that the frames have."""
        info = self._reader.info
        with also_raising("DECORDError"):
            return self._container.list_streams().streams[info.stream].average_rate or info.fps or 0.0

    def seek(self, pos: int) -> None:
        """Move the cursor to the first keyframe at or past `pos`, in the direction of the move."""
        self._check_position(pos)
        if pos != self._position:
            keyframes = self.get_key_indices()
            before = max((index for index in keyframes if index <= pos), default=0)
            after = min((index for index in keyframes if index >= pos), default=before)
            self._position = after if pos > self._position else before

    def seek_accurate(self, pos: int) -> None:
        self._check_position(pos)
        self._position = int(pos)

    def skip_frames(self, num: int = 1) -> None:
        _arguments.require(num > 0, f"num must be above 0, not {num}")
        self._position = min(self._position + int(num), self._num_frame)

    @functools.cached_property
    def _spans(self) -> Array[np.float32]:
        with also_raising("DECORDError"):
            bounds = np.append(self._reader.timestamps, self._reader.info.duration or 0)
        return np.column_stack([bounds[:-1], bounds[1:]]).astype(np.float32)

    def _frame(self, index: int) -> Any:
        self._position = index + 1  # First, so that a loop that catches an error goes on to the next frame.
        with also_raising("DECORDError"):
            frame, is_damaged = self._ahead.frame(index)
        if is_damaged:
            self._count_replaced({index})
        return bridge_out(NDArray(frame, self._ctx))

    def _count_replaced(self, replaced: set[int]) -> None:
        """Frames that were only read ahead do not count against `fault_tol`."""
        self._replaced |= replaced
        if replaced and len(self._replaced) > self._most_replaced:
            message = (
                f"{len(self._replaced)} damaged frames would be recovered from nearest frames, "
                f"and fault_tol allows {int(self._most_replaced)}"
            )
            error = failure(DamagedVideoError, self._container.label, message, "DECORDLimitReachedError")
            vars(error).update(indices=sorted(replaced))
            raise error

    def _checked(self, indices: Any) -> Array[np.int64]:
        return _arguments.checked_indices(indices, self._num_frame, self._container.label)

    def _check_position(self, pos: int) -> None:
        if not 0 <= pos < self._num_frame:
            raise _arguments.out_of_bound(pos, self._num_frame, self._container.label, "AssertionError")

    def _check_whole(self) -> None:
        with also_raising("DECORDError"):
            check_whole(self._reader)
