"""A view's pictures: what the worker is asked to send, and how that lies in the result."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from isolated_decode_worker.wire.messages import PIXEL_BYTES, Unmet
from isolated_decode_worker.wire.placement import DRAWS_FOR_A_BOX, Geometry, info_as_seen, place

from .. import geometry
from ..common import draws
from ..errors import FrameTooSmallError, LimitExceededError, VideoError, advising
from ..limits import Limits
from ..options import Options
from ..results import VideoInfo

_DRAWS = {"random": 2, "resized": DRAWS_FOR_A_BOX}


def geometry_of(
    options: Options, seed: int | None, limits: Limits, seen: VideoInfo | None = None
) -> Geometry:
    """Make a view's draws for its box. `seen` is needed only if `size` or `crop` is a function."""
    size, crop = options.size, options.crop
    if callable(size):
        assert seen
        size = geometry.checked_size(size(seen))
    if callable(crop):
        assert seen
        crop = geometry.checked_crop(crop(seen))
    box, drawn = geometry.sendable_crop(crop), []
    if box and box[0] in _DRAWS:
        draw = draws.stream(seed or 0, "crop").random
        drawn = [draw() for _ in range(_DRAWS[box[0]])]
    return Geometry(
        geometry.sendable_size(size), box, drawn, options.correct,
        options.pixel_format, options.interpolation, options.bicubic_chroma, float(limits.max_pixels),
    )  # fmt: skip


class OutputFormat:
    """The worker scales and crops frames as they are stored. The copy out turns and flips them."""

    def __init__(
        self, info: VideoInfo, margins: list[int], options: Options, seed: int | None, limits: Limits
    ) -> None:
        wanted = None
        try:
            seen = info_as_seen(info, margins, options.correct)
            wanted = geometry_of(options, seed, limits, seen)
            self.picture, self.height, self.width, self.box = place(wanted, info, margins)
        except Unmet as unmet:
            raise _error_for(unmet, options, wanted) from None
        self.options, flip = options, options.flip
        self.is_flipped = flip == 1 or (flip > 0 and draws.stream(seed or 0, "flip").random() < flip)
        self.frame_bytes = self.height * self.width * PIXEL_BYTES[options.pixel_format]
        self.dtype = np.dtype(np.uint16 if options.pixel_format in ("rgb48", "gray16") else np.uint8)
        self.channels = 1 if options.pixel_format in ("gray", "gray16") else 3
        lengths = {"H": self.height, "W": self.width, "C": self.channels}
        self.frame_shape = tuple(lengths[axis] for axis in options.layout if axis != "T")
        self.axes = tuple(map(options.layout.index, "THWC"))
        self.turns, self.is_mirrored = info.rotation // 90, info.mirrored
        is_turned = self.turns or self.is_mirrored or self.is_flipped
        self._is_as_stored = options.layout == "THWC" and not is_turned

    def shape(self, count: int) -> tuple[int, ...]:
        time = self.axes[0]
        return *self.frame_shape[:time], count, *self.frame_shape[time:]

    def as_stored(self, frames: NDArray[Any]) -> NDArray[Any]:
        """Return a view of a result as THWC frames in the stored orientation."""
        if self._is_as_stored:
            return frames
        frames = frames.transpose(self.axes)[:, :, :: -1 if self.is_flipped else 1]
        for _ in range(self.turns):
            frames = frames[:, :, ::-1].swapaxes(1, 2)
        return frames[:, :, ::-1] if self.is_mirrored else frames

    def frame_as_stored(self, frame: NDArray[Any]) -> NDArray[Any]:
        view: NDArray[Any] = frame if self._is_as_stored else self.as_stored(frame.reshape(self.shape(1)))[0]
        return view


def _error_for(unmet: Unmet, options: Options, wanted: Geometry | None) -> Exception:
    if unmet.kind == "max_pixels":
        advice = "ask for a smaller size, or raise Limits(max_pixels=...)"
        return advising(LimitExceededError(unmet.message, limit=unmet.kind), advice)
    if unmet.kind != "crop":
        return VideoError(unmet.message)
    assert wanted
    assert wanted.crop
    crop = tuple(wanted.crop[1:3])
    advice = f"pass a size that is at least as large, such as Cover{crop}"
    if callable(options.size) or callable(options.crop) or geometry.can_ever_hold(options.size, *crop):
        return advising(FrameTooSmallError(unmet.message), advice)
    return ValueError(f"{unmet.message}; {advice}")  # No video would do, so this is the caller's mistake.
