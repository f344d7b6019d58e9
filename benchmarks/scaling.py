"""How reads scale: with cores, and with the size and length of the file. Part of `make bench`."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import isolated_decode as iso

from . import footage
from .speed.rows import RESIZED

DECODE_ON_EACH_LINE = """
import av, sys
video = av.open(sys.argv[1])
video.streams.video[0].thread_count = 1
for line in sys.stdin:
    video.seek(0)
    print(sum(1 for _ in zip(range(150), video.decode(video=0))), flush=True)
"""


def seconds(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def ratio(slow, fast, rounds=21):
    """Many short rounds, because the machine's speed drifts within seconds."""
    slow(), fast()
    return statistics.median(seconds(slow) / seconds(fast) for _ in range(rounds))


def what_two_cores_give():
    """A virtual machine's two cores may be halves of one, so measure what any program could gain."""
    command = [sys.executable, "-c", DECODE_ON_EACH_LINE, footage.video(footage.HD)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}

    def decode_on(*processes):
        for process in processes:
            process.stdin.write(b"\n")
        for process in processes:
            process.stdout.readline()

    with subprocess.Popen(command, **pipes) as first, subprocess.Popen(command, **pipes) as second:
        gain = ratio(lambda: decode_on(first, first), lambda: decode_on(first, second))
    print(f"two plain PyAV processes against one: {gain:.2f} times the frames per second")


def with_cores(folder):
    clips = [shutil.copy(footage.video(footage.HD), Path(folder, f"{n}.mp4")) for n in range(4)]
    clip, long = iso.RandomClip(16, 4, seed=1), footage.video(footage.HD, 120)
    with iso.Client(1, threads=1) as one, iso.Client(2, threads=1) as two, iso.Client() as default:
        gain = ratio(*(lambda c=c: list(c.map(clips, clip, size=RESIZED)) for c in (one, two)))
        print(f"two workers against one: {gain:.2f} times the clips per second")
        gain = ratio(*(lambda c=c: c.read(long, iso.Uniform(16), size=RESIZED) for c in (one, default)), 5)
        print(f"one sparse read, the default client against one thread: {gain:.2f} times as fast")


def worker_of(client):
    client.probe(footage.video(footage.SMALL))
    return psutil.Process(client.stats().worker_pids[0])


def bytes_read(folder):
    part = footage.video(footage.HD)
    path = footage.repeat(part, 10**9 // part.stat().st_size + 1, Path(folder, "large.mp4"))
    with iso.Client(1, threads=1) as client:
        worker = worker_of(client)
        before = worker.io_counters().read_chars
        client.probe(path)
        opened = worker.io_counters().read_chars - before
        client.read(shutil.move(path, path.with_stem("unseen")), iso.Uniform(8))
        read = worker.io_counters().read_chars - before - opened
    with path.with_stem("unseen").open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(-(16 << 20), os.SEEK_END)
        index = (16 << 20) - file.read().rindex(b"moov")
    print(f"a {size / 1e9:.2f} GB MP4 with a {index / 1e6:.2f} MB index: opening reads {opened / 1e6:.2f} MB")
    print(f"opening it and reading 8 frames reads {read / size:.2%} of it")


def memory_per_frame(folder):
    def held(times):
        path = footage.repeat(footage.video(footage.SMALL), times, Path(folder, f"{times}.mp4"))
        with iso.Client(1, threads=1) as client, client.open(path) as video:
            time.sleep(1.5)  # An idle worker gives back what it has freed.
            maps = psutil.Process(client.stats().worker_pids[0]).memory_maps()
            return np.array([len(video), sum(mapping.private_dirty for mapping in maps)])

    frames, memory = held(1000) - held(100)
    print(f"an open reader, from 30,000 to 300,000 frames: {memory / frames:.0f} bytes a frame")


def main():
    with tempfile.TemporaryDirectory() as folder:
        what_two_cores_give()
        with_cores(folder)
        bytes_read(folder)
        memory_per_frame(folder)


if __name__ == "__main__":
    main()
