"""How time and memory grow when the job is ten times as large.

python -m benchmarks.growth [frames of the smaller videos] [words that a job's name must have]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil

import isolated_decode as iso
from tests.support.long_videos import GOP, damage, write_video


def _every_frame(on_damage):
    return lambda client, path, _: client.read(path, size=(2, 2), on_damage=on_damage)


def _chunks(client, path, _):
    for _ in client.open(path, size=(2, 2), on_damage="mask").chunks(32):
        pass


def _sample(client, path, _):
    client.read(path, iso.Uniform(16))


def _scattered(client, path, frames):
    client.read(path, np.random.default_rng(0).integers(0, frames, frames // 100))


# name: (container, whether it is damaged, the job)
_JOBS = {
    "16 frames, MP4": ("mp4", False, _sample),
    "16 frames, MKV": ("mkv", False, _sample),
    "16 frames, AVI with B-frames": ("avi", False, _sample),
    "1 frame in 100 at random, MP4": ("mp4", False, _scattered),
    "1 frame in 100 at random, TS": ("ts", False, _scattered),
    "1 frame in 100 at random, AVI with B-frames": ("avi", False, _scattered),
    "every frame, MP4": ("mp4", False, _every_frame("raise")),
    "chunks of 32, MP4": ("mp4", False, _chunks),
    "every frame masked, damaged MP4": ("mp4", True, _every_frame("mask")),
    "every frame or its nearest, damaged MP4": ("mp4", True, _every_frame("nearest")),
    "every frame masked, damaged MKV": ("mkv", True, _every_frame("mask")),
    "every frame masked, damaged AVI with B-frames": ("avi", True, _every_frame("mask")),
    "chunks of 32, damaged MP4": ("mp4", True, _chunks),
}


def measure(job, path, frames):
    """Return the CPU seconds of both processes, and the MiB that their peaks rose by."""
    with iso.Client(1, threads=1) as client:
        client.probe(write_video(path.with_name("warm_up.mp4"), GOP))
        processes = [psutil.Process(), psutil.Process(client.stats().worker_pids[0])]
        for process in processes:
            Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # Resets the peak.
        before = np.sum([_used(process) for process in processes], axis=0)
        job(client, path, frames)
        return np.sum([_used(process) for process in processes], axis=0) - before


def _used(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    nanoseconds = int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0])
    return nanoseconds / 1e9, int(status.partition("VmHWM:")[2].split()[0]) / 1024


def main(frames, words):
    print(
        f"| Job | CPU s, {frames:,} frames | {10 * frames:,} frames | Ratio | Added MiB, smaller | larger |"
    )
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, (extension, is_damaged, job) in _JOBS.items():
            if words not in name:
                continue
            costs = []
            for count in (frames, 10 * frames):
                path = Path(folder, f"{count}.{extension}")
                if not path.exists():
                    write_video(path, count)
                costs.append(measure(job, damage(path) if is_damaged else path, count))
            (short, small), (long, large) = costs
            print(
                f"| {name} | {short:.2f} | {long:.2f} | {long / short:.1f} | {small:.0f} | {large:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000, " ".join(sys.argv[2:]))
