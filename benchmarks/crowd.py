"""What a read costs the calling process when threads share a client, and how long `aread` holds the loop.

Usage: python -m benchmarks.crowd
"""

import asyncio
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import isolated_decode as iso

from . import footage

READS, ROUNDS, FEW, MANY = 1200, 3, 2, 200
UPLOAD_BYTES = 500 << 20


def cpu_per_read(client, path, threads):
    def read_some(_):
        for _ in range(READS // threads):
            client.read(path, 0, size=32)

    started = time.process_time()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(read_some, range(threads)))
    return (time.process_time() - started) / READS


async def longest_pause(reading):
    longest, started = 0, time.perf_counter()
    task = asyncio.ensure_future(reading())
    while not task.done():
        await asyncio.sleep(0.001)
        longest, started = max(longest, time.perf_counter() - started), time.perf_counter()
    task.result()
    return longest


def main():
    path = footage.video(footage.SMALL)
    with iso.Client(2, threads=1).start() as client, tempfile.SpooledTemporaryFile(1 << 20) as upload:
        rounds = [[cpu_per_read(client, path, threads) for threads in (FEW, MANY)] for _ in range(ROUNDS)]
        few, many = map(statistics.median, zip(*rounds, strict=True))
        print(f"CPU per read: {1e6 * few:.0f} us with {FEW} threads, {many / few:.2f} times that with {MANY}")
        upload.write(path.read_bytes() + UPLOAD_BYTES.to_bytes(4) + b"free" + bytes(UPLOAD_BYTES - 8))
        pause = asyncio.run(longest_pause(lambda: client.aread(upload, 0)))
        print(f"aread of a {UPLOAD_BYTES >> 20} MiB upload held the loop for {1000 * pause:.1f} ms at most")


if __name__ == "__main__":
    main()
