import math
import re
from dataclasses import dataclass

from .common import arguments, machine
from .common.text import byte_count
from .errors import Blame, LimitExceededError, advising, blamed

_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)
_MOST_AUTOMATIC_BYTES = 4 << 30


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Bounds on what one input may cost. Sizes are bytes or strings like "2GiB"; `math.inf` turns one off.

    "auto" is 4 GiB or half of the memory available, whichever is less. A drop-in's result may take all of it.
    """

    timeout: float = 600
    """Seconds per request, for fetching and with a worker. Waiting for a worker does not count."""
    stall: float = 20
    """Seconds without progress."""
    memory: float | str = "4GiB"
    """Memory per worker."""
    max_input: float | str = "auto"
    """Size of a source that has to be copied into memory, or of what one request fetches."""
    max_output: float | str = "auto"
    """Size of one result, and of all that a client's `map` calls have prefetched."""
    max_pixels: float = 8192 * 8192
    """Pixels per frame."""
    max_frames: float = 10_000_000
    """Frames per video."""
    max_queue: float = math.inf
    """Requests that may wait for a worker. One more gets an `OverloadedError`."""
    max_queue_bytes: float | str = "1GiB"
    """Size of the buffers that background requests may hold while they wait for a worker."""
    wait: float = math.inf
    """Seconds that a request may wait for a worker, before it gets an `OverloadedError`."""

    def __post_init__(self) -> None:
        for name in ("timeout", "stall", "max_pixels", "max_frames"):
            arguments.positive(name, getattr(self, name))
        for name in ("max_queue", "wait"):
            if not arguments.number(name, getattr(self, name)) >= 0:
                raise ValueError(f"{name} must be at least 0, not {getattr(self, name)}")
        for name in ("memory", "max_queue_bytes"):
            in_bytes(name, getattr(self, name))
        for name in ("max_input", "max_output"):
            if getattr(self, name) != "auto":
                in_bytes(name, getattr(self, name))


def in_bytes(name: str, size: float | str) -> float:
    if not isinstance(size, str):
        return arguments.positive(name, size)
    if not (match := _SIZE.fullmatch(size)):
        raise ValueError(
            f"{name} must be a number of bytes or a size such as '512MB' or '2GiB', not {size!r}"
        )
    amount, prefix, binary = match.groups("")
    return arguments.positive(
        name, float(amount) * (1024 if binary else 1000) ** " kmgt".index(prefix.lower())
    )


def settled_bytes(name: str, size: float | str) -> float:
    if size == "auto":
        return min(_MOST_AUTOMATIC_BYTES, machine.available_memory() / 2)
    return in_bytes(name, size)


def output_limit(limits: Limits, settled: float, size: int, may_fill_memory: bool) -> float:
    """A drop-in must not refuse what its peer would read, so for it "auto" is all the memory that is free."""
    is_lifted = size > settled and may_fill_memory and limits.max_output == "auto"
    return max(settled, machine.available_memory()) if is_lifted else settled


def or_none(limit: float) -> int | None:
    """Return a limit as the wire has it."""
    return None if limit >= 1 << 62 else math.floor(limit)


def check_size(what: str, size: int, name: str, limit: float, advice: str) -> None:
    if size > limit:
        cause = f"{what} {byte_count(size)}, over the limit of {byte_count(limit)}"
        # By default, these limits follow the memory that is free.
        error = blamed(LimitExceededError(cause, limit=name), Blame.MACHINE)
        raise advising(error, f"{advice}, or raise Limits({name}=...)")
