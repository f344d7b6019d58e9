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
from isolated_decode_worker.media import Library
from isolated_decode_worker.wire import messages

from . import footage

ROUNDS = 41
FRAMES = np.arange(100, 164, 4)


class InProcess:
    """The worker's own code, called directly and writing straight into the result."""

    def __init__(self):
        self.library = Library(messages.Setup(1, None, None, None, False), lambda: None)
        self.readers = itertools.count()

    def read(self, path):
        with open(path, "rb") as file:
            source = messages.Source(str(path), 0, os.fstat(file.fileno()).st_size)
            video = messages.Video(source, None, next(self.readers), False, None)
            info = self.library.answer(messages.Describe(video, True), file.fileno(), self).info
            self.result = np.empty((len(FRAMES), info.height, info.width * 3), np.uint8)
            size = info.width, info.height
            picture = messages.PictureFormat(*size, 0, 0, *size, "rgb24", "bilinear")
            request = messages.ReadFrames(video, info.num_frames, FRAMES.tobytes(), picture, False, False)
            self.library.answer(request, file.fileno(), self)
        return self.result.reshape(len(FRAMES), info.height, info.width, 3)

    def put(self, item, first, count, row_bytes, data, stride):
        self.result[item] = np.ndarray((count, row_bytes), np.uint8, data, 0, (stride, 1))

    def flush(self):
        pass


def milliseconds(action, *arguments):
    started = time.perf_counter()
    action(*arguments)
    return 1000 * (time.perf_counter() - started)


def overhead(unseen, cpus):
    os.sched_setaffinity(0, cpus)
    path, direct = footage.video(footage.HD), InProcess()
    with iso.Client(1, threads=1) as client:
        assert np.array_equal(client.read(path, FRAMES).data, direct.read(path))
        pairs = [
            (milliseconds(client.read, unseen(path), FRAMES), milliseconds(direct.read, unseen(path)))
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
