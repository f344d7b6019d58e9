from ..._errors import DECORDError, DECORDLimitReachedError

__all__ = ["DECORDError", "DECORDLimitReachedError"]
