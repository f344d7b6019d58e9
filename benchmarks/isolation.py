"""What isolation costs. Run with `make bench-isolation`."""

import itertools
import os
import shutil
import signal
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import isolated_decode as iso

from . import footage
from .in_process import InProcess

ROUNDS = 41
FRAMES = np.arange(100, 164, 4)


def milliseconds(action, *arguments):
    started = time.perf_counter()
    action(*arguments)
    return 1000 * (time.perf_counter() - started)


def overhead(unseen, cpus):
    os.sched_setaffinity(0, cpus)
    path, direct = footage.video(footage.HD), InProcess()
    with iso.Client(1, threads=1) as client:
        assert np.array_equal(client.read(path, FRAMES).data, direct.read(path, FRAMES))
        pairs = [
            (milliseconds(client.read, unseen(path), FRAMES), milliseconds(direct.read, unseen(path), FRAMES))
            for _ in range(ROUNDS)
        ]
    ratio = statistics.median(isolated / inside for isolated, inside in pairs)
    inside = statistics.median(inside for _, inside in pairs)
    print(f"16 frames of 720p on {len(cpus)} core(s): {ratio:.3f} times the {inside:.0f} ms in-process")


def latencies(unseen):
    small = footage.video(footage.SMALL)
    with iso.Client(1, threads=1) as client:
        client.probe(small)
        paths = [unseen(small) for _ in range(ROUNDS)]
        for name in ("first", "repeated"):
            print(f"{name} probe: {statistics.median(milliseconds(client.probe, p) for p in paths):.2f} ms")

        def crash_and_read():
            os.kill(client.stats().worker_pids[0], signal.SIGSEGV)
            client.read(small, 0)

        recovery = statistics.median(milliseconds(crash_and_read) for _ in range(11))
        print(f"from a crash to a good result: {recovery:.0f} ms")
        client.read(footage.video(footage.HD), FRAMES)
        time.sleep(1.5)
        private = psutil.Process(client.stats().worker_pids[0]).memory_maps()
        written = sum(mapping.private_dirty for mapping in private)
        print(f"an idle worker after a 720p read: {written / 1e6:.1f} MB private")


def main():
    cpus = os.sched_getaffinity(0)
    with tempfile.TemporaryDirectory() as folder:
        names = itertools.count()

        def unseen(path):
            return shutil.copy(path, Path(folder, f"{next(names)}{path.suffix}"))

        latencies(unseen)
        overhead(unseen, cpus)
        overhead(unseen, {min(cpus)})


if __name__ == "__main__":
    main()
