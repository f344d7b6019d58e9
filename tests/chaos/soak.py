"""Mixed requests from threads, asyncio and forked children, while workers are killed and stopped.

python -m tests.chaos.soak [requests] [seed]
"""

import asyncio
import contextlib
import faulthandler
import gc
import multiprocessing
import random
import sys
import tempfile
import threading
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

import isolated_decode as iso

from .traffic import Stock, Tally, Traffic

_WORKERS, _THREADS, _TASKS, _CHILDREN = 2, 3, 3, 2
_STREAMS = _THREADS + _TASKS + _CHILDREN
_STALL_SECONDS = 1.0
_HANG_SECONDS = 60
# Four for each worker, which may or may not be running when they are counted, and idle connections.
_DESCRIPTOR_SLACK = 4 * _WORKERS + _STREAMS
_MEMORY_SLACK_MIB = 16


class Usage(NamedTuple):
    descriptors: int
    processes: int
    threads: int
    mebibytes: float
    worker_mebibytes: float


@dataclass
class Result:
    tally: Tally
    usage: list[Usage]  # After each round.
    seconds: float
    ways: dict[str, int]  # Of the reads in the first process.

    def problems(self):
        found, faults, outcomes = list(self.tally.failures), self.tally.faults, self.tally.outcomes
        settled, last = self.usage[len(self.usage) // 5], self.usage[-1]
        if outcomes["WorkerCrashedError"] > faults["killed"]:
            found.append("more requests lost their worker than workers were killed")
        found += [f"no read took the {way} way" for way, count in self.ways.items() if not count]
        if self.tally.slowest > _HANG_SECONDS:
            found.append(f"a request took {self.tally.slowest:.0f} s")
        if last.descriptors > settled.descriptors + _DESCRIPTOR_SLACK:
            found.append(f"descriptors grew from {settled.descriptors} to {last.descriptors}")
        if (most := max(usage.processes for usage in self.usage)) > _WORKERS:
            found.append(f"{most} processes were left after a round")
        if last.threads > settled.threads + _WORKERS:
            found.append(f"threads grew from {settled.threads} to {last.threads}")
        if last.mebibytes > settled.mebibytes + _MEMORY_SLACK_MIB:
            found.append(f"memory grew from {settled.mebibytes:.0f} to {last.mebibytes:.0f} MiB")
        return found


def soak(requests, seed=0, *, rounds=25, requests_per_fault=200, report=lambda usage: None):
    tally, usage, started = Tally(), [], time.monotonic()
    others = set(psutil.Process().children(recursive=True))
    with (
        tempfile.TemporaryDirectory() as folder,
        iso.Client(_WORKERS, threads=1, limits=iso.Limits(stall=_STALL_SECONDS)) as client,
    ):
        stock = Stock(client, Path(folder), seed)
        count = -(-requests // (rounds * _STREAMS))
        workers = set(psutil.Process().children())
        with stock.served():
            others |= set(psutil.Process().children()) - workers
            for number in range(rounds):
                tally.add(_round(stock, f"{seed} {number}", count, requests_per_fault))
                usage.append(_usage(others))
                report(usage[-1])
        ways = {"direct": client.stats().direct_reads, "careful": client.stats().careful_reads}
    if left := set(psutil.Process().children(recursive=True)) - others:
        tally.failures.append(f"processes outlived the client: {left}")
    return Result(tally, usage, time.monotonic() - started, ways)


def _round(stock, seed, count, requests_per_fault):
    streams = [Traffic(stock, f"{seed} {n}", 2 / requests_per_fault) for n in range(_STREAMS)]
    threaded, tasks, forked = streams[:_THREADS], streams[_THREADS:-_CHILDREN], streams[-_CHILDREN:]

    async def run_tasks():
        await asyncio.gather(*(task.run_async(count) for task in tasks))

    jobs = [lambda stream=stream: stream.run(count) for stream in threaded]
    threads = _started([*jobs, lambda: asyncio.run(run_tasks())])
    # The forks come while those threads are in the middle of requests.
    children = [
        _fork(stock, stream, f"{seed} {n}", count, requests_per_fault) for n, stream in enumerate(forked)
    ]
    tally = _harass(stock.client, threads, threaded + tasks, seed, requests_per_fault)
    for child, pipe in children:
        with pipe:
            tally.add(pipe.recv())  # A child watches for its own hangs, and ends either way.
        child.join()
        child.close()
    if (done := tally.outcomes.total()) != count * _STREAMS:
        tally.failures.append(f"{done} of a round's {count * _STREAMS} requests ended")
    return tally


def _fork(stock, stream, seed, count, requests_per_fault):
    def work():
        threads = _started([lambda: stream.run(count)])
        theirs.send(_harass(stock.client, threads, [stream], seed, requests_per_fault))

    ours, theirs = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    with theirs, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child.start()
    return child, ours


def _started(jobs):
    threads = [threading.Thread(target=job, daemon=True) for job in jobs]
    for thread in threads:
        thread.start()
    return threads


def _harass(client, threads, streams, seed, requests_per_fault):
    """Harm this client's workers until the threads are done, and return everyone's tally."""
    tally, draws, stopped = Tally(), random.Random(seed), {}
    done, last_progress = 0, time.monotonic()
    next_fault = draws.uniform(0, requests_per_fault)
    while any(thread.is_alive() for thread in threads):
        time.sleep(0.01)
        now = time.monotonic()
        if (total := sum(sum(list(stream.tally.outcomes.values())) for stream in streams)) > done:
            done, last_progress = total, now
        elif now > last_progress + _HANG_SECONDS:
            faulthandler.dump_traceback(sys.__stderr__)
            raise TimeoutError(f"no request has ended for {_HANG_SECONDS} s")
        if done >= next_fault and (pids := client.stats().worker_pids):
            next_fault += draws.uniform(0, 2 * requests_per_fault)
            (fault,) = draws.choices(["killed", "paused", "stopped"], [6, 2, 1])
            with contextlib.suppress(psutil.NoSuchProcess):
                worker = psutil.Process(draws.choice(pids))
                if fault == "killed":
                    worker.kill()
                else:
                    worker.suspend()
                    stopped[worker] = now + _STALL_SECONDS * (0.1 if fault == "paused" else 1.5)
                tally.faults[fault] += 1
        _resume(stopped, now)
    _resume(stopped, float("inf"))
    for stream in streams:
        tally.add(stream.tally)
    return tally


def _resume(stopped, now):
    for worker in [worker for worker, until in stopped.items() if until <= now]:
        del stopped[worker]
        with contextlib.suppress(psutil.NoSuchProcess):
            worker.resume()


def _usage(others):
    gc.collect()
    this = psutil.Process()
    workers = set(this.children(recursive=True)) - others
    largest = max((worker.memory_info().rss for worker in workers), default=0)
    return Usage(
        this.num_fds(), len(workers), this.num_threads(), this.memory_info().rss / 2**20, largest / 2**20
    )


def main(requests=100_000, seed=0):
    row = "{:>12} {:>10} {:>8} {:>8.1f} {:>19.1f}"
    print(" descriptors  processes  threads      MiB  largest worker, MiB")
    result = soak(requests, seed, report=lambda usage: print(row.format(*usage), flush=True))
    tally, problems = result.tally, result.problems()
    print(f"{tally.outcomes.total():,} requests in {result.seconds:.0f} s; slowest {tally.slowest:.1f} s")
    for name, counts in (("outcomes", tally.outcomes), ("workers", tally.faults)):
        print(f"{name}:", ", ".join(f"{count:,} {kind}" for kind, count in counts.most_common()))
    print("ways:", ", ".join(f"{count:,} {way}" for way, count in result.ways.items()))
    print(*problems[:20], f"{len(problems)} problems", sep="\n")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
