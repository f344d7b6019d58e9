"""Starts workers, watches them, distrusts them and replaces them."""

from .lease import Lease
from .pool import Affinity, Pool

__all__ = ["Affinity", "Lease", "Pool"]
