"""Whether two videos are the same one, encoded differently.

A scan stores a fingerprint of each video: its brightness on a coarse grid, on average and in each quarter of
its time. That is small enough to search a million, and survives re-encoding and resizing. But it sees neither
sound, colour nor small text, so it only names suspects. `are_copies` then decodes both, and compares them
frame by frame. An encoder's noise is spread over all that has detail, while a real difference stands out in
one place. Where the noise is so loud that it could hide one, the videos count as different.
"""

import base64
import binascii
import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

from .. import AtTimes, Client, Clip, VideoInfo, VideoReader, View
from ..sources import Location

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

# The close comparison. Its levels were set on re-encoded footage, slides and test patterns.
_LONGEST_SIDE, _FRAMES_AT_A_TIME, _MOST_NEIGHBOURS = 1280, 16, 3
_LUMA_CELL, _CHROMA_CELL = 2, 8  # In pixels.
_LEAST_PEAK, _PEAK_TIMES_NOISE, _MOST_PEAK, _LEAST_DETAIL = 24, 10, 64, 2
_MOST_CHROMA_PEAK, _MOST_CHROMA_MEAN = 20, 3.5
_SAMPLE_RATE, _SOUND_SECONDS_AT_A_TIME = 16_000, 30
_MOST_SHIFT, _WINDOW, _WINDOWS_PER_SPAN = 2400, 512, 8  # In samples. A span lasts a quarter of a second.
_MOST_RESIDUE, _SILENCE = 0.05, 1e-6  # As powers: 13 dB below the sound, and 60 dB below full scale.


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


def are_copies(client: Client, one: Location, other: Location) -> bool:
    """Decode two videos, up to their first difference. A video that cannot be read raises its error."""
    infos = client.probe(one), client.probe(other)
    if abs((infos[0].duration or 0) - (infos[1].duration or 0)) > _SECONDS_APART:
        return False
    return _sound_alike(client, (one, other), infos) and _look_alike(client, (one, other), infos)


def _look_alike(client: Client, videos: tuple[Location, ...], infos: tuple[VideoInfo, ...]) -> bool:
    height, width = min(info.height for info in infos), min(info.width for info in infos)
    scale = min(_LONGEST_SIDE / max(height, width), 1)
    size = max(round(height * scale), 1), max(round(width * scale), 1)
    with (
        client.open(videos[0], size=size, interpolation="area") as one,
        client.open(videos[1], size=size, interpolation="area") as other,
    ):
        sparse, dense = sorted((one, other), key=len)
        frames = np.arange(len(sparse))
        # At another frame rate, the same picture is at a nearby time.
        reach = min(math.ceil(len(dense) / len(sparse)), _MOST_NEIGHBOURS) if len(dense) > len(sparse) else 0
        matches = np.searchsorted(dense.timestamps, sparse.timestamps) if reach else frames
        for these, those in zip(_around(sparse, frames, 1), _around(dense, matches, reach or 1), strict=True):
            motion = np.minimum(_motion_in(these), _motion_in(those))
            candidates = those if reach else those[1:2]
            if not any(_pictures_alike(these[1], candidate, motion) for candidate in candidates):
                return False
    return True


class _Picture(NamedTuple):
    levels: NDArray[np.int16]
    chroma: NDArray[np.int16]

    @classmethod
    def of(cls, pixels: NDArray[np.uint8]) -> Self:
        image = Image.fromarray(pixels)
        levels, small = image.convert("L").reduce(_LUMA_CELL), image.reduce(_CHROMA_CELL).convert("YCbCr")
        return cls(np.asarray(levels, np.int16), np.asarray(small, np.int16)[..., 1:])


def _around(video: VideoReader, frames: NDArray[np.int64], reach: int) -> Iterator[list[_Picture]]:
    """Yield, for each frame, its picture between those of its neighbours. The video is decoded once."""
    held: dict[int, _Picture] = {}
    for frame in frames:
        numbers = np.clip(frame + np.arange(-reach, reach + 1), 0, len(video) - 1).tolist()
        if missing := [number for number in numbers if number not in held]:
            ahead = range(missing[0], min(missing[0] + _FRAMES_AT_A_TIME, len(video)))
            held = {number: held[number] for number in numbers if number in held}
            held.update(zip(ahead, map(_Picture.of, video.read(ahead).data), strict=True))
        yield [held[number] for number in numbers]


