"""Starts workers, watches them, distrusts them and replaces them."""

from .pool import Lease, Pool, Sink, Slot, Terms
from .queue import ENDLESS, IsCancelled, Ticket, WaitLimit, never

__all__ = ["ENDLESS", "IsCancelled", "Lease", "Pool", "Sink", "Slot", "Terms", "Ticket", "WaitLimit", "never"]
