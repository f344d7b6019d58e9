"""What `scan --check all` costs, and how `report --where --unique --join` grows.

Run `python -m benchmarks.cleaning [checks] [growth] [small]`, where `small` is the first size of `growth`.
Times include starting the command.
"""

import base64
import hashlib
import json
import os
import shutil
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
VIDEOS_PER_REAL_COPY = 5000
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


def invent(scratch, pair, count):
    """Write a scan and its list. All the videos show one scene, and every tenth is a copy.

    Most do not exist, and their copies have the same bytes. A few are links to a real video and to its copy
    at another quality, which `--unique` has to decode.
    """
    template, real = pair[0], scratch / f"real_{count}"
    real.mkdir()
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
            is_real = number % VIDEOS_PER_REAL_COPY in (8, 9)
            name = f"{real.name if is_real else 'videos'}/{number}.mp4"
            if is_real:
                os.link(pair[is_copy]["source"], scratch / name)
            found = {
                "sha256": hashlib.sha256(b"%d" % (number - (is_copy and not is_real))).hexdigest(),
                "fingerprint": base64.b64encode(packed.tobytes()).decode(),
                "black": float(number % 10 == 0),
            }
            record = pair[is_copy and is_real] | {
                "source": f"{scratch}/{name}",
                "checks": template["checks"] | found,
            }
            scan.write(json.dumps(record, separators=(",", ":")) + "\n")
            own.write(f"{name},{number % 400}\n")


def small(scratch):
    growth(scratch, [100_000])


def growth(scratch, counts=(100_000, 1_000_000)):
    original, copy = shutil.copy(footage.with_sound(footage.SMALL), scratch / "a.mp4"), scratch / "b.mp4"
    subprocess.run(
        ["ffmpeg", "-nostdin", "-v", "error", "-i", original, "-crf", "26", "-c:a", "copy", copy], check=True
    )
    command("scan", original, copy, "-o", scratch / "pair.jsonl", "--check", "all")
    pair = [json.loads(line) for line in (scratch / "pair.jsonl").read_text().splitlines()]
    for count in counts:
        invent(scratch, pair, count)
        files = "--join", scratch / "train.csv", "--root", scratch, "--out", scratch / "clean.csv", "--force"
        seconds, memory, said = command("report", scratch / "scan.jsonl", "--where", RULE, "--unique", *files)
        print(
            f"{count:,} records, of which {count // VIDEOS_PER_REAL_COPY} pairs are decoded: "
            f"{seconds:.1f} s, {memory / 1e6:.0f} MB; {said.splitlines()[-2].strip()}",
            flush=True,
        )


def main():
    parts = {part.__name__: part for part in (checks, growth, small)}
    for name in sys.argv[1:] or ("checks", "growth"):
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))


if __name__ == "__main__":
    main()
