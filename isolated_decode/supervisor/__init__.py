"""Starts workers, watches them, distrusts them and replaces them."""

from .lease import Lease, Sink, Terms
from .pool import Pool, Slot
from .queue import ENDLESS, IsCancelled, Patience, Ticket, never

__all__ = ["ENDLESS", "IsCancelled", "Lease", "Patience", "Pool", "Sink", "Slot", "Terms", "Ticket", "never"]
