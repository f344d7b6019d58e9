"""The form of a result's frames: what the worker is asked to send, and how that lies in the result."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from isolated_decode_worker.wire.messages import PIXEL_BYTES, PictureFormat

from ..errors import LimitExceededError, advising
from ..geometry import Geometry
from ..limits import Limits
from ..options import Options
from ..results import VideoInfo

_WIDEST_FRAME = 1 << 18  # A row must fit in a buffer of the arena.


class Form:
    def __init__(self, info: VideoInfo, options: Options, limits: Limits) -> None:
        self.geometry = geometry = Geometry(info, options.size, options.crop)
        rows, columns = geometry.stored_rows, geometry.stored_columns
        if rows.scaled * columns.scaled > limits.max_pixels or columns.scaled > _WIDEST_FRAME:
            cause = f"frames of {columns.scaled}x{rows.scaled} are too large"
            advice = "ask for a smaller size, or raise Limits(max_pixels=...)"
            raise advising(LimitExceededError(cause, limit="max_pixels"), advice)
        self.picture = PictureFormat(
            columns.scaled, rows.scaled, columns.start, rows.start, columns.length, rows.length,
            options.pixel_format, options.interpolation if geometry.is_resized else None,
            options.bicubic_chroma,
        )  # fmt: skip
        self.frame_bytes = geometry.height * geometry.width * PIXEL_BYTES[options.pixel_format]
        self.dtype = np.dtype(np.uint16 if options.pixel_format == "rgb48" else np.uint8)
        lengths = {"H": geometry.height, "W": geometry.width, "C": 1 if options.pixel_format == "gray" else 3}
        self.frame_shape = tuple(lengths[axis] for axis in options.layout if axis != "T")
        self._axes = tuple(map(options.layout.index, "THWC"))
        self._is_as_stored = options.layout == "THWC" and not (info.rotation or info.mirrored)

    def shape(self, count: int) -> tuple[int, ...]:
        time = self._axes[0]
        return *self.frame_shape[:time], count, *self.frame_shape[time:]

    def as_stored(self, frames: NDArray[Any]) -> NDArray[Any]:
        """Return a view of a result as THWC frames in the stored orientation."""
        return frames if self._is_as_stored else self.geometry.as_stored(frames.transpose(self._axes))

    def frame_as_stored(self, frame: NDArray[Any]) -> NDArray[Any]:
        view: NDArray[Any] = frame if self._is_as_stored else self.as_stored(frame.reshape(self.shape(1)))[0]
        return view
