"""Prints a table for each workload. Only a failure of ours, such as a fallback, fails the run."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import torch

from .. import footage
from . import workloads
from .readers import OURS, PEERS, READERS, SOFTWARE
from .rounds import NO_ANSWER, Result, measure_apart

PEER_TARGET, CORE_TARGET, MODEL_TARGET = 1.2, 4, 0.95
# Seconds on top of the timed ones, for videos, start-up and warm-up: in the whole run, and in one row.
SPARE, SPARE_IN_A_ROW = 100, 30
HEADINGS = ("clips/s", "frames/s", "CPU s/clip", "GPU MB", "pixel error", "model keeps")


def row(workload, name, cells):
    print(f"{workload.name:13}{name:16}{cells}", flush=True)


def figures(result, workload, reference):
    # The mean distance from software's last frame, out of 255: speed means nothing if the pixels are wrong.
    error = abs(result.last_frame.astype(float) - reference.last_frame).mean() if reference else float("nan")
    rate = result.clips_per_second
    return (
        f"{rate:12.2f}{rate * len(workload.frames):12.0f}{result.cpu_seconds:12.4f}"
        f"{result.gpu_bytes / 1e6:12.0f}{error:12.1f}{result.model_share:12.2f}"
    )


def print_ratios(workload, results):
    def against(what, ratio, target):
        verdict = f" (target {target}: {'met' if ratio >= target else 'missed'})" if target else ""
        row(workload, "ratio", f"{ratio:.2f}x {what}{verdict}")

    ours = results[OURS]
    if peers := {name: results[name].clips_per_second for name in PEERS if name in results}:
        best, target = (
            max(peers, key=peers.get),
            PEER_TARGET if workload.name == workloads.SHORT_CLIPS else None,
        )
        against(f"the best peer, {best}", ours.clips_per_second / peers[best], target)
    else:
        row(workload, "ratio", "no peer to compare with")
    if workload.has_model:
        against("the model's speed alone", ours.model_share, MODEL_TARGET)
    else:
        against("software, per CPU core", results[SOFTWARE].cpu_seconds / ours.cpu_seconds, CORE_TARGET)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu only tries the script")
    parser.add_argument("--seconds", type=float, default=3, help="timed, for each reader on each workload")
    parser.add_argument("--threads", type=int, default=4, help="reads at once, for every reader")
    parser.add_argument("--height", type=int, default=720, help="of the videos")
    parser.add_argument("--footage", help="a video to make them from, in place of the benchmarks' own")
    parser.add_argument("--sandbox", choices=["auto", "off"], default="auto")
    options, started = parser.parse_args(), time.monotonic()
    if options.device == "cuda" and not torch.cuda.is_available():
        sys.exit("torch finds no GPU. To try the benchmark without one, pass --device cpu.")
    device = torch.cuda.get_device_name() if options.device == "cuda" else "No GPU"
    print(f"{device}, torch {torch.__version__}: {options.height}p H.264, {options.threads} reads at once")
    hung, failed = set(), []
    with tempfile.TemporaryDirectory() as folder:
        original = options.footage or footage.video(footage.HD)
        everything = workloads.make(Path(folder), original, options.height, options.threads)
        end = started + SPARE + len(everything) * len(READERS) * options.seconds
        for workload in everything:
            print(f"\n{'':29}" + "".join(f"{heading:>12}" for heading in HEADINGS))
            results = {}
            for name in READERS:
                limit = min(options.seconds + SPARE_IN_A_ROW, end - time.monotonic())
                arguments = name, workload, options.device, options.seconds, options.sandbox
                answer = "skipped, as it hung before" if name in hung else measure_apart(limit, *arguments)
                if isinstance(answer, Result):
                    results[name] = answer
                    row(workload, name, figures(answer, workload, results.get(SOFTWARE)))
                else:
                    row(workload, name, f"no result: {answer}")
                    if answer == NO_ANSWER:
                        hung.add(name)
            if OURS in results and SOFTWARE in results:
                print_ratios(workload, results)
            else:
                failed.append(workload.name)
    print(f"\nThat took {time.monotonic() - started:.0f} s.")
    if failed:
        sys.exit(f"Our own readers failed on: {', '.join(failed)}")


if __name__ == "__main__":
    main()
