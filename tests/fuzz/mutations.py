"""Seeded mutations of the corpus, through a real client.

FFmpeg may crash or hang on them: that is what workers are for. A Python traceback in a worker is our fault.

python -m tests.fuzz.mutations [count] [first seed]
"""

import collections
import random
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import isolated_decode as iso

from ..corpus import FILES, MORE

_PATHS = sorted(path for path in [*FILES.iterdir(), *MORE.iterdir()] if path.suffix != ".json")
_HEADER_BYTES = 2000
_EXTREMES = (
    b"\0",
    b"\xff",
    b"\0\0\0\0",
    b"\0\0\0\1",
    b"\xff\xff\xff\xff",
    b"\x7f\xff\xff\xff",
    b"\x80\0\0\0",
)
# Where MP4, AVI, Matroska and MPEG keep sizes, counts and times.
_LANDMARK = re.compile(
    rb"mdhd|tkhd|elst|stts|ctts|stsz|stsc|stco|stss|stsd|avcC|hvcC|esds|pasp|colr|tfdt|trun|avih|str[hf]|idx1"
    rb"|\x2a\xd7\xb1|\x23\xe3\x83|\x44\x89|\x63\xa2|\x1f\x43\xb6\x75|\0\0\x01[\xb3\xc0\xe0\x67\x20]"
)
LIMITS = iso.Limits(timeout=20, stall=5, memory="1GiB", max_output="64MiB", max_frames=100_000)


def mutated(seed):
    """Return a corpus file's name, and a copy with a few changes."""
    draws = random.Random(seed)
    path = draws.choice([path for path in _PATHS if path.stat().st_size > _HEADER_BYTES])
    data = bytearray(path.read_bytes())
    landmarks = [match.end() for match in _LANDMARK.finditer(data)] or [0]
    for _ in range(draws.choice([1, 1, 2, 4, 16])):
        near_landmark = draws.choice(landmarks) + draws.choice([4 * draws.randrange(10), draws.randrange(12)])
        at = draws.choice(
            [near_landmark, near_landmark, draws.randrange(_HEADER_BYTES), draws.randrange(len(data))]
        )
        length = draws.choice([1, 4, 188, 2000])
        match draws.choices(["extreme", "random", "drop", "repeat", "cut"], [10, 6, 1, 1, 0.5]):
            case ["extreme"]:
                value = draws.choice(_EXTREMES)
                data[at : at + len(value)] = value
            case ["random"]:
                data[at : at + 1] = draws.randbytes(1)
            case ["drop"]:
                del data[at + 1 : at + 1 + length]
            case ["repeat"]:
                data[at:at] = data[at : at + length]
            case ["cut"]:
                del data[at + 1 :]
    return path.name, bytes(data)


def outcomes(client, data):
    """Yield each way of reading's name, with "ok" or its error."""
    calls = {
        "probe": lambda: client.probe(data, exact=False),
        "read": lambda: client.read(data, iso.AtRate(1, max_frames=3)),
        "mask": lambda: client.read(data, iso.Uniform(6), on_damage="mask", size=32),
        "nearest": lambda: client.read(data, [0, -1], on_damage="nearest", pixel_format="gray"),
        "audio": lambda: client.read_audio(data),
    }
    for name, call in calls.items():
        try:
            call()
            yield name, "ok"
        except Exception as error:  # noqa: BLE001  `is_our_fault` judges it.
            yield name, error


def is_our_fault(outcome):
    if isinstance(outcome, iso.WorkerCrashedError):
        return outcome.signal is None  # A traceback, or a reply that breaks the protocol.
    return outcome != "ok" and not isinstance(outcome, iso.VideoError)


def main(count=3000, first=0):
    counts, faults = collections.Counter(), {}

    def attempt(seed):
        name, data = mutated(seed)
        return [(f"seed {seed}, {name}, {call}", outcome) for call, outcome in outcomes(client, data)]

    with iso.Client(2, threads=1, limits=LIMITS) as client, ThreadPoolExecutor(2) as threads:
        for results in threads.map(attempt, range(first, first + count)):
            for place, outcome in results:
                counts[outcome if outcome == "ok" else type(outcome).__name__] += 1
                if is_our_fault(outcome) or isinstance(outcome, iso.WorkerError):
                    detail = "\n".join((getattr(outcome, "stderr", None) or "").splitlines()[-6:])
                    print(f"{place}: {outcome!r}\n{detail}", flush=True)
                if is_our_fault(outcome):
                    faults[place] = outcome
    print(f"mutations: {count:,} files;", ", ".join(f"{n:,} {kind}" for kind, n in counts.most_common()))
    print(f"mutations: {len(faults)} faults of ours")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
