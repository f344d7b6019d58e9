"""A client's settings, and what it builds from them in each process where it is used."""

import dataclasses
import functools
import itertools
import os
import uuid
import weakref
from collections import Counter
from typing import Any, NamedTuple

from isolated_decode_worker.wire.messages import Ready, Setup

from .. import devices
from ..common import arguments, machine
from ..limits import Limits, in_bytes, or_none, settled_bytes
from ..results import Stats
from ..sources import PrivateOptions, Storage
from ..supervisor import Pool, Terms
from ..supervisor.process import no_fork
from .admission import Admission
from .children import Slots

# By default, GPU workers leave 15/16 of a large device to the model. Each is reckoned at 1 GiB:
# half for its CUDA context, and the rest for its decoders, at work and idle.
_GPU_WORKER_BYTES, _GPU_SHARE = 1 << 30, 16
_FEWEST_GPU_WORKERS, _MOST_GPU_WORKERS = 2, 8
_MOST_BORROWED_THREADS = 8
_COUNTED = ("requests", "crashes", "timeouts", "restarts", "direct_reads", "careful_reads")


class Settings(NamedTuple):
    """The checked arguments of `Client`."""

    workers: int | None
    threads: int | None
    limits: Limits
    sandbox: str
    retries: int
    index_cache: str | None = None
    storage_options: PrivateOptions | None = None
    reuse_gpu_decoders: bool = False


class ClientCore:
    """What a client and its readers share. Its workers end when all of those have gone.

    It is pickled by name, so that readers that shared workers still do afterwards.
    """

    def __init__(self, settings: Settings, name: str | None = None) -> None:
        self.settings, self.is_closed = settings, False
        self.name = name or uuid.uuid4().hex
        self._latest: Runtime | None = None
        _by_name[self.name] = self

    def runtime(self) -> "Runtime":
        """Return this process's."""
        if self._latest is None or self._latest.pid != os.getpid():
            with no_fork:
                if self._latest is None or self._latest.pid != os.getpid():
                    self._latest = Runtime(self.settings, self.name)
                    weakref.finalize(self, self._latest.close).atexit = False
        return self._latest

    def open_runtime(self) -> "Runtime":
        if self.is_closed:
            raise ValueError("the client is closed")
        return self.runtime()

    def close(self) -> None:
        self.is_closed = True
        self.runtime().close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _find_or_create, (self.settings, self.name)


_by_name: "weakref.WeakValueDictionary[str, ClientCore]" = weakref.WeakValueDictionary()


def _find_or_create(settings: Settings, name: str) -> ClientCore:
    core = _by_name.get(name)
    return ClientCore(settings, name) if core is None or core.is_closed else core


class Runtime:
    """Defaults are settled here, because a DataLoader worker's differ from its parent's."""

    def __init__(self, settings: Settings, name: str) -> None:
        workers, threads, limits, sandbox, retries, index_cache, storage_options, reuse_gpu_decoders = (
            settings
        )
        cpus = machine.own_cpus()
        self.pid = os.getpid()
        self.workers, self.threads = machine.workers_and_threads(workers, threads, cpus)
        self.limits, self.retries = limits, retries
        folder = index_cache or os.environ.get("ISOLATED_DECODE_INDEX_CACHE")
        self.index_cache = arguments.folder("ISOLATED_DECODE_INDEX_CACHE", folder) if folder else None
        self.max_input = settled_bytes("max_input", limits.max_input)
        self.max_output = settled_bytes("max_output", limits.max_output)
        self.storage = Storage(
            {} if storage_options is None else storage_options, limits.timeout, self.max_input
        )
        # A request may borrow the CPUs of idle workers, unless the caller has set `threads`.
        self._cpus = 0 if threads else min(self.workers * self.threads, cpus)
        self._setup = Setup(
            threads=max(self.threads, min(self._cpus, _MOST_BORROWED_THREADS)),
            memory=or_none(in_bytes("memory", limits.memory)),
            max_pixels=or_none(limits.max_pixels),
            max_frames=or_none(limits.max_frames),
            sandbox=sandbox != "off",
            reuse_gpu_decoders=reuse_gpu_decoders,
        )
        self._gpu_workers = workers or min(self.workers, _FEWEST_GPU_WORKERS)
        self._sandbox = sandbox
        self.counts = Counter(dict.fromkeys(_COUNTED, 0))
        self._slots = Slots(name)
        self._terms = Terms(limits.stall, retries, self.counts)
        self._pools = {"cpu": Pool(self.workers, self._setup, self._terms, sandbox)}
        self.seconds = {"wait": 0.0, "fetch": 0.0, "open": 0.0, "decode": 0.0}
        self.admission = Admission(self.workers, limits)
        self.prefetched: dict[object, int] = {}  # The bytes of each result that nobody has asked for yet.

    def threads_now(self) -> int:
        """Return how many threads a request that starts now may use."""
        pool = self._pools["cpu"]
        share = self._cpus and self._cpus // max(pool.busy + pool.queued, self.admission.local.unfinished, 1)
        return min(max(self.threads, share), self._setup.threads)

    def pool_for(self, device: str) -> Pool:
        if device not in self._pools:
            setup = dataclasses.replace(self._setup, device=devices.ordinal(device))
            size_for = functools.partial(_affordable_gpu_workers, self.workers)
            self._pools.setdefault(
                device, Pool(self._gpu_workers, setup, self._terms, self._sandbox, size_for)
            )
        return self._pools[device]

    def tell_ancestors(self) -> None:
        if self._slots.has_ancestors():
            self._slots.write(itertools.chain(self.counts.values(), self.seconds.values()))

    def stats(self, *, children: bool = False) -> Stats:
        pools, counts, seconds = list(self._pools.values()), dict(self.counts), dict(self.seconds)
        for totals in map(iter, self._slots.of_children() if children else ()):
            counts = {name: count + int(next(totals)) for name, count in counts.items()}
            seconds = {stage: spent + next(totals) for stage, spent in seconds.items()}
        return Stats(
            **counts,
            worker_pids=tuple(pid for pool in pools for pid in pool.worker_pids()),
            sandbox=next((tuple(pool.ready.layers) for pool in pools if pool.ready), ()),
            seconds=seconds,
            queued=sum(pool.queued for pool in pools) + self.admission.backlog,
            busy=sum(pool.busy for pool in pools),
        )

    def close(self) -> None:
        if self.pid == os.getpid():  # A forked child's copy has no workers, and its locks may be held.
            self.admission.cancel_all()
            for pool in list(self._pools.values()):
                pool.close()


def _affordable_gpu_workers(most: int, ready: Ready) -> int:
    return min(ready.device_bytes // _GPU_SHARE // _GPU_WORKER_BYTES, _MOST_GPU_WORKERS, most)