def _motion_in(pictures: list[_Picture]) -> NDArray[np.int16]:
    """Return how much each cell changes from frame to frame, or the most that one beside it does."""
    change = np.pad(np.ptp([picture.levels for picture in pictures], axis=0), 1)
    across = np.maximum(np.maximum(change[:, :-2], change[:, 2:]), change[:, 1:-1])
    most: NDArray[np.int16] = np.maximum(np.maximum(across[:-2], across[2:]), across[1:-1])
    return most


def _pictures_alike(one: _Picture, other: _Picture, motion: NDArray[np.int16]) -> bool:
    """Encoders are least exact where the picture moves, so more is allowed where both videos do."""
    apart = np.abs(one.chroma - other.chroma)
    if apart.max() > _MOST_CHROMA_PEAK or apart.mean() > _MOST_CHROMA_MEAN:
        return False
    apart = np.abs(one.levels - other.levels)
    noisy = apart[:, 1:][np.abs(np.diff(one.levels)) > _LEAST_DETAIL]  # Flat areas would hide how loud it is.
    allowed = min(_LEAST_PEAK + _PEAK_TIMES_NOISE * (np.median(noisy) if noisy.size else 0), _MOST_PEAK)
    excess = apart - allowed - np.minimum(_SHARE_OF_MOTION * motion, _MOST_PEAK)
    # Among all of a video's frames, noise alone takes a lone moving cell a little further.
    return bool(np.count_nonzero(excess > 0) <= 1 and (excess <= np.minimum(motion, _LEAST_PEAK)).all())


def _sound_alike(client: Client, videos: tuple[Location, ...], infos: tuple[VideoInfo, ...]) -> bool:
    tracks = [info.audio for info in infos if info.audio]
    if len(tracks) < len(infos):
        return not tracks
    channels = min(2, *(track.channels or 1 for track in tracks))
    start, is_over = 0, False
    while not is_over:
        end = start + _SOUND_SECONDS_AT_A_TIME
        one, other = (
            client.read_audio(video, start=start, end=end, sample_rate=_SAMPLE_RATE, channels=channels).data
            for video in videos
        )
        if abs(one.shape[1] - other.shape[1]) > _MOST_SHIFT or not _samples_alike(one, other):
            return False
        start, is_over = end, min(one.shape[1], other.shape[1]) < _SOUND_SECONDS_AT_A_TIME * _SAMPLE_RATE
    return True


def _samples_alike(one: NDArray[np.float32], other: NDArray[np.float32]) -> bool:
    """Encoders delay sound and turn its phases, so it is aligned first, and compared by its spectra."""
    length = 1 << (max(one.shape[1], other.shape[1]) + 2 * _MOST_SHIFT).bit_length()
    product = (np.fft.rfft(one, length) * np.fft.rfft(other, length).conj()).sum(0)
    shifts = np.arange(-_MOST_SHIFT, _MOST_SHIFT + 1)
    shift = shifts[np.fft.irfft(product)[shifts].argmax()]
    one, other = one[:, max(shift, 0) :], other[:, max(-shift, 0) :]
    span = _WINDOW * _WINDOWS_PER_SPAN
    if (count := min(one.shape[1], other.shape[1])) < _WINDOW:
        return True
    window = np.hanning(_WINDOW)
    spectra = [
        np.abs(np.fft.rfft(sliding_window_view(sound[:, :count], _WINDOW, 1)[:, ::_WINDOW] * window))
        for sound in (one, other)
    ]
    starts = np.arange(0, max(count - span, 0) // _WINDOW + 1, _WINDOWS_PER_SPAN)
    residue, power = (
        np.add.reduceat(np.square(magnitudes).sum((0, 2)), starts)
        for magnitudes in (spectra[0] - spectra[1], np.maximum(*spectra))
    )
    return bool((residue <= _MOST_RESIDUE * power + _SILENCE * span * np.square(window).sum() / 2).all())
