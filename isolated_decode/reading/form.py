"""The form of a result's frames: what the worker is asked to send, and how that lies in the result."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from isolated_decode_worker.wire.messages import PIXEL_BYTES, PictureFormat

from ..errors import LimitExceededError, advising
from ..limits import Limits
from ..options import Options
from ..results import VideoInfo
from .placement import Placement, as_stored

_WIDEST_FRAME = 1 << 18  # A row must fit in a buffer of the arena.


class Form:
    """The worker scales and crops frames as they are stored. The copy out turns and flips them."""

    def __init__(self, info: VideoInfo, placement: Placement, options: Options, limits: Limits) -> None:
        self.placement, self.options = placement, options
        self.picture = _picture(info, placement, options, limits)
        self.frame_bytes = placement.height * placement.width * PIXEL_BYTES[options.pixel_format]
        self.dtype = np.dtype(np.uint16 if options.pixel_format == "rgb48" else np.uint8)
        self.channels = 1 if options.pixel_format == "gray" else 3
        lengths = {"H": placement.height, "W": placement.width, "C": self.channels}
        self.frame_shape = tuple(lengths[axis] for axis in options.layout if axis != "T")
        self.axes = tuple(map(options.layout.index, "THWC"))
        self.turns, self.is_mirrored = info.rotation // 90, info.mirrored
        is_turned = self.turns or self.is_mirrored or placement.is_flipped
        self._is_as_stored = options.layout == "THWC" and not is_turned

    def shape(self, count: int) -> tuple[int, ...]:
        time = self.axes[0]
        return *self.frame_shape[:time], count, *self.frame_shape[time:]

    def as_stored(self, frames: NDArray[Any]) -> NDArray[Any]:
        """Return a view of a result as THWC frames in the stored orientation."""
        if self._is_as_stored:
            return frames
        frames = frames.transpose(self.axes)[:, :, :: -1 if self.placement.is_flipped else 1]
        for _ in range(self.turns):
            frames = frames[:, :, ::-1].swapaxes(1, 2)
        return frames[:, :, ::-1] if self.is_mirrored else frames

    def frame_as_stored(self, frame: NDArray[Any]) -> NDArray[Any]:
        view: NDArray[Any] = frame if self._is_as_stored else self.as_stored(frame.reshape(self.shape(1)))[0]
        return view


def _picture(info: VideoInfo, placement: Placement, options: Options, limits: Limits) -> PictureFormat:
    rows, columns = as_stored(info, placement.rows, placement.columns)
    sent = (placement.height, placement.width) if info.rotation % 180 else (placement.width, placement.height)
    for width, height in (columns.whole, rows.whole), sent:
        if width * height > limits.max_pixels or width > _WIDEST_FRAME:
            cause = f"frames of {width}x{height} are too large"
            advice = "ask for a smaller size, or raise Limits(max_pixels=...)"
            raise advising(LimitExceededError(cause, limit="max_pixels"), advice)
    is_box_resized = sent != (columns.length, rows.length)
    is_resized = is_box_resized or (placement.rows.whole, placement.columns.whole) != (
        info.height,
        info.width,
    )
    return PictureFormat(
        columns.whole, rows.whole, columns.start, rows.start, columns.length, rows.length,
        options.pixel_format, options.interpolation if is_resized else None, options.bicubic_chroma,
        list(sent) if is_box_resized else None, "hdr" in options.correct, "interlacing" in options.correct,
    )  # fmt: skip
