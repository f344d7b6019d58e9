"""qwen-vl-utils, whose `fetch_video` decodes every chosen frame at full size and resizes them all at once.

Here it is handed frames that are not decoded yet, and decoding happens when it asks for them to be resized.
It never gets to fall back on torchvision, which would decode the whole of a bad video.
"""

from types import ModuleType, SimpleNamespace
from typing import Any

import torch

from ..compat._errors import unfit_is_skippable
from ..compat.torchcodec.decoders import VideoDecoder
from . import hooks
from .sampling import Sampled, resizes_in_worker


def _isolate(qwen: ModuleType) -> None:
    hooks.require(qwen, "calculate_video_frame_range", "get_video_reader_backend", "smart_nframes")

    def fetch_video(ele: dict[str, Any], *arguments: Any, **keywords: Any) -> Any:
        if not isinstance(ele["video"], str):  # A list of pictures.
            return original(ele, *arguments, **keywords)

        def finish(video: tuple[Any, ...], **names: Any) -> Any:
            finishing = hooks.copy_of(original, VIDEO_READER_BACKENDS={backend: lambda _: video}, **names)
            return finishing(ele, *arguments, **keywords)

        backend = qwen.get_video_reader_backend()
        if (read := qwen.VIDEO_READER_BACKENDS[backend]).__module__ != qwen.__name__:  # The program's own.
            return finish(read(ele))
        decoder = VideoDecoder(ele["video"], device="cpu")
        with unfit_is_skippable(decoder._container.label):
            transforms = SimpleNamespace(functional=SimpleNamespace(resize=resize))
            return finish(_sampled(qwen, backend, decoder, ele), transforms=transforms)

    def resize(video: Sampled, size: list[int], **options: Any) -> torch.Tensor:
        return video.gathered(
            (size[0], size[1]),
            in_worker="bicubic" if resizes_in_worker() else None,
            resize=lambda frames: qwen.transforms.functional.resize(frames, size, **options),
            dtype=torch.float32,
            memory_format=torch.channels_last,
        )

    original = hooks.replace(qwen, "fetch_video", fetch_video, uses=("VIDEO_READER_BACKENDS", "transforms"))


def _sampled(qwen: ModuleType, backend: str, decoder: VideoDecoder, ele: dict[str, Any]) -> tuple[Any, ...]:
    """Return what one of the library's backends does."""
    stream = decoder.metadata
    fps = (backend != "torchcodec" and stream.average_fps_from_header) or stream.average_fps or 0
    first, last, total = qwen.calculate_video_frame_range(ele, len(decoder), fps)
    count = qwen.smart_nframes(ele, total_frames=total, video_fps=fps)
    indices = torch.linspace(first, last, count, device="cpu").round().long().tolist()
    metadata = {"fps": fps, "frames_indices": indices, "total_num_frames": total, "video_backend": backend}
    return Sampled(decoder, indices), metadata, count / total * fps


HOOKS = {"vision_process": _isolate}
