from ..ndarray import DECORDContext

__all__ = ["DECORDContext"]
