import contextlib
from collections.abc import Iterator
from dataclasses import dataclass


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
