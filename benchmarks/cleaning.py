"""What `scan --check all` costs, and how `report --where --unique --join` grows.

Run `python -m benchmarks.cleaning [checks] [growth]`. Times include starting the command.
"""

import base64
import hashlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from isolated_decode.corpus import fingerprints

from . import footage
from .scan import CPUS, MEASURED, ROUNDS, corpus, process_rate

FILTERS = (
    "ffmpeg -nostdin -v error -threads {threads} -filter_threads {threads} -i {} "
    "-vf blackdetect,freezedetect,scdet,cropdetect{more} -af silencedetect -f null -"
)
RULE = "status = 'ok' and duration >= 2 and black < 0.5"


def command(*arguments):
    """Return its seconds, its peak memory in bytes, and its standard error."""
    started = time.perf_counter()
    result = subprocess.run([sys.executable, "-c", MEASURED, *arguments], check=True, capture_output=True)
    return time.perf_counter() - started, 1024 * int(result.stdout.split()[-1]), result.stderr.decode()


def checks(scratch):
    def rate(folder, paths, *options):
        (output := scratch / "scan.jsonl").unlink(missing_ok=True)
        return len(paths) / command("scan", folder, "-o", output, "--strict", *options)[0]

    print(
        "| Video | Files per second | Cost against a plain scan | Speed against ffmpeg | Without signature |"
    )
    for size, count in ((footage.SMALL, 50 * CPUS), (footage.HD, 8 * CPUS)):
        paths = corpus(folder := scratch / str(size[1]), footage.with_sound(size), count)
        rounds = []
        for _ in range(ROUNDS):
            plain, ours = rate(folder, paths), rate(folder, paths, "--check", "all")
            theirs = [
                max(process_rate(FILTERS, paths[: count // 4], threads=n, more=more) for n in (0, 1))
                for more in (",signature", "")
            ]
            rounds.append((ours, plain / ours, *(ours / rate for rate in theirs)))
        cells = (f"{statistics.median(column):.2f}" for column in zip(*rounds, strict=True))
        print(f"| {size[0]}x{size[1]} | {' | '.join(cells)} |", flush=True)


def invent(scratch, template, count):
    """Write a scan and its list. All the videos show one scene, and every tenth is a copy.

    They do not exist, so a copy has the same bytes: any other would have to be decoded.
    """
    rng = np.random.default_rng(0)
    packed = np.frombuffer(
        fingerprints.unpacked(template["checks"]["fingerprint"]), fingerprints.LAYOUT
    ).copy()
    scene = packed["cells"] // 2
    with (scratch / "scan.jsonl").open("w") as scan, (scratch / "train.csv").open("w") as own:
        own.write("path,label\n")
        for number in range(count):
            is_copy = number % 10 == 9
            if not is_copy:
                packed["cells"] = scene + rng.integers(-30, 31, fingerprints.CELLS)
            found = {
                "sha256": hashlib.sha256(b"%d" % (number - is_copy)).hexdigest(),
                "fingerprint": base64.b64encode(packed.tobytes()).decode(),
                "black": float(number % 10 == 0),
            }
            record = template | {
                "source": f"{scratch}/videos/{number}.mp4",
                "checks": template["checks"] | found,
            }
            scan.write(json.dumps(record, separators=(",", ":")) + "\n")
            own.write(f"videos/{number}.mp4,{number % 400}\n")


def growth(scratch):
    command("scan", footage.with_sound(footage.SMALL), "-o", scratch / "one.jsonl", "--check", "all")
    template = json.loads((scratch / "one.jsonl").read_text())
    for count in (100_000, 1_000_000):
        invent(scratch, template, count)
        files = "--join", scratch / "train.csv", "--root", scratch, "--out", scratch / "clean.csv", "--force"
        seconds, memory, said = command("report", scratch / "scan.jsonl", "--where", RULE, "--unique", *files)
        print(
            f"{count:,} records: {seconds:.1f} s, {memory / 1e6:.0f} MB; {said.splitlines()[-2].strip()}",
            flush=True,
        )


def main():
    parts = {part.__name__: part for part in (checks, growth)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))


if __name__ == "__main__":
    main()
