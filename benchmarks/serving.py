"""The latency and the memory of `examples/serve.py`, from half the load that it can take to ten times that.

Usage: python -m benchmarks.serving

Requests arrive at a fixed rate, whatever became of the earlier ones. Their sender shares the server's cores.
"""

import asyncio
import contextlib
import functools
import math
import statistics
import time

import aiohttp
import psutil

from tests.support.example_server import example_server

from . import footage
from .loops import CORES

SECONDS = 15
LOADS = (0.5, 1, 2, 10)


@functools.cache
def upload():
    return footage.video(footage.SMALL).read_bytes()


async def post(session):
    """Return the status and the seconds."""
    started = time.perf_counter()
    async with session.post("/frames", data=upload()) as response:
        async for _ in response.content.iter_any():
            pass
    return response.status, time.perf_counter() - started


async def capacity(session):
    async def one_after_another():
        count = 0
        while time.perf_counter() < end:
            count += (await post(session))[0] == 200
        return count

    end = time.perf_counter() + SECONDS
    return sum(await asyncio.gather(*(one_after_another() for _ in range(2 * CORES)))) / SECONDS


def resident_bytes(server):
    total = 0
    for process in (server, *server.children()):
        with contextlib.suppress(psutil.NoSuchProcess):  # Each upload's worker ends with it.
            total += process.memory_info().rss
    return total


async def under_load(session, server, rate):
    """Return each request's outcome, and the most bytes that the server and its workers held."""
    requests, most, started = [], 0, time.perf_counter()
    while len(requests) < SECONDS * rate:
        requests.append(asyncio.create_task(post(session)))
        if len(requests) % math.ceil(rate / 10) == 0:
            most = max(most, resident_bytes(server))
        await asyncio.sleep(started + len(requests) / rate - time.perf_counter())
    return await asyncio.gather(*requests), most


async def main(server):
    connector = aiohttp.TCPConnector(limit=0, force_close=True)
    async with aiohttp.ClientSession(f"http://127.0.0.1:{server.port}", connector=connector) as session:
        await post(session)
        rate = await capacity(session)
        print(f"The server can take {rate:.1f} requests a second.")
        print("| Load | Accepted per second | Refused | Median ms | Slowest ms | Most MiB |")
        for load in LOADS:
            outcomes, most = await under_load(session, psutil.Process(server.pid), load * rate)
            assert {status for status, _ in outcomes} <= {200, 503}
            times = [1000 * seconds for status, seconds in outcomes if status == 200]
            print(
                f"| {load} | {len(times) / SECONDS:.1f} | {1 - len(times) / len(outcomes):.0%} "
                f"| {statistics.median(times):.0f} | {max(times):.0f} | {most >> 20} |"
            )


if __name__ == "__main__":
    with example_server() as example:
        asyncio.run(main(example))
