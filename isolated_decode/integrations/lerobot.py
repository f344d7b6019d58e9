"""LeRobot: both backends of `decode_video_frames`, depth maps, and the streaming data set's PyAV decoder."""

import functools
import os
import re
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .. import AtTimes, Client, FrameOutOfRangeError, SourceError, VideoInfo, VideoReader
from ..compat._errors import also_raising, failure
from ..compat._streams import as_stored
from ..default_client import default_client
from ..errors import cause_of
from ..internal import MediaFile
from . import hooks

_HIGHEST_CODE = 4095


def _isolate_decoding(utils: ModuleType) -> None:
    hooks.require(utils, "FrameTimestampError", "VideoDecoderCache")
    kept = functools.lru_cache(utils.VideoDecoderCache().max_size)(_open)

    def frames_at(video: Any, seconds: list[float], tolerance: float, is_depth: bool, upright: bool) -> Any:
        with also_raising("RuntimeError"):
            if not isinstance(video, str | os.PathLike):
                with _open(default_client(), video, is_depth) as reader:
                    return _read(reader, seconds, tolerance, upright)
            try:
                return _read(kept(default_client(), str(video), is_depth), seconds, tolerance, upright)
            except SourceError:  # Recording appends episodes to a file that may have been read already.
                kept.cache_clear()
                return _read(kept(default_client(), str(video), is_depth), seconds, tolerance, upright)

    def with_torchcodec(
        video_path: Any,
        timestamps: list[float],
        tolerance_s: float,
        log_loaded_timestamps: bool = False,
        decoder_cache: Any = None,
        return_uint8: bool = False,
    ) -> torch.Tensor:
        frames: torch.Tensor = frames_at(video_path, timestamps, tolerance_s, False, upright=True)
        return frames if return_uint8 else frames.float().div_(255)

    def with_pyav(
        video_path: Any,
        timestamps: list[float],
        tolerance_s: float,
        log_loaded_timestamps: bool = False,
        return_uint8: bool = False,
        is_depth: bool = False,
    ) -> torch.Tensor:
        frames: torch.Tensor = frames_at(video_path, timestamps, tolerance_s, is_depth, upright=False)
        return frames.contiguous() if return_uint8 or is_depth else frames.contiguous().float().div_(255)

    hooks.replace(utils, "decode_video_frames_torchcodec", with_torchcodec)
    hooks.replace(utils, "decode_video_frames_pyav", with_pyav)


def _isolate_streaming(cache: ModuleType) -> None:
    hooks.require(cache, "_PyAVVideoDecoder")  # It is tried after torchcodec fails, and has no public name.
    vars(cache)["_PyAVVideoDecoder"] = _EpisodeDecoder


class _EpisodeDecoder:
    """It opens the video at the first read, so that a bad one raises our error, and not LeRobot's own."""

    def __init__(self, file: Any) -> None:
        self._file = file

    @functools.cached_property
    def _reader(self) -> VideoReader:
        return _open(default_client(), self._file, False)

    def get_frames_played_at(self, timestamps: list[float], *, tolerance_s: float) -> SimpleNamespace:
        with also_raising("RuntimeError"):
            return SimpleNamespace(data=_read(self._reader, timestamps, tolerance_s, False).contiguous())


def _open(client: Client, source: Any, is_depth: bool) -> VideoReader:
    return MediaFile(client, source).open(pixel_format="gray16" if is_depth else "rgb24", bicubic_chroma=True)


def _read(reader: VideoReader, seconds: list[float], tolerance: float, upright: bool) -> torch.Tensor:
    """LeRobot's times are on the container's clock."""
    start = reader.info.start_time or 0
    times = AtTimes([float(time) - start for time in seconds], nearest=True, tolerance=tolerance)
    try:
        frames = reader.read(times).data
    except FrameOutOfRangeError as error:
        raise failure(type(error), error.source or "", cause_of(error), "FrameTimestampError") from None
    if frames.shape[-1] == 1 and reader.info.pixel_format != "gray12le":
        frames = _depth_codes(frames, reader.info)
    return torch.from_numpy(frames if upright else as_stored(frames, reader.info)).permute(0, 3, 1, 2)


def _depth_codes(values: NDArray[Any], info: VideoInfo) -> NDArray[np.uint16]:
    """Undo, to within one code, how FFmpeg fitted LeRobot's 12-bit codes into another pixel format."""
    bits = int(deep[1]) if (deep := re.search(r"(\d+)[lb]e$", info.pixel_format)) else 8
    if info.pixel_format.startswith(("gray", "yuvj")) or info.color_range == "pc":
        codes = values * (_HIGHEST_CODE / ((1 << bits) - 1))
    else:  # In the limited range, black is 16 and white is 235, of 255.
        codes = (values / (1 << bits - 8) - 16) * (16 * 255 / 219)
    return np.asarray(codes.round().clip(0, _HIGHEST_CODE), np.uint16)


HOOKS = {"datasets.video_utils": _isolate_decoding, "streaming.episode_cache": _isolate_streaming}
