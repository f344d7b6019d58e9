"""What a decoder is made from: sources, streams and GPU settings, with torchcodec's checks of each.

Programs match on the start of these messages.
"""

import contextlib
import io
import json
import operator
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from .... import InvalidVideoError, OnDemand
from ....internal import MediaFile, StreamHeader
from ..._errors import bad_argument, failure
from ..._streams import container_of, missing_stream_error

_LARGEST_C_INT = (1 << 31) - 1
_nvdec_cache_capacity = 20


def check_choice(what: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise ValueError(f"Invalid {what} ({value}); it must be one of {', '.join(map(repr, choices))}")


def check_order(start_seconds: float, stop_seconds: float) -> None:
    if not start_seconds <= stop_seconds:
        raise ValueError(f"Invalid start seconds: {start_seconds} is after stop seconds ({stop_seconds})")


def checked_container(source: Any) -> MediaFile:
    if isinstance(source, io.TextIOBase):
        raise TypeError("source is open as text; open it with 'rb', for binary reading")
    if hasattr(source, "read") and hasattr(source, "seek"):
        if not hasattr(source, "seekable") or source.seekable():
            source = OnDemand(source)
    elif not isinstance(source, str | os.PathLike | bytes | torch.Tensor):
        kinds = "a path, bytes, a Tensor, or an object with read and seek"
        raise TypeError(f"Unknown source type: {type(source)}; a source is {kinds}")
    container = container_of(source)
    if isinstance(source, bytes) and not source:
        raise failure(InvalidVideoError, container.label, "it is empty", "RuntimeError", "ValueError")
    return container


def chosen_stream(container: MediaFile, kind: str, index: int | None) -> StreamHeader:
    header = container.list_streams()
    if index is None:
        index = header.best_video if kind == "video" else header.best_audio
    if index is None:
        problem = f"The best {kind} stream is unknown, because it has none"
    elif not 0 <= index < len(header.streams):
        problem = f"index {index} is not a valid stream: it has {len(header.streams)}"
    elif header.streams[index].kind != kind:
        problem = f"The stream at index {index} is not {'a' if kind == 'video' else 'an'} {kind} stream"
    else:
        return header.streams[index]
    raise failure(missing_stream_error(container, kind), container.label, problem, "ValueError")


def mapped_frame_count(mappings: Any) -> int:
    """Check `custom_frame_mappings`, which is ffprobe's JSON, and return how many frames it lists."""
    try:
        parsed = json.loads(mappings.read() if hasattr(mappings, "read") else mappings)
    except json.JSONDecodeError as error:
        raise ValueError(f"Invalid custom frame mappings: they are not JSON ({error})") from error
    frames = parsed.get("frames") if isinstance(parsed, dict) else None
    if not frames:
        problem = "The input is empty or missing the required 'frames' key."
    elif not {"pts", "duration", "key_frame"} <= {key.removeprefix("pkt_") for key in frames[0]}:
        problem = "The 'pts', 'duration' and 'key_frame' keys are required in the frame metadata."
    else:
        return len(frames)
    raise ValueError(f"Invalid custom frame mappings. {problem}")


@dataclass
class CpuFallbackStatus:
    """True if a video that was to be decoded on a GPU is decoded on the CPU. It prints as the reason."""

    status_known: bool = False
    _backend: str = ""
    _reason: str | None = None

    def __bool__(self) -> bool:
        return self._reason is not None

    def __str__(self) -> str:
        status = f"Falling back due to: {self._reason}" if self else "No fallback required"
        return f"[{self._backend}] Fallback status: {status if self.status_known else 'Unknown'}"


@contextlib.contextmanager
def set_cuda_backend(backend: str) -> Iterator[None]:
    """A speed hint without effect: there is one GPU decoder here."""
    if backend.lower() not in ("nvdec", "beta", "ffmpeg"):
        raise ValueError(f"Invalid CUDA backend ({backend}); the backends are 'nvdec' and 'ffmpeg'")
    yield


def set_nvdec_cache_capacity(capacity: int) -> None:
    """A speed hint without effect, which is only remembered."""
    global _nvdec_cache_capacity
    try:
        whole = operator.index(capacity)
    except TypeError:
        raise bad_argument(f"capacity must be an int, not {capacity!r}", "RuntimeError") from None
    if not 0 <= whole <= _LARGEST_C_INT:
        rule = "must be non-negative" if whole < 0 else "is out of range for int type"
        raise bad_argument(f"NVDEC cache capacity {rule}, got {whole}", "RuntimeError")
    _nvdec_cache_capacity = whole


def get_nvdec_cache_capacity() -> int:
    return _nvdec_cache_capacity
