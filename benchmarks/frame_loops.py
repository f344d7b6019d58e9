"""Frame-by-frame loops: each drop-in's speed over its real peer's. Run with `make bench-frame-loops`.

Each side chooses its own threads, unless `--threads` sets them for both.
"""

import argparse
import statistics
import time
import warnings

import decord
import torchcodec

import isolated_decode as iso
from isolated_decode.compat import decord as our_decord
from isolated_decode.compat import torchcodec as our_torchcodec
from isolated_decode.compat.torchvision import io as our_torchvision
from tests.peers.side_by_side import old_torchvision_io

from . import footage

SIZES = {"small": footage.SMALL, "720p": footage.HD}


def iterate(reader):
    return iter(reader)


def rising(reader):
    return (reader[index] for index in range(len(reader)))


def every_third(reader):
    return (reader[index] for index in range(0, len(reader), 3))


def calling_next(reader):
    return (reader.next() for _ in range(len(reader)))


def cases(threads):
    """Yield a name, the real module, ours, and a function from a module and a path to frames."""
    for loop in (iterate, rising, calling_next):

        def frames(module, path, loop=loop):
            return (frame.asnumpy() for frame in loop(module.VideoReader(path, num_threads=threads or 0)))

        yield f"decord {loop.__name__}", decord, our_decord, frames
    for loop in (iterate, rising, every_third):

        def frames(module, path, loop=loop):
            return loop(module.decoders.VideoDecoder(path, num_ffmpeg_threads=threads or 1))

        yield f"torchcodec {loop.__name__}", torchcodec, our_torchcodec, frames
    yield "torchvision iterate", old_torchvision_io(), our_torchvision, lambda io, path: io.VideoReader(path)


def timed(frames, module, path):
    started = time.perf_counter()
    count = sum(1 for _ in frames(module, path))
    return count / (time.perf_counter() - started)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SIZES, action="append")
    parser.add_argument("--threads", type=int, help="decode on this many on both sides")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # torchvision's notice of removal.
    iso.set_default_client(iso.Client(threads=options.threads))
    for size in options.size or SIZES:
        path = str(footage.video(SIZES[size]))
        iso.read(path, 0)  # Starting a worker is paid for once in a program.
        for name, real, ours, frames in cases(options.threads):
            pairs = [(timed(frames, ours, path), timed(frames, real, path)) for _ in range(options.rounds)]
            ratio = statistics.median(mine / theirs for mine, theirs in pairs)
            theirs = statistics.median(theirs for _, theirs in pairs)
            print(f"{size} {name}: {ratio:.2f} times the peer's {theirs:.0f} frames/s", flush=True)


if __name__ == "__main__":
    main()
