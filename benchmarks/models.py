"""qwen-vl-utils, transformers and LeRobot, alone with torchcodec and under `install()`. Run with
`make bench-models`.

Each case runs in a fresh fork, after one call to warm up. Memory is what the call adds to the caller's peak,
and then the workers' whole peak. The difference is the mean distance from torchcodec's pixels, out of 255.
"""

import argparse
import multiprocessing
import random
import re
import statistics
import time
from pathlib import Path

import av
import psutil
import torch

import isolated_decode as iso
from isolated_decode import compat
from isolated_decode.default_client import default_client
from tests.peers import robots

from . import footage

MODES = {"torchcodec": None, "install()": False, "resize=True": True}
SAMPLES = 100


def video_language_cases():
    """Yield a name, a function that returns pixels from 0 to 255, a small call of its kind, and the modes."""
    from qwen_vl_utils import fetch_video
    from transformers import Qwen2VLVideoProcessor

    video, small = str(footage.video(footage.HD, 30)), str(footage.video(footage.SMALL))
    processor = Qwen2VLVideoProcessor(do_sample_frames=True, fps=2, cap_pixels_per_frame=False)
    size = {"shortest_edge": 128 * 28 * 28, "longest_edge": 360 * 420}
    calls = {
        "qwen-vl-utils": lambda path: fetch_video({"video": path}),
        "qwen-vl-utils, max_pixels=360*420": lambda path: fetch_video(
            {"video": path, "max_pixels": 360 * 420}
        ),
        "transformers, the same budget": lambda path: processor(
            path, size=size, do_rescale=False, do_normalize=False, return_tensors="pt"
        )["pixel_values_videos"],
    }
    for name, call in calls.items():
        yield f"{name}, 30 s of 720p", lambda call=call: call(video), lambda call=call: call(small), MODES


def robot_cases():
    from lerobot.datasets import LeRobotDataset

    if not (root := footage.CACHE / "robot").exists():
        with av.open(footage.video(footage.HD)) as source:
            pictures = [frame.to_ndarray(width=640, height=480, format="rgb24") for frame in source.decode()]
        robots.record(root, [pictures])
    for name, options in (("float32", {}), ("uint8", {"return_uint8": True})):
        dataset = LeRobotDataset("local/robot", root, **options)
        indices = random.Random(0).sample(range(len(dataset)), SAMPLES)

        def call(dataset=dataset, indices=indices):
            for index in indices:
                sample = dataset[index]
            return sample[robots.CAMERAS[0]]

        name = f"LeRobot, {SAMPLES} samples of three 640x480 H.264 cameras, {name}"
        yield name, call, lambda call=call: call(indices=range(20)), list(MODES)[:2]


def measure(call, warm_up, resize, rounds, pipe):
    if resize is not None:
        compat.install(resize=resize)
        iso.set_default_client(iso.Client().start())
    warm_up()
    workers = default_client().stats().worker_pids
    processes = [psutil.Process(), *map(psutil.Process, workers)]
    Path("/proc/self/clear_refs").write_text("5")  # This resets the peak.
    before, times = _mebibytes("self", "VmRSS"), []
    for _ in range(rounds):
        pixels = None
        started = time.perf_counter(), _cpu_seconds(processes)
        pixels = call()
        times.append((time.perf_counter() - started[0], _cpu_seconds(processes) - started[1]))
    memory = _mebibytes("self", "VmHWM") - before, sum(_mebibytes(pid, "VmHWM") for pid in workers)
    pipe.send((*map(statistics.median, zip(*times, strict=True)), *memory, pixels.flatten()[::97].numpy()))


def _cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def _mebibytes(pid, field):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--robots", action="store_true", help="LeRobot alone, in its own environment")
    options, forks = parser.parse_args(), multiprocessing.get_context("fork")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # A fork would hang in a pool of threads that its parent had started.
    for name, call, warm_up, modes in robot_cases() if options.robots else video_language_cases():
        print(name)
        peers = None
        for mode in modes:
            ours, theirs = forks.Pipe()

            def child(arguments=(call, warm_up, MODES[mode], options.rounds, theirs)):
                torch.set_num_threads(threads)
                measure(*arguments)

            (process := forks.Process(target=child)).start()
            theirs.close()
            wall, cpu, caller, workers, pixels = ours.recv()
            process.join()
            peers = peers or (wall, caller, pixels.astype(float))
            print(
                f"  {mode:12} {wall:5.2f} s ({peers[0] / wall:.2f} times as fast), {cpu:5.2f} s of CPU, "
                f"{caller:5.0f} MiB ({caller / peers[1]:4.0%}) and {workers:.0f} in workers, "
                f"difference {abs(pixels - peers[2]).mean():.2f}",
                flush=True,
            )
    if not options.robots:
        robots.in_robots("-m", "benchmarks.models", "--robots", "--rounds", str(options.rounds))


if __name__ == "__main__":
    main()
