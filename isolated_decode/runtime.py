"""A client's settings, and what it builds from them in each process where it is used."""

import os
import uuid
import weakref
from dataclasses import dataclass
from typing import Any

from isolated_decode_worker.wire.messages import Setup

from . import machine
from .background import Background
from .limits import Limits, in_bytes, or_none, settled_bytes
from .prefetch import Budget
from .supervisor import Pool, lifecycle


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
        limits = settings.limits
        workers, threads = machine.workers_and_threads(settings.workers, settings.threads)
        setup = Setup(
            threads=threads,
            memory=or_none(in_bytes("memory", limits.memory)),
            max_pixels=or_none(limits.max_pixels),
            max_frames=or_none(limits.max_frames),
            sandbox=settings.sandbox != "off",
        )
        self.pid = os.getpid()
        self.max_input = settled_bytes("max_input", limits.max_input)
        self.max_output = settled_bytes("max_output", limits.max_output)
        self.pool = Pool(workers, setup, limits.stall, settings.sandbox)
        self.background = Background(workers)
        self.prefetch_budget = Budget(self.max_output)

    def close(self) -> None:
        if self.pid == os.getpid():  # A forked child's copy has no workers, and its locks may be held.
            self.background.cancel_all()
            self.pool.close()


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
