from ..base import DECORDError, DECORDLimitReachedError

__all__ = ["DECORDError", "DECORDLimitReachedError"]
