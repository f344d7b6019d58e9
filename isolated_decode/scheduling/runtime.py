"""A client's settings, and what it builds from them in each process where it is used."""

import dataclasses
import os
import uuid
import weakref
from dataclasses import dataclass
from typing import Any

from isolated_decode_worker.wire.messages import Setup

from ..common import devices, machine
from ..limits import Limits, in_bytes, or_none, settled_bytes
from ..results import Stats
from ..supervisor import Pool, lifecycle
from .background import Background
from .prefetch import Budget

# Each holds a CUDA context of about half a gigabyte.
_DEFAULT_GPU_WORKERS = 2
_MOST_BORROWED_THREADS = 8


@dataclass(frozen=True, kw_only=True)
class Settings:
    workers: int | None
    threads: int | None
    limits: Limits
    sandbox: str
    retries: int


class Runtime:
    """Defaults are settled here, because a DataLoader worker's differ from its parent's."""

    def __init__(self, settings: Settings) -> None:
        limits, cpus = settings.limits, machine.own_cpus()
        workers, threads = machine.workers_and_threads(settings.workers, settings.threads, cpus)
        self._threads = threads
        # A request may borrow the CPUs of idle workers, unless the caller has set `threads`.
        self._cpus = 0 if settings.threads else min(workers * threads, cpus)
        setup = Setup(
            threads=max(threads, min(self._cpus, _MOST_BORROWED_THREADS)),
            memory=or_none(in_bytes("memory", limits.memory)),
            max_pixels=or_none(limits.max_pixels),
            max_frames=or_none(limits.max_frames),
            sandbox=settings.sandbox != "off",
        )
        self.pid = os.getpid()
        self.max_input = settled_bytes("max_input", limits.max_input)
        self.max_output = settled_bytes("max_output", limits.max_output)
        self.pool = Pool(workers, setup, limits.stall, settings.sandbox)
        self._pools = {"cpu": self.pool}
        self._settings = settings
        self.background = Background(workers)
        self.prefetch_budget = Budget(self.max_output)

    def threads_now(self) -> int:
        """Return how many threads a request that starts now may use."""
        share = self._cpus // max(self.pool.demand, self.background.unfinished, 1)
        return min(max(self._threads, share), self.pool.setup.threads)

    def pool_for(self, device: str) -> Pool:
        if device not in self._pools:
            setup = dataclasses.replace(self.pool.setup, device=devices.ordinal(device))
            size = self._settings.workers or min(self.pool.size, _DEFAULT_GPU_WORKERS)
            self._pools.setdefault(
                device, Pool(size, setup, self._settings.limits.stall, self._settings.sandbox)
            )
        return self._pools[device]

    def stats(self) -> Stats:
        parts = [pool.stats() for pool in list(self._pools.values())]
        counts = ("requests", "crashes", "timeouts", "restarts")
        return Stats(
            **{name: sum(getattr(part, name) for part in parts) for name in counts},
            worker_pids=tuple(pid for part in parts for pid in part.worker_pids),
            sandbox=next((part.sandbox for part in parts if part.sandbox), ()),
        )

    def close(self) -> None:
        if self.pid == os.getpid():  # A forked child's copy has no workers, and its locks may be held.
            self.background.cancel_all()
            for pool in list(self._pools.values()):
                pool.close()


class Service:
    """What a client and its readers share. Its workers end when it is closed, or when they have all gone."""

    def __init__(self, settings: Settings, name: str | None = None) -> None:
        self.settings = settings
        self.is_closed = False
        self._name = name or uuid.uuid4().hex
        self._runtime: Runtime | None = None
        _by_name[self._name] = self

    def check_open(self) -> None:
        if self.is_closed:
            raise ValueError("the client is closed")

    @property
    def runtime(self) -> Runtime:
        if self._runtime is None or self._runtime.pid != os.getpid():
            with lifecycle.no_fork:
                if self._runtime is None or self._runtime.pid != os.getpid():
                    self._runtime = Runtime(self.settings)
                    weakref.finalize(self, self._runtime.close).atexit = False
        return self._runtime

    def close(self) -> None:
        self.is_closed = True
        self.runtime.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _find_or_create, (self.settings, self._name)


_by_name: "weakref.WeakValueDictionary[str, Service]" = weakref.WeakValueDictionary()


def _find_or_create(settings: Settings, name: str) -> Service:
    """Readers that shared workers still do after being pickled one by one."""
    service = _by_name.get(name)
    return service if service and not service.is_closed else Service(settings, name)
