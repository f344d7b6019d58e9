"""Refusing a transform that lets torchvision work on the wrong axes.

torchvision takes the last three axes for channels, height and width, and the one before them for time. Given
other axes it seldom raises: a flip swaps red and blue, and a resize makes 64 channels. A transform's class
does not show whether that will happen. It may call torchvision from a function of the user's, or move the
axes first. So the calls are watched, with Python's profiling hook, and judged by the tensor that
torchvision's functions really get.
"""

import re
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch

# Watching costs time. After this many clips, even a transform that applies to one in fifty has shown itself.
_CLIPS_WATCHED = 500
_FINE_WITH_CHANNELS_LAST = re.compile(
    r"is_|to_dtype|to_image|to_tensor|convert_|invert|posterize|solarize|gaussian_noise|uniform_temporal"
)
_WRONG_WITH_CHANNELS_FIRST = re.compile(r"normalize|adjust_(?!gamma)|gray|channels|temporal|jpeg")


class AxisCheck:
    def __init__(self) -> None:
        self._watched = 0

    def applied(self, transform: Callable[[torch.Tensor], Any], video: torch.Tensor, layout: str) -> Any:
        is_at_risk = layout != "TCHW" and "torchvision.transforms" in sys.modules
        # A profiler that is running could not be put back.
        if not is_at_risk or self._watched >= _CLIPS_WATCHED or sys.getprofile() is not None:
            return transform(video)
        channels, misused = video.shape[layout.index("C")], []

        def watch(frame: FrameType, event: str, _: object) -> None:
            if event == "call" and not misused and _is_misuse(frame, layout, channels):
                misused.append(frame.f_code.co_name)

        sys.setprofile(watch)
        try:
            result = transform(video)
        finally:
            sys.setprofile(None)
            if misused:  # It is also the cause of any error that the transform raised.
                raise ValueError(
                    f"the transform gives {layout} frames to torchvision's {misused[0]}(), which "
                    'would work on the wrong axes; pass layout="TCHW"'
                )
        self._watched += 1
        return result


def _is_misuse(frame: FrameType, layout: str, channels: int) -> bool:
    module, code = frame.f_globals.get("__name__") or "", frame.f_code
    if not (module.startswith("torchvision.transforms") and "functional" in module and code.co_argcount):
        return False
    name, frames = code.co_name, frame.f_locals.get(code.co_varnames[0])
    if name.startswith("_") or name == "wrapper" or not isinstance(frames, torch.Tensor) or frames.ndim < 3:
        return False
    if frames.shape[-1] == channels != frames.shape[-3]:
        return not _FINE_WITH_CHANNELS_LAST.match(name)
    if layout != "CTHW" or frames.ndim != 4 or module.endswith("_functional_video"):  # That one takes CTHW.
        return False
    # With as many frames as channels, only the order in memory shows whether the axes were moved.
    is_unmoved = frames.shape[1] != channels or frames.stride(0) > frames.stride(1)
    return frames.shape[0] == channels and is_unmoved and bool(_WRONG_WITH_CHANNELS_FIRST.search(name))
