"""Scales in the worker for transformers' video processors.

Each processor has its own rule for the size, and none can be asked for it. So the processor is first run on
tensors that have a shape and no data, to see what it resizes them to. The worker scales only if the
processor, given frames of that size, leaves them alone and gives results of the same shapes. A processor that
cuts tiles, or looks at the pixels, gets its frames at full size.
"""

import copy
import sys
from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode

from ..compat._errors import unfit_is_skippable
from ..compat.torchcodec.decoders import VideoDecoder
from ..options import Interpolation
from . import hooks
from .sampling import Sampled, resizes_in_worker

_Size = tuple[int, int]
_FILTERS: dict[str, Interpolation] = {"bilinear": "bilinear", "bicubic": "bicubic", "lanczos": "lanczos"}


class _Resize(NamedTuple):
    before: _Size
    after: _Size
    mode: str


class _Fetched(Exception):
    """Stops a processor once it has chosen its frames. The arguments are the videos and their metadata."""


def sampled(utils: ModuleType, video_path: Any, sample_indices_fn: Any, **kwargs: Any) -> tuple[Sampled, Any]:
    """Return what the torchcodec backend does, with the frames not decoded yet."""
    decoder = VideoDecoder(video_path, device=kwargs.get("device", "cpu"))
    stream = decoder.metadata
    metadata = utils.VideoMetadata(
        len(decoder), stream.average_fps, stream.width, stream.height, stream.duration_seconds, "torchcodec"
    )
    with unfit_is_skippable(decoder._container.label):
        metadata.frames_indices = sample_indices_fn(metadata=metadata, **kwargs)
    return Sampled(decoder, metadata.frames_indices), metadata


def preprocess(
    module: ModuleType, original: hooks.Function, processor: Any, videos: Any, options: dict[str, Any]
) -> Any:
    has_own_loader = type(processor).fetch_videos is not module.BaseVideoProcessor.fetch_videos
    if has_own_loader or not resizes_in_worker():
        return original(processor, videos, **options)
    choosing = copy.copy(processor)
    choosing.fetch_videos = _stop_at_fetching
    try:
        return original(choosing, videos, **options)  # It ends if the videos are arrays already.
    except _Fetched as fetched:
        chosen, metadata = fetched.args

    def run(frames: list[torch.Tensor], **more: Any) -> Any:
        given = {"do_sample_frames": False, "video_metadata": copy.deepcopy(list(metadata)), **more}
        return original(processor, frames, **options | given)

    resizes = _resizes_for_worker(run, [video.shape for video in chosen])
    if resizes is None:
        return run([video.gathered(video.shape[2:]) for video in chosen])
    pairs = zip(chosen, resizes, strict=True)
    return run([video.gathered(resize.after, in_worker=_FILTERS[resize.mode]) for video, resize in pairs])


def _stop_at_fetching(videos: list[Any], sample_indices_fn: Any = None) -> None:
    utils = sys.modules["transformers.video_utils"]
    decoders = {"torchcodec": lambda *arguments, **more: sampled(utils, *arguments, **more)}
    load = hooks.copy_of(utils.load_video, VIDEO_DECODERS=decoders)
    loaded = [load(video, backend="torchcodec", sample_indices_fn=sample_indices_fn) for video in videos]
    raise _Fetched(*zip(*loaded, strict=True))


def _resizes_for_worker(run: hooks.Function, shapes: list[tuple[int, ...]]) -> list[_Resize] | None:
    """Return each video's resize, if the worker can do it in the processor's place."""
    try:
        seen, results = _rehearse(run, shapes)
        resizes = []
        for count, _, *size in shapes:
            mine = {resize for resize in seen if list(resize.before) == size}
            if len(mine) > 1:  # Videos of one size may get different budgets, by their lengths.
                mine = set(_rehearse(run, [(count, 3, *size)])[0])
            (resize,) = mine or {_Resize((size[0], size[1]), (size[0], size[1]), "bicubic")}
            resizes.append(resize)
        scaled = [(*shape[:2], *resize.after) for shape, resize in zip(shapes, resizes, strict=True)]
        is_same = _rehearse(run, scaled) == ([], results)
    except (RuntimeError, TypeError, ValueError):  # It needs pixels, or the real run will raise this too.
        return None
    return resizes if is_same and all(resize.mode in _FILTERS for resize in resizes) else None


def _rehearse(run: hooks.Function, shapes: list[tuple[int, ...]]) -> tuple[list[_Resize], dict[str, Any]]:
    """Return what the processor resizes, and its results, with only the shapes of those that have no data."""
    with _Watcher() as watcher:
        results = run([torch.empty(shape, dtype=torch.uint8, device="meta") for shape in shapes], device=None)
    return watcher.resizes, {
        name: _outline(value) for name, value in results.items() if name != "video_metadata"
    }


def _outline(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_outline(part) for part in value]
    if getattr(value, "is_meta", False):
        return value.shape
    return value.tolist() if hasattr(value, "tolist") else value


class _Watcher(TorchFunctionMode):
    def __init__(self) -> None:
        self.resizes: list[_Resize] = []

    def __torch_function__(self, function: Any, _: Any, arguments: Any = (), keywords: Any = None) -> Any:
        if function is not torch.nn.functional.interpolate:
            return function(*arguments, **keywords or {})
        frames, (height, width) = arguments[0], keywords["size"]
        if frames.shape[-2:] != (height, width):
            self.resizes.append(
                _Resize((frames.shape[-2], frames.shape[-1]), (height, width), keywords["mode"])
            )
        return frames.new_empty((*frames.shape[:-2], height, width))
