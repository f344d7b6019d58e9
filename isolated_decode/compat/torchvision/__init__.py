"""torchvision's video reading, as it was in 0.25."""

from . import io

__version__ = "0.25.0"

__all__ = ["get_video_backend", "io", "set_video_backend"]


def set_video_backend(backend: str) -> None:
    """Accept either CPU backend. The one decoder here does what both did."""
    if backend not in ("pyav", "video_reader"):
        raise ValueError(f"Invalid video backend {backend!r}; the backends are 'pyav' and 'video_reader'")


def get_video_backend() -> str:
    return "pyav"
