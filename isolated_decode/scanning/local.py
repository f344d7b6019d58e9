"""Runs jobs on this machine: a thread waits for each of a client's workers."""

import contextlib
import functools
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Protocol, TypeAlias

from .. import Client, internal
from ..corpus.records import ScanRecord
from .verdicts import Gate, Job, Method, Verdict, judge

Outcome: TypeAlias = tuple[Job, ScanRecord | None]

# While one thread waits for a disk or a download, another keeps the worker busy.
_THREADS_PER_WORKER = 2
_JOBS_PER_THREAD, _LINGER_SECONDS = 2, 0.05


class Runner(Protocol):
    @property
    def is_full(self) -> bool: ...
    def submit(self, job: Job) -> None: ...
    def finished(self, *, wait: bool) -> list[Outcome]: ...
    def close(self) -> None: ...


class Local:
    def __init__(self, client: Client, method: Method, downloads: int | None) -> None:
        self._client, self._method = client, method
        workers = internal.capacity_of(client).workers
        threads = max(_THREADS_PER_WORKER * workers, workers + (downloads or 0))
        self._downloading: Gate = threading.Semaphore(downloads) if downloads else contextlib.nullcontext()
        self._threads = internal.ThreadPool(threads, linger=_LINGER_SECONDS)
        self._unfinished, self._most_unfinished = 0, _JOBS_PER_THREAD * threads
        self._finished: queue.SimpleQueue[Future[tuple[Job, Verdict]]] = queue.SimpleQueue()

    @property
    def is_full(self) -> bool:
        return self._unfinished >= self._most_unfinished

    def submit(self, job: Job) -> None:
        self._threads.submit(functools.partial(self._judge, job)).add_done_callback(self._finished.put)
        self._unfinished += 1

    def finished(self, *, wait: bool) -> list[Outcome]:
        if not self._unfinished or (not wait and self._finished.empty()):
            return []
        future = self._finished.get()
        self._unfinished -= 1
        job, verdict = future.result()
        return [(job, verdict.measured(self._method))]  # On the caller's thread, so one at a time.

    def close(self) -> None:
        self._threads.cancel_all()

    def _judge(self, job: Job, is_cancelled: Callable[[], bool]) -> tuple[Job, Verdict]:
        return job, judge(self._client, job, self._method, is_cancelled, self._downloading)
