"""Starts workers, watches them, distrusts them and replaces them."""

from .lease import Lease, Sink, Terms
from .pool import Pool, Slot
from .turns import IsCancelled, Ticket, never

__all__ = ["IsCancelled", "Lease", "Pool", "Sink", "Slot", "Terms", "Ticket", "never"]
