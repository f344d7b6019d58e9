"""Clips from long files on a server that adds 30 ms to each request, against torchcodec over an fsspec file.

Usage: python -m benchmarks.remote

Both sides have the same cores, and the same number of reads under way. Each read is of a URL that is new.
"""

import contextlib
import itertools
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import fsspec
import numpy as np
from torchcodec.decoders import VideoDecoder

import isolated_decode as iso
from tests.support.servers import web_server, web_server_process

from . import footage
from .loops import CORES

LATENCY, SECONDS, ROUNDS = 0.03, 600, 3
FRAMES = SECONDS * footage.RATE
BLOCKS = {
    "fsspec's own block size": {},
    "blocks of 1 MiB": {"block_size": 1 << 20},
    "256 KiB": {"block_size": 1 << 18},
}
_versions = itertools.count()


def with_torchcodec(url, frames, **options):
    with fsspec.filesystem("http").open(url, **options) as file:
        decoder = VideoDecoder(file, dimension_order="NHWC", seek_mode="approximate", num_ffmpeg_threads=1)
        return decoder.get_frames_at(frames).data.numpy()


def rate(read, url, clips, at_once):
    started = time.perf_counter()
    with ThreadPoolExecutor(at_once) as threads:
        *_, last = threads.map(lambda frames: read(f"{url}?v={next(_versions)}", frames), clips)
    return len(clips) / (time.perf_counter() - started), last


def compare(client, url, name, count, at_once):
    starts = np.random.default_rng(0).integers(FRAMES - 64, size=count).tolist()
    clips = [list(range(start, start + 64, 4)) for start in starts]
    readers = {"ours": lambda url, frames: client.read(url, frames).data}
    for block, options in BLOCKS.items():
        readers[block] = lambda url, frames, options=options: with_torchcodec(url, frames, **options)
    rates = {reader: [] for reader in readers}
    for turn in range(ROUNDS + 1):  # The first only warms up.
        results = {
            reader: rate(read, url, clips if turn else clips[:2], at_once) for reader, read in readers.items()
        }
        for reader, (speed, frames) in results.items():
            assert np.abs(frames.astype(int) - results["ours"][1]).mean() < 2, reader
            rates[reader] += [speed] * bool(turn)
    ours, *theirs = map(statistics.median, rates.values())
    best = max(theirs)
    print(f"| {name} | {at_once} | {ours:.1f} | {theirs[0]:.1f} | {best:.1f} | {ours / best:.2f} |")


def shares(client, path):
    """Print what three kinds of read fetch."""
    reads = {
        "probe": client.probe,
        "16 at stride 4": lambda url: client.read(url, range(9100, 9164, 4)),
        "Uniform(8)": lambda url: client.read(url, iso.Uniform(8)),
    }
    with web_server({"video.mp4": (content := path.read_bytes())}) as web:
        web.etag = lambda content: '"1"'
        for name, read in reads.items():
            web.requests.clear()
            read(f"{web.url}/video.mp4?v={next(_versions)}")
            share = web.sent / len(content)
            print(f"{name}: {share:.1%} of {len(content) / 1e6:.0f} MB in {len(web.requests)} requests")


def main():
    paths = {"340x256": footage.video(footage.SMALL, SECONDS), "720p": footage.video(footage.HD, SECONDS)}
    files = {f"{name}.mp4": path.read_bytes() for name, path in paths.items()}
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(web_server_process(files, latency=LATENCY, etag=lambda content: '"1"'))
        client = stack.enter_context(iso.Client(CORES, threads=1))
        for path in paths.values():
            shares(client, path)
        print("| Video | Reads at once | Our clips per second | torchcodec's | Its best | Ratio |")
        for at_once in (CORES, 4 * CORES):
            for name, count in (("340x256", 8 * CORES), ("720p", 4 * CORES)):
                compare(client, f"{url}/{name}.mp4", name, count, at_once)


if __name__ == "__main__":
    main()
