"""The worker's share of the machine."""

import contextlib
import ctypes
import mmap
import resource

from . import kernel

_STACK_BYTES = 2 << 20  # What glibc gives a thread under `ulimit -s unlimited`.
_ATTRIBUTE_WORDS = 32  # More than any libc's pthread_attr_t.
_MAP_NORESERVE, _M_ARENA_MAX = 0x4000, -8


def step_aside() -> None:
    """Leave no core files, and be the kernel's first choice when memory runs out."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")


def limit_memory(limit: int, threads: int) -> None:
    """Cap private writable memory. Address space is the wrong measure: threads reserve gigabytes of it."""
    kernel.require_linux()  # Elsewhere RLIMIT_DATA does not count mmap.
    _fix_stack_size()
    _lower(resource.RLIMIT_DATA, limit + threads * _STACK_BYTES)


def _fix_stack_size() -> None:
    """Each open video's threads count in full, and GPU containers often have `ulimit -s` at 64 MiB."""
    attributes = (ctypes.c_long * _ATTRIBUTE_WORDS)()
    kernel.libc.pthread_attr_init(attributes)
    kernel.libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(_STACK_BYTES))
    kernel.libc.pthread_setattr_default_np(attributes)


def confirm_memory_limit(*, may_cap_address_space: bool) -> None:
    """gVisor accepts RLIMIT_DATA and does not apply it to mmap. Address space is the next best measure."""
    limit, _ = resource.getrlimit(resource.RLIMIT_DATA)
    if not _can_map(limit):
        return
    if may_cap_address_space:
        _limit_further_address_space(limit)
    if _can_map(limit + _STACK_BYTES):
        raise OSError("this kernel accepts the limit but does not apply it")


def _limit_further_address_space(limit: int) -> None:
    if hasattr(kernel.libc, "mallopt"):
        kernel.libc.mallopt(_M_ARENA_MAX, 1)  # Or glibc would reserve 64 MiB for each thread.
    with open("/proc/self/statm", "rb") as sizes:
        limit += int(sizes.read().split()[0]) * mmap.PAGESIZE
    _lower(resource.RLIMIT_AS, limit)


def _lower(kind: int, limit: int) -> None:
    inherited, _ = resource.getrlimit(kind)
    if inherited != resource.RLIM_INFINITY:
        limit = min(limit, inherited)
    resource.setrlimit(kind, (limit, limit))


def _can_map(size: int) -> bool:
    """No page is touched, so this takes no memory."""
    try:
        mmap.mmap(-1, size, mmap.MAP_PRIVATE | _MAP_NORESERVE).close()
    except OSError:
        return False
    return True


def return_free_memory() -> None:
    if hasattr(kernel.libc, "malloc_trim"):
        kernel.libc.malloc_trim(0)
