"""decord's tracebacks and signatures name some classes under `_ffi`, so programs import them from there."""

from . import base, ndarray

__all__ = ["base", "ndarray"]
