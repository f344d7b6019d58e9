"""What stands in for `vllm.multimodal.video_decoders.decode_video`."""

import functools
from http import HTTPStatus
from typing import Any

from vllm.exceptions import GracefulHTTPError, VLLMValidationError
from vllm.multimodal.video_decoders import (
    VideoSourceMetadata,
    VideoTargetMetadata,
    charge_sampled_frames,
    check_frame_pixel_limit,
)

import isolated_decode as iso

from ...default_client import default_client
from ...errors import Blame, blame_of, cause_of


class BadVideoError(VLLMValidationError, ValueError):  # type: ignore[misc]
    """vLLM answers it with 400. Some of its endpoints catch one of these classes, and some the other."""


def decode_video(
    backend: str,
    loader_cls: Any,
    data: bytes,
    target: VideoTargetMetadata,
    sampling_kwargs: dict[str, Any],
    backend_kwargs: dict[str, Any],
    *,
    frame_recovery: bool,
) -> tuple[Any, VideoSourceMetadata, list[int], list[int]]:
    """Return the frames, the video's metadata, the indices that the loader chose, and those of the frames."""
    try:
        with (
            _clients_like(default_client()).take() as client,
            client.open(data, on_damage="nearest" if frame_recovery else "raise") as video,
        ):
            info = video.info
            check_frame_pixel_limit(info.width, info.height)
            source = loader_cls._prepare_source(_metadata(len(video), info.fps))
            chosen = _sample(loader_cls, source, target, sampling_kwargs)
            # Loaders rely on it that OpenCV returns each frame once, and that the others repeat frames.
            wanted = sorted(set(chosen)) if backend == "opencv" else chosen
            charge_sampled_frames(len(wanted), info.width, info.height)
            clip = video.read(wanted)
    except iso.VideoError as error:
        if _may_pass_next_time(error):
            raise _unavailable(cause_of(error)) from error
        raise BadVideoError(f"Could not read the video: {cause_of(error)}") from error
    except iso.OverloadedError as error:
        raise _unavailable("too many videos are waiting") from error
    return clip.data, source, chosen, clip.indices.tolist()


@functools.lru_cache(maxsize=1)
def _clients_like(template: iso.Client) -> iso.FreshClients:
    """A server has many tenants, so no two uploads share a worker."""
    return iso.FreshClients(template)


def _metadata(num_frames: int, fps: float | None) -> VideoSourceMetadata:
    """As vLLM's default decoder has it: 0 for what is unknown, and a duration that follows from the rate."""
    return VideoSourceMetadata(num_frames, fps or 0.0, num_frames / fps if fps else 0.0)


def _sample(
    loader_cls: Any, source: VideoSourceMetadata, target: VideoTargetMetadata, options: dict[str, Any]
) -> list[int]:
    failure = f"The model samples no frames from a video of {source.total_frames_num} frames"
    try:
        chosen: list[int] = loader_cls.compute_frames_index_to_sample(source=source, target=target, **options)
    except ZeroDivisionError as error:  # Qwen2-VL's does that with a single frame. vLLM would answer 500.
        raise BadVideoError(failure) from error
    if not chosen:
        raise BadVideoError(failure)
    return chosen


def _may_pass_next_time(error: iso.VideoError) -> bool:
    """A video that outgrows the memory limit would do so on every server that it is sent to."""
    is_lost = isinstance(error, iso.WorkerCrashedError | iso.WorkerTimeoutError)
    return is_lost and blame_of(error) is Blame.MACHINE


def _unavailable(cause: str) -> Any:
    return GracefulHTTPError(f"Could not decode the video now: {cause}", HTTPStatus.SERVICE_UNAVAILABLE)
