"""How much of the machine this process may really use, and what launches or profiles it."""

import contextlib
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from .interruptions import suppress

_PROC = Path("/proc")
_CGROUPS = Path("/sys/fs/cgroup")
_MOST_DEFAULT_THREADS = 8
_Span = contextlib.AbstractContextManager[Any]
_NO_SPAN = contextlib.nullcontext()


def own_cpus() -> int:
    """Return this process's share of the CPUs."""
    return 1 if in_dataloader_worker() else max(available_cpus() // _local_world_size(), 1)


def workers_and_threads(workers: int | None, threads: int | None, cpus: int | None = None) -> tuple[int, int]:
    """Fill in what is not given, so that workers times threads stays within this process's CPUs."""
    cpus = cpus or own_cpus()
    if threads is None:
        # Workers scale better than threads, but on a large machine a lone read should not get one core.
        threads = min(cpus // workers, _MOST_DEFAULT_THREADS) if workers else min(cpus // 4, 4)
        threads = max(threads, 1)
    return workers or max(cpus // threads, 1), threads


def available_cpus() -> int:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for folder in _cgroup_folders("cpu"):
        match _numbers(folder / "cpu.max") or _numbers(
            folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us"
        ):
            case [quota, period] if quota > 0:
                cpus = min(cpus, max(quota // period, 1))
    return cpus


def available_memory() -> float:
    """Return the bytes that could be taken now, counting page cache as free."""
    free = _statistic(_PROC / "meminfo", "MemAvailable:") * 1024.0
    if not free:
        free = math.inf
        with suppress(ValueError, OSError):
            free = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for folder in _cgroup_folders("memory"):
        version_2 = _numbers(folder / "memory.max", folder / "memory.current")
        match version_2 or _numbers(folder / "memory.limit_in_bytes", folder / "memory.usage_in_bytes"):
            case [limit, used]:
                prefix = "" if version_2 else "total_"
                cache = sum(
                    _statistic(folder / "memory.stat", f"{prefix}{age}active_file") for age in ("", "in")
                )
                free = min(free, max(limit - used + cache, 0))
    return free


def in_dataloader_worker() -> bool:
    data = sys.modules.get("torch.utils.data")
    return data is not None and data.get_worker_info() is not None


def _local_world_size() -> int:
    size = os.environ.get("LOCAL_WORLD_SIZE", "")
    return max(int(size), 1) if size.isdecimal() else 1


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """Yield this process's group and all above it, for both versions of cgroups."""
    for line in read_text(_PROC / "self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (_CGROUPS / controllers / level for level in (group, *group.parents))


def _numbers(*files: Path) -> list[int]:
    """Return nothing where a file says "max"."""
    with suppress(ValueError):
        return [int(word) for file in files for word in read_text(file).split()]
    return []


def _statistic(file: Path, name: str) -> int:
    rows = (line.split() for line in read_text(file).splitlines())
    return next((int(row[1]) for row in rows if row[:1] == [name]), 0)


def read_text(file: str | Path) -> str:
    """Return the text of one of the kernel's files, or nothing where this system lacks it."""
    with suppress(OSError), open(file, "rb", buffering=0) as opened:
        return os.fsdecode(opened.read())
    return ""


def is_profiling() -> bool:
    return getattr(sys.modules.get("torch.autograd.profiler"), "_is_profiler_enabled", False)


def profiled(name: str) -> _Span:
    """Return a span of `torch.profiler`, if that is running."""
    if not is_profiling():
        return _NO_SPAN
    return cast(_Span, sys.modules["torch.autograd.profiler"].record_function(name))
