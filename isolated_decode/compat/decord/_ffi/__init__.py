"""decord's tracebacks name its errors under `_ffi.base`, so programs catch them by that name."""

from . import base

__all__ = ["base"]
