"""A video's fingerprint, which survives re-encoding and resizing, and the test for two that are alike.

It holds brightness on a coarse grid: of the whole video on average, and of each quarter of its time. A hash
of bits would be shorter, but could not tell a small difference in one place from noise everywhere.
"""

import base64
import binascii
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import AtTimes, Clip, VideoReader, View

_VERSION = 1
_PARTS, _FRAMES_PER_PART, _SIDE, _FINE, _COARSE = 4, 8, 32, 16, 8
CELLS = _FINE**2 + _PARTS * _COARSE**2
# Brightness runs from 0 to 255. A cell's is `level + cell * step`.
LAYOUT = np.dtype(
    [
        ("version", "u1"), ("seconds", "<f4"), ("level", "<f4"), ("step", "<f4"), ("tolerance", "<f4"),
        ("cells", "i1", CELLS),
    ]
)  # fmt: skip
_LEAST_CONTRAST = 0.5  # A flatter picture has nothing to be known by.
# How far a copy's cell may be off. An encoder's noise averages out less in the cells of a small picture.
_NOISE_TIMES_SIDE, _LEAST_NOISE, _MOST_NOISE = 1100, 4, 9
_SHARE_OF_MOTION = 0.5  # At another frame rate, the frames are from slightly different moments.
_SHARE_OF_CONTRAST = 0.8  # The most in any case, or all dark videos would be alike.
_LEVELS_APART, _SECONDS_APART, _SHARE_OF_SECONDS = 4.0, 0.15, 0.01


def _evenly_timed(video: VideoReader) -> NDArray[np.int64]:
    """By time, so that a copy at another frame rate shows nearly the same pictures."""
    count = _PARTS * _FRAMES_PER_PART
    return AtTimes((np.arange(count) + 0.5) / count * (video.info.duration or 0))(video)


VIEW = View(_evenly_timed, size=(_SIDE, _SIDE), pixel_format="gray", interpolation="area")


def fingerprint(clip: Clip) -> str | None:
    frames = clip.data.astype(np.float32).reshape(_PARTS, _FRAMES_PER_PART, _SIDE, _SIDE)
    parts = frames.mean(1)
    cells = np.concatenate([_grid(parts.mean(0), _FINE), _grid(parts, _COARSE)])
    level, contrast = cells.mean(), cells.std()
    if contrast < _LEAST_CONTRAST:
        return None
    step = np.abs(cells - level).max() / 127
    motion = np.abs(np.diff(frames.reshape(-1, _SIDE**2), axis=0)).mean()
    noise = np.clip(
        _NOISE_TIMES_SIDE / (clip.info.width * clip.info.height) ** 0.5, _LEAST_NOISE, _MOST_NOISE
    )
    tolerance = min(noise + _SHARE_OF_MOTION * motion, _SHARE_OF_CONTRAST * contrast)
    fields = _VERSION, clip.info.duration, level, step, tolerance, np.rint((cells - level) / step)
    return base64.b64encode(np.array(fields, LAYOUT).tobytes()).decode()


def unpacked(text: str | None) -> bytes | None:
    """Return it as one item of `LAYOUT`, unless it is of a kind that this release does not know."""
    try:
        data = binascii.a2b_base64(text or "")
    except ValueError:
        return None
    return data if len(data) == LAYOUT.itemsize and data[0] == _VERSION else None


def are_alike(these: NDArray[Any], those: NDArray[Any]) -> NDArray[np.bool_]:
    """Compare pairs. No cell may differ by more than the noise that the rougher video allows for."""
    apart = these["cells"] * these["step"][:, None]
    apart -= those["cells"] * those["step"][:, None]
    alike: NDArray[np.bool_] = np.abs(apart, out=apart).max(1) <= np.maximum(
        these["tolerance"], those["tolerance"]
    )
    alike &= np.abs(these["level"] - those["level"]) <= _LEVELS_APART
    alike &= (
        np.abs(these["seconds"] - those["seconds"]) <= _SECONDS_APART + _SHARE_OF_SECONDS * these["seconds"]
    )
    return alike


def _grid(pictures: NDArray[np.float32], side: int) -> NDArray[np.float32]:
    cells: NDArray[np.float32] = pictures.reshape(-1, side, _SIDE // side, side, _SIDE // side).mean((2, 4))
    return cells.ravel()
