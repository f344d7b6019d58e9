"""Runs jobs on this machine: a thread waits for each of a client's workers."""

import queue
import threading
from typing import Protocol, TypeAlias

from .. import Client, internal
from .records import ScanRecord
from .verdicts import Job, Method, judge

Outcome: TypeAlias = tuple[Job, ScanRecord | None]

# While one thread waits for a disk or a download, another keeps the worker busy.
_THREADS_PER_WORKER = 2


class Runner(Protocol):
    @property
    def is_full(self) -> bool: ...
    def submit(self, job: Job) -> None: ...
    def finished(self, *, wait: bool) -> list[Outcome]: ...
    def close(self) -> None: ...


class Threads:
    """They are daemons, unlike ThreadPoolExecutor's, so a stuck download cannot hold up Ctrl-C."""

    def __init__(self, client: Client, method: Method) -> None:
        self._client = client
        self._method = method
        self._most_threads = _THREADS_PER_WORKER * internal.worker_count(client)
        self._threads = self._unfinished = 0
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._outcomes: queue.SimpleQueue[Outcome | BaseException] = queue.SimpleQueue()
        self._closed = threading.Event()

    @property
    def is_full(self) -> bool:
        return self._unfinished >= self._most_threads

    def submit(self, job: Job) -> None:
        self._unfinished += 1
        self._jobs.put(job)
        if self._threads < self._unfinished:
            self._threads += 1
            internal.start_thread(self._work, "isolated-decode-scan")

    def finished(self, *, wait: bool) -> list[Outcome]:
        if not self._unfinished or (not wait and self._outcomes.empty()):
            return []
        outcome = self._outcomes.get()
        self._unfinished -= 1
        if isinstance(outcome, BaseException):
            raise outcome
        return [outcome]

    def close(self) -> None:
        self._closed.set()
        for _ in range(self._threads):
            self._jobs.put(None)

    def _work(self) -> None:
        while job := self._jobs.get():
            try:
                self._outcomes.put((job, judge(self._client, job, self._method, self._closed.is_set)))
            except BaseException as error:  # noqa: BLE001  It is raised in the scan's own thread.
                self._outcomes.put(error)
