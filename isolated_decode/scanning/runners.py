"""Runs a scan's jobs, on this machine or on a Ray cluster. Only the caller's process writes records."""

import contextlib
import functools
import logging
import os
import pickle
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from multiprocessing.reduction import ForkingPickler
from typing import Any, Protocol, TypeAlias

from .. import Client, DecodeError, SetupError
from ..common.interruptions import raise_if_interruption
from ..corpus.records import ScanRecord
from ..extras import import_extra
from ..internal import Depth, ThreadPool, capacity_of, lone_client
from .measures import is_from_measure
from .verdicts import Gate, Job, Method, Verdict, judge

Outcome: TypeAlias = tuple[Job, ScanRecord | None]

# While one thread waits for a disk or a download, another keeps the worker busy.
_THREADS_PER_WORKER = 2
_JOBS_PER_THREAD, _LINGER_SECONDS = 2, 0.05
_JOBS_PER_TASK: dict[Depth, int] = {"header": 16, "packets": 4, "decode": 1}  # A task costs about 1 ms.
_TASKS_PER_CPU = 2  # Tasks that wait are also what makes a cluster grow.
_GPU_SHARE = 0.5  # Ray hides the GPUs from a task that asks for none.
_LOST_NODES_PER_TASK = 20
_SECONDS_BETWEEN_COUNTS = 5


class Runner(Protocol):
    @property
    def is_full(self) -> bool: ...
    def submit(self, job: Job) -> None: ...
    def finished(self, *, wait: bool) -> list[Outcome]: ...
    def close(self) -> None: ...


class Local:
    """Runs jobs on threads of this process, which share the client's workers."""

    def __init__(self, client: Client, method: Method, downloads: int | None) -> None:
        self._client, self._method = client, method
        workers = capacity_of(client).workers
        threads = max(_THREADS_PER_WORKER * workers, workers + (downloads or 0))
        self._downloading: Gate = threading.Semaphore(downloads) if downloads else contextlib.nullcontext()
        self._threads = ThreadPool(threads, linger=_LINGER_SECONDS)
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


class Cluster:
    """Runs jobs as Ray tasks. Ray itself repeats the tasks of a node that is lost."""

    def __init__(self, address: str, client: Client, method: Method) -> None:
        self._ray = ray = import_extra("ray", "ray", "scanning on Ray")
        self._owns_connection = not ray.is_initialized()
        if self._owns_connection:
            try:
                ray.init(address=address, logging_level=logging.ERROR)
            except (OSError, ValueError, RuntimeError) as error:
                raise_if_interruption(error)
                raise SetupError(f"the Ray cluster at {address} cannot be reached: {error}") from error
        lone = lone_client(client, default_threads=1)
        self._settings = bytes(ForkingPickler.dumps(lone))  # A plain pickle has no storage options.
        # Ray shows a task only the GPU that it has given it.
        self._method = method if method.device == "cpu" else method._replace(device="cuda:0")
        self._task = ray.remote(
            num_cpus=capacity_of(lone).threads,
            num_gpus=0 if method.device == "cpu" else _GPU_SHARE,
            max_calls=0,  # By default each GPU task gets a new process, and so a new CUDA context.
            max_retries=_LOST_NODES_PER_TASK,
        )(_judge_all)
        self._unsent: list[Job] = []
        self._running: dict[Any, list[Job]] = {}
        self._cpus, self._next_count = 1.0, 0.0

    @property
    def is_full(self) -> bool:
        if time.monotonic() >= self._next_count:
            self._cpus = max(self._ray.cluster_resources().get("CPU", 0), 1)
            self._next_count = time.monotonic() + _SECONDS_BETWEEN_COUNTS
        return len(self._running) >= _TASKS_PER_CPU * self._cpus

    def submit(self, job: Job) -> None:
        self._unsent.append(job)
        if len(self._unsent) == _JOBS_PER_TASK[self._method.depth]:
            self._send()

    def finished(self, *, wait: bool) -> list[Outcome]:
        if not wait:  # Asking costs time for every task in flight.
            return []
        self._send()
        if not self._running:
            return []
        tasks = list(self._running)
        self._ray.wait(tasks)
        done, _ = self._ray.wait(tasks, num_returns=len(tasks), timeout=0)
        return [pair for task in done for pair in zip(self._running.pop(task), self._get(task), strict=True)]

    def close(self) -> None:
        if self._owns_connection:
            self._ray.shutdown()
        else:
            for task in self._running:
                self._ray.cancel(task)

    def _send(self) -> None:
        if jobs := self._unsent:
            self._unsent = []
            self._running[self._task.remote(self._settings, self._method, jobs)] = jobs

    def _get(self, task: Any) -> list[ScanRecord | None]:
        try:
            records: list[ScanRecord | None] = self._ray.get(task)
        except self._ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None)
            if isinstance(cause, DecodeError):
                raise cause from None
            if cause is not None and is_from_measure(cause):
                raise cause from error  # Ray's error has the traceback.
            raise SetupError(f"a Ray task failed; does every node have isolated_decode? {error}") from error
        return records


def _judge_all(settings: bytes, method: Method, jobs: list[Job]) -> list[ScanRecord | None]:
    client = _client_of_this_process(settings, os.environ.get("CUDA_VISIBLE_DEVICES"))
    return [judge(client, job, method, lambda: False).measured(method) for job in jobs]


@functools.lru_cache(maxsize=1)
def _client_of_this_process(settings: bytes, gpus: str | None) -> Client:
    """A decode worker stays on the GPU that it started with, so another GPU needs another client."""
    client: Client = pickle.loads(settings)
    return client
