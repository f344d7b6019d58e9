"""transformers: `load_video` with every backend, the video processors, and the video-classification pipeline.

Its decord and torchvision backends need nothing but the drop-ins. The PyAV and OpenCV backends work without
torch, so what needs torch is in `transformers_processors`.
"""

import functools
import importlib
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import VideoReader
from ..compat._errors import also_raising, unfit_is_skippable
from ..compat._streams import as_stored, container_of
from . import hooks


def _isolate_backends(utils: ModuleType) -> None:
    def read_video(backend: str, video_path: Any, sample_indices_fn: Any, **kwargs: Any) -> tuple[Any, Any]:
        with also_raising("RuntimeError", "InvalidDataError"):
            container = container_of(video_path)
            header = container.list_streams()
            with container.open() as video, unfit_is_skippable(container.label):
                info, is_upright = video.info, backend == "opencv"
                fps = header.streams[info.stream].average_rate or info.fps or 0.0
                size = (info.width, info.height)[:: 1 if is_upright or not info.rotation % 180 else -1]
                duration = len(video) / fps if fps else 0.0
                metadata = utils.VideoMetadata(len(video), fps, *size, duration, backend)
                metadata.frames_indices = sample_indices_fn(metadata=metadata, **kwargs)
                frames = _each_once(video, metadata.frames_indices)
        return frames if is_upright else as_stored(frames, info), metadata

    def read_video_torchcodec(video_path: Any, sample_indices_fn: Any, **kwargs: Any) -> tuple[Any, Any]:
        video, metadata = _processors().sampled(utils, video_path, sample_indices_fn, **kwargs)
        return video.gathered(video.shape[2:]), metadata

    hooks.require(utils, "VideoMetadata", "VIDEO_DECODERS", "load_video")
    for backend, read in utils.VIDEO_DECODERS.items():
        if read.__module__ == utils.__name__ and read.__name__.removeprefix("read_video_") not in _BACKENDS:
            raise hooks.moved(f"{utils.__name__}.VIDEO_DECODERS[{backend!r}]")
    for backend in ("opencv", "pyav"):
        hooks.replace(utils, f"read_video_{backend}", functools.partial(read_video, backend))
    hooks.replace(utils, "read_video_torchcodec", read_video_torchcodec)


def _isolate_pipeline(pipeline: ModuleType) -> None:
    def read_video_pyav(container: Any, indices: Any) -> NDArray[Any]:
        with also_raising("RuntimeError", "InvalidDataError"), container_of(container).open() as video:
            return as_stored(_each_once(video, indices), video.info)

    hooks.replace(pipeline, "read_video_pyav", read_video_pyav)
    vars(pipeline)["av"] = SimpleNamespace(open=lambda source: source)


def _isolate_processors(module: ModuleType) -> None:
    def preprocess(self: Any, videos: Any, **kwargs: Any) -> Any:
        return _processors().preprocess(module, original, self, videos, kwargs)

    hooks.require(module, "BaseVideoProcessor")
    original = hooks.replace(module.BaseVideoProcessor, "preprocess", preprocess)


def _each_once(video: VideoReader, indices: Any) -> NDArray[Any]:
    """These backends walk through the video, and keep each frame whose number is among the indices."""
    frames: NDArray[Any] = video.read(np.flatnonzero(np.isin(np.arange(len(video)), indices))).data
    return frames


def _processors() -> Any:
    return importlib.import_module(f"{__name__}_processors")


_BACKENDS = ("decord", "opencv", "pyav", "torchcodec", "torchvision")
HOOKS = {
    "video_utils": _isolate_backends,
    "video_processing_utils": _isolate_processors,
    "pipelines.video_classification": _isolate_pipeline,
}
