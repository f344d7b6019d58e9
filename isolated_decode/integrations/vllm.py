"""vLLM, under `install()` or as its plug-in, which VLLM_VIDEO_LOADER_BACKEND=isolated_decode chooses.

Registering one more loader would not be enough. vLLM reads that variable last: a model's own loader comes
before it, and so does one that a request names. But each loader only samples, and leaves the decoding to one
function, `decode_video`, which is replaced here. Sound, and models that call torchcodec, go to the drop-ins.

vLLM only logs a plug-in that fails to import, and would then decode in its own process. So this module
imports nothing of vLLM's until it is called. `isolated_decode_vllm.pth` sees to it that VLLM_PLUGINS cannot
leave it out.
"""

import functools
import importlib
import os
from http import HTTPStatus
from types import ModuleType
from typing import Any

import isolated_decode as iso

from ..compat._redirect import redirect_imports
from ..compat._streams import clients_like, give_each_source_a_worker
from ..default_client import default_client
from ..errors import Blame, blame_of, cause_of
from . import hooks

NAME = "isolated_decode"
_DECODING_NAMES = ("VideoSourceMetadata", "charge_sampled_frames", "check_frame_pixel_limit")


def register() -> None:
    """vLLM calls this in each of its processes, wherever this library is installed. An error stops it."""
    if os.environ.get("VLLM_VIDEO_LOADER_BACKEND") != NAME:
        return
    redirect_imports()
    give_each_source_a_worker()
    if NAME not in _imported("multimodal.video", "VIDEO_LOADER_REGISTRY").VIDEO_LOADER_REGISTRY.name2class:
        raise hooks.moved("vllm.multimodal.video")


def _isolate_video(video: ModuleType) -> None:
    hooks.require(video, "VIDEO_LOADER_REGISTRY", "VideoBackend")
    _imported("multimodal.video_decoders", *_DECODING_NAMES)
    _imported("exceptions", "GracefulHTTPError", "VLLMValidationError")
    hooks.replace(video, "decode_video", _decode_video)
    video.VIDEO_LOADER_REGISTRY.register(NAME)(video.VideoBackend)  # For models with no loader of their own.


def _isolate_audio(audio: ModuleType) -> None:
    from ..compat.torchcodec.decoders import AudioDecoder

    def like_pyav(source: Any, sample_rate: int | None) -> AudioDecoder:
        """The PyAV backend mixes the channels whenever it resamples."""
        if sample_rate in (None, (decoder := AudioDecoder(source)).metadata.sample_rate):
            return decoder
        return AudioDecoder(source, sample_rate=sample_rate, num_channels=1)

    def load_audio_pyav(path: Any, **options: Any) -> Any:
        return hooks.copy_of(audio.load_audio_torchcodec, AudioDecoder=like_pyav)(path, **options)

    def load_audio(path: Any, **options: Any) -> Any:
        """By default, what torchcodec cannot decode would go to libsndfile in the server."""
        if options.get("backend") in (None, "auto", "soundfile"):
            options["backend"] = "torchcodec"
        return original(path, **options)

    hooks.require(audio, "AudioDecoder", "load_audio_torchcodec")
    vars(audio)["AudioDecoder"] = AudioDecoder  # It is None if torchcodec was missing before `install()`.
    hooks.replace(audio, "load_audio_pyav", load_audio_pyav)
    original = hooks.replace(audio, "load_audio", load_audio, uses=("load_audio_torchcodec",))


def _decode_video(
    backend: str,
    loader_cls: Any,
    data: bytes,
    target: Any,
    sampling_kwargs: dict[str, Any],
    backend_kwargs: dict[str, Any],
    *,
    frame_recovery: bool,
) -> tuple[Any, Any, list[int], list[int]]:
    """Return the frames, the video's metadata, the indices that the loader chose, and those of the frames."""
    decoders = _imported("multimodal.video_decoders")
    try:
        with (
            clients_like(default_client()).take() as client,
            client.open(data, on_damage="nearest" if frame_recovery else "raise") as video,
        ):
            info, count = video.info, len(video)
            decoders.check_frame_pixel_limit(info.width, info.height)
            # As vLLM's default decoder has it: 0 for what is unknown, and a duration that follows from the
            # rate.
            metadata = decoders.VideoSourceMetadata(
                count, info.fps or 0.0, count / info.fps if info.fps else 0.0
            )
            source = loader_cls._prepare_source(metadata)
            chosen = _sample(loader_cls, source, target, sampling_kwargs)
            # Loaders rely on it that OpenCV returns each frame once, and that the others repeat frames.
            wanted = sorted(set(chosen)) if backend == "opencv" else chosen
            decoders.charge_sampled_frames(len(wanted), info.width, info.height)
            clip = video.read(wanted)
    except iso.VideoError as error:
        if _may_pass_next_time(error):
            raise _unavailable(cause_of(error)) from error
        raise _bad_video()(f"Could not read the video: {cause_of(error)}") from error
    except iso.OverloadedError as error:
        raise _unavailable("too many videos are waiting") from error
    return clip.data, source, chosen, clip.indices.tolist()


def _sample(loader_cls: Any, source: Any, target: Any, options: dict[str, Any]) -> list[int]:
    failure = f"The model samples no frames from a video of {source.total_frames_num} frames"
    try:
        chosen: list[int] = loader_cls.compute_frames_index_to_sample(source=source, target=target, **options)
    except ZeroDivisionError as error:  # Qwen2-VL's does that with a single frame. vLLM would answer 500.
        raise _bad_video()(failure) from error
    if not chosen:
        raise _bad_video()(failure)
    return chosen


def _may_pass_next_time(error: iso.VideoError) -> bool:
    """A video that outgrows the memory limit would do so on every server that it is sent to."""
    is_lost = isinstance(error, iso.WorkerCrashedError | iso.WorkerTimeoutError)
    return is_lost and blame_of(error) is Blame.MACHINE


@functools.cache
def _bad_video() -> Any:
    """vLLM answers it with 400. Some of its endpoints catch one of these classes, and some the other."""
    return type("BadVideoError", (_imported("exceptions").VLLMValidationError, ValueError), {})


def _unavailable(cause: str) -> Any:
    message = f"Could not decode the video now: {cause}"
    return _imported("exceptions").GracefulHTTPError(message, HTTPStatus.SERVICE_UNAVAILABLE)


def _imported(name: str, *needed: str) -> ModuleType:
    try:
        module = importlib.import_module(f"vllm.{name}")
    except ImportError as error:
        raise hooks.moved(f"vllm.{name}") from error
    hooks.require(module, *needed)
    return module


HOOKS = {"multimodal.video": _isolate_video, "multimodal.media.audio": _isolate_audio}
