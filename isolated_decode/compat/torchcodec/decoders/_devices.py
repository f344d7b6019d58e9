import contextlib
import operator
from collections.abc import Iterator
from dataclasses import dataclass

from ..._errors import bad_argument

_LARGEST_C_INT = (1 << 31) - 1
_nvdec_cache_capacity = 20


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
