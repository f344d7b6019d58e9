"""The worker's share of the machine."""

import contextlib
import resource

from . import kernel

_DEFAULT_STACK_BYTES = 8 << 20


def step_aside() -> None:
    """Leave no core files, and be the kernel's first choice when memory runs out."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")


def limit_memory(limit: int, threads: int) -> None:
    """Cap private writable memory. Address space is the wrong measure: threads reserve gigabytes of it."""
    kernel.require_linux()  # Elsewhere RLIMIT_DATA does not count mmap.
    stack, _ = resource.getrlimit(resource.RLIMIT_STACK)
    limit += threads * max(0 if stack == resource.RLIM_INFINITY else stack, _DEFAULT_STACK_BYTES)
    inherited, _ = resource.getrlimit(resource.RLIMIT_DATA)
    if inherited != resource.RLIM_INFINITY:
        limit = min(limit, inherited)
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


def return_free_memory() -> None:
    if hasattr(kernel.libc, "malloc_trim"):
        kernel.libc.malloc_trim(0)
