"""Times one reader on one workload, in a process of its own."""

import itertools
import math
import multiprocessing
import os
import statistics
import threading
import time
from concurrent import futures
from typing import NamedTuple

import numpy as np
import psutil
import torch

from .readers import READERS, SIZE

FEWEST_ROUNDS, MOST_ROUNDS = 3, 5
NO_ANSWER = "no answer in time"

# The server imports torch once for all, and never starts CUDA, which would not survive a fork.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([__name__])


class Result(NamedTuple):
    clips_per_second: float
    cpu_seconds: float  # For each clip.
    gpu_bytes: int
    last_frame: np.ndarray
    model_share: float  # Of its speed alone. NaN without a model.


class Model:
    """Keeps the device busy from a thread of the reading process, as training does."""

    def __init__(self, device):
        self._on_gpu, self._steps = device == "cuda", 0
        side, dtype = (8192, torch.float16) if self._on_gpu else (128, torch.float32)
        self._weights = torch.randn(side, side, device=device, dtype=dtype)
        threading.Thread(target=self._train, daemon=True).start()

    def _train(self):
        if self._on_gpu:
            torch.cuda.set_stream(torch.cuda.Stream())
        earlier = None
        while True:
            for _ in range(4):
                self._weights @ self._weights
            if self._on_gpu:  # One step stays queued, so that the device never waits for this thread.
                (done := torch.cuda.Event(blocking=True)).record()
                if earlier:
                    earlier.synchronize()
                earlier = done
            self._steps += 1

    def speed_during(self, work):
        steps, started = self._steps, time.perf_counter()
        work()
        return (self._steps - steps) / (time.perf_counter() - started)


def measure_apart(limit, *arguments):
    """Return a `Result`, or the reason why there is none after at most `limit` seconds."""
    if limit <= 0:
        return "the benchmark's time had run out"
    answers, sender = _processes.Pipe(duplex=False)
    process = _processes.Process(target=_answer, args=(sender, *arguments))
    process.start()
    sender.close()
    try:
        return answers.recv() if answers.poll(limit) else NO_ANSWER
    except EOFError:
        process.join(5)
        return f"its process died with exit code {process.exitcode}"
    finally:
        process.kill()  # A decoder may hang on the way out as well. Our workers end with their parent.
        process.join(5)


def _answer(sender, *arguments):
    try:
        sender.send(_measure(*arguments))
    except Exception as error:  # noqa: BLE001  Peers raise all kinds.
        sender.send(" ".join(f"{type(error).__name__}: {error}".split())[:300])


def _measure(name, workload, device, seconds, sandbox):
    on_gpu, threads = device == "cuda", len(workload.files)
    torch.set_num_threads(1)
    torch.zeros(1, device=device)  # A training process has this context anyway, so it is not counted.
    if model := workload.has_model and Model(device):
        alone = [model.speed_during(lambda: time.sleep(seconds / 3)) for _ in range(2)][
            -1
        ]  # Once it is warm.
    free = [torch.cuda.mem_get_info()[0] if on_gpu else 0]
    read = READERS[name](device, threads, sandbox)
    # Lasting threads, since a decoder may belong to one. With a stream each, none waits for another.
    own_stream = (lambda: torch.cuda.set_stream(torch.cuda.Stream())) if on_gpu else None
    lanes = [
        (futures.ThreadPoolExecutor(1, initializer=own_stream), itertools.cycle(f)) for f in workload.files
    ]

    def read_one(path):
        os.utime(path, ns=(time.time_ns(),) * 2)  # Or our workers would remember the file's index.
        data = read(path, workload.frames)
        if data.shape != (len(workload.frames), *SIZE, 3) or data.device.type != device:
            raise ValueError(f"it returned {tuple(data.shape)} on {data.device}")
        if on_gpu:
            done = torch.cuda.Event(blocking=True)  # Other ways to wait spin, which would count as CPU time.
            done.record()
            done.synchronize()
        return data

    def read_until(end, paths):
        count = 0
        while not count or time.perf_counter() < end:
            read_one(next(paths))
            count += 1
        return count

    def one_round():
        cpu, started = _cpu_seconds(), time.perf_counter()
        jobs = [thread.submit(read_until, started + seconds / MOST_ROUNDS, paths) for thread, paths in lanes]
        while futures.wait(jobs, timeout=0.1).not_done:
            if on_gpu:
                free.append(torch.cuda.mem_get_info()[0])  # Of the whole device, so workers count.
        clips, spent = sum(job.result() for job in jobs), time.perf_counter() - started
        return clips / spent, (_cpu_seconds() - cpu) / clips

    first_file = workload.files[0][0]
    last_frame = lanes[0][0].submit(lambda: read_one(first_file)[-1].cpu().numpy()).result()
    one_round()  # To warm up.
    rounds, end = [], time.perf_counter() + seconds

    def timed_rounds():
        while len(rounds) < FEWEST_ROUNDS or time.perf_counter() < end:
            rounds.append(one_round())

    share = math.nan
    if model:
        share = model.speed_during(timed_rounds) / (alone or math.nan)
    else:
        timed_rounds()
    return Result(*map(statistics.median, zip(*rounds, strict=True)), free[0] - min(free), last_frame, share)


def _cpu_seconds():
    """Of this process, its workers, and those that have ended."""
    own = psutil.Process()
    return sum(sum(process.cpu_times()[:4]) for process in (own, *own.children(recursive=True)))
