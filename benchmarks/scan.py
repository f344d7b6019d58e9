"""`scan` against an ffprobe or ffmpeg process for each file, and how it grows with the corpus.

Run `python -m benchmarks.scan [header] [decode] [growth]`. Times include starting the command.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import isolated_decode as iso

from . import footage

CPUS = len(os.sched_getaffinity(0))
ROUNDS = 3
LINKS_PER_FILE = 50_000  # ext4 allows 65,000.
FFPROBE = "ffprobe -v error -show_format -show_streams -of json {}"
FFMPEG = "ffmpeg -nostdin -v error -threads {threads} -i {} -f null -"
# Not wait4's peak, which starts at the size of the parent.
MEASURED = """
import atexit, pathlib
from isolated_decode.cli import main
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]))
main()
"""


def corpus(folder, video, count, *, links_per_file=1):
    """Workers remember a file by its inode, so only the header depth, which keeps nothing, may use links."""
    folder.mkdir()
    paths = [folder / f"{number:06d}.mp4" for number in range(count)]
    for number, path in enumerate(paths):
        if number % links_per_file:
            os.link(paths[number - number % links_per_file], path)
        else:
            shutil.copy(video, path)
    return paths


def scan(folder, depth):
    """Return the seconds that the command takes, and its peak memory in bytes."""
    output = folder.with_suffix(".jsonl")
    command = [sys.executable, "-c", MEASURED, "scan", folder, "-o", output, "--depth", depth, "--strict"]
    started = time.perf_counter()
    result = subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - started, 1024 * int(result.stdout.split()[-1])


def scan_rate(folder, depth):
    folder.with_suffix(".jsonl").unlink(missing_ok=True)
    seconds, _ = scan(folder, depth)
    return len(iso.load_scan(folder.with_suffix(".jsonl"))) / seconds


def process_rate(template, paths, **settings):
    """As many processes at a time as there are CPUs."""

    def run(path):
        words = [word.format(path, **settings) for word in template.split()]
        subprocess.run(words, check=True, stdout=subprocess.DEVNULL)

    started = time.perf_counter()
    with ThreadPoolExecutor(CPUS) as pool:
        list(pool.map(run, paths))
    return len(paths) / (time.perf_counter() - started)


def compare(depth, peer, rates):
    ours, theirs = map(statistics.median, zip(*rates, strict=True))
    ratios = sorted(mine / other for mine, other in rates)
    print(
        f"{depth}: {statistics.median(ratios):.2f} times {peer} ({ratios[0]:.2f} to {ratios[-1]:.2f}); "
        f"{ours:.1f} against {theirs:.1f} files/s on {CPUS} CPUs"
    )


def header(scratch):
    folder = scratch / "header"
    paths = corpus(folder, footage.video(footage.SMALL), 2500 * CPUS, links_per_file=25)
    rates = [(scan_rate(folder, "header"), process_rate(FFPROBE, paths[: 25 * CPUS])) for _ in range(ROUNDS)]
    compare("header", "ffprobe", rates)


def decode(scratch):
    folder = scratch / "decode"
    paths = corpus(folder, footage.video(footage.SMALL), 75 * CPUS)

    def best_ffmpeg():  # 0 threads is its default.
        return max(process_rate(FFMPEG, paths[: 12 * CPUS], threads=threads) for threads in (0, 1))

    compare("decode", "ffmpeg -f null", [(scan_rate(folder, "decode"), best_ffmpeg()) for _ in range(ROUNDS)])


def growth(scratch):
    tiny = scratch / "tiny.y4m"  # One raw frame, so that the scan's own costs show.
    tiny.write_bytes(b"YUV4MPEG2 W16 H16 F25:1 C420jpeg\nFRAME\n" + b"\x80" * 384)
    few, many = 10_000, 100_000
    for count in (few, many):
        corpus(scratch / str(count), tiny, count, links_per_file=LINKS_PER_FILE)
    for name in ("first scan", "the same again"):
        (short, small), (long, large) = (scan(scratch / str(count), "header") for count in (few, many))
        print(
            f"{name}: {many // few} times the files take {long / short:.1f} times as long "
            f"({short:.1f} s, {long:.1f} s) and {(large - small) / (many - few):.0f} more bytes each "
            f"({small / 1e6:.0f} MB, {large / 1e6:.0f} MB)",
            flush=True,
        )


def main():
    parts = {part.__name__: part for part in (header, decode, growth)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))


if __name__ == "__main__":
    main()
