from ._ffi.base import DECORDError

__all__ = ["DECORDError"]
