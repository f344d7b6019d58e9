"""vLLM's plug-in. With VLLM_VIDEO_LOADER_BACKEND=isolated_decode, all its video loaders decode in workers.

Registering one more loader would not be enough. vLLM reads that variable last: a model's own loader comes
before it, and so does one that a request names. But each loader only samples, and leaves the decoding to one
function, `decode_video`. The plug-in replaces that function.
"""

import os

from ... import SetupError

NAME = "isolated_decode"


def register() -> None:
    """vLLM calls this in each of its processes, wherever this library is installed."""
    if os.environ.get("VLLM_VIDEO_LOADER_BACKEND") != NAME:
        return
    # vLLM only logs a plug-in that fails to import, and would then decode in its own process.
    # What is raised from here stops it.
    try:
        from vllm.logger import init_logger
        from vllm.multimodal import video, video_decoders
        from vllm.multimodal.video import VIDEO_LOADER_REGISTRY, VideoBackend
        from vllm.multimodal.video import decode_video as _replaced  # noqa: F401

        from .decoding import decode_video
    except ImportError as error:
        raise SetupError(f"the {NAME} video loader needs the interface of vLLM 0.35: {error}") from error

    video.decode_video = video_decoders.decode_video = decode_video
    VIDEO_LOADER_REGISTRY.register(NAME)(VideoBackend)  # For models that have no loader of their own.
    init_logger(f"vllm.{NAME}").info("All video loaders decode in isolated_decode's workers.")
