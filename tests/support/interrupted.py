"""Interrupts one kind of call again and again, and prints what came back and what was left behind.

It runs as a program of its own, because it takes over SIGALRM and counts the whole process's resources.
"""

import builtins
import gc
import json
import random
import signal
import sys
import time

import psutil

import isolated_decode as iso

from ..corpus import PLAIN
from .processes import wait_for
from .videos import numbers

DATA = PLAIN.read_bytes()


def start_worker(_):
    with iso.Client(1) as client:
        client.read(PLAIN, 0)


def open_and_close(client):
    with client.open(PLAIN) as video:
        video[0]


# name: (the call, the latest moment of the interruption in seconds)
CALLS = {
    "read": (lambda client: client.read(PLAIN, 0), 0.0005),
    "bytes": (lambda client: client.read(DATA, 0), 0.0005),
    "open": (open_and_close, 0.001),
    "submit": (lambda client: client.submit(DATA, 0).result(), 0.001),
    "map": (lambda client: list(client.map([PLAIN, DATA] * 2, 0)), 0.002),
    "start": (start_worker, 0.003),
}


def resources():
    gc.collect()
    process = psutil.Process()
    return process.num_fds(), process.num_threads(), len(process.children())


def main(name, exception, rounds):
    (call, latest), draws, seen = CALLS[name], random.Random(0), set()
    is_armed = False

    def interrupt(*_):
        if is_armed:
            raise getattr(builtins, exception)("mine")

    signal.signal(signal.SIGALRM, interrupt)
    with iso.Client(1, threads=1) as client:
        client.read(PLAIN, 0)
        before = resources()
        for number in range(int(rounds)):
            try:
                try:
                    is_armed = True
                    signal.setitimer(signal.ITIMER_REAL, draws.uniform(1e-6, latest))
                    call(client)
                finally:
                    is_armed = False
            except BaseException as error:  # noqa: BLE001
                seen.add(repr(error))
            if number % 20 == 0:
                assert numbers(client.read(PLAIN, number % 100).data) == [number % 100]
        time.sleep(0.1)
        assert numbers(client.submit(PLAIN, 7).result().data) == [7]
        try:
            wait_for(lambda: resources() == before, 10)
        finally:
            print(json.dumps({"seen": sorted(seen), "before": before, "after": resources()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
