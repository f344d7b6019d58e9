"""How often each reader returns the right frames, and how much damage we catch. Part of `make bench`."""

import collections
import os
import signal
import subprocess
import sys

import isolated_decode as iso
from tests.corpus import EXPECTED, FILES, MORE, VALID, barcode
from tests.support.damage import Score

from .speed.readers import READERS, environment_for

VERDICTS = ("right", "silently wrong", "failed")
DAMAGE_SAMPLES = [
    MORE / "dash_segments.mp4", FILES / "h264_bframes.mkv", FILES / "h264.ts", FILES / "hevc_open_gop.mp4",
    MORE / "hevc_temporal_layers.mp4", MORE / "hevc_cut.mkv", MORE / "vp9.mp4",
    FILES / "vp9_altref.webm",
]  # fmt: skip


def verdict(read, name):
    """Read every frame, and then every seventh from a newly opened file."""
    expected = EXPECTED[name]["barcodes"]
    for frames in [list(range(len(expected))), *([frame] for frame in range(len(expected) - 1, 0, -7))]:
        result = read(str(FILES / name), frames, None)
        pictures = result.asnumpy() if hasattr(result, "asnumpy") else result
        if list(map(barcode.read, pictures)) != [expected[frame] for frame in frames]:
            return "silently wrong"
    return "right"


def tally(reader):
    read, counts = READERS[reader](), collections.Counter()
    for name in VALID:
        if os.fork() == 0:  # A peer may crash or hang.
            signal.alarm(10)
            try:
                os._exit(VERDICTS.index(verdict(read, name)))
            finally:
                os._exit(VERDICTS.index("failed"))
        code = os.waitstatus_to_exitcode(os.wait()[1])
        counts[VERDICTS[code] if code >= 0 else "failed"] += 1
    print(f"{reader}, {len(VALID)} valid files:", ", ".join(f"{counts[word]} {word}" for word in VERDICTS))


def main():
    for reader in ("ours", "torchcodec exact", "decord"):
        command = [sys.executable, "-m", "benchmarks.exactness", reader]
        subprocess.run(command, env=environment_for(reader), stderr=subprocess.DEVNULL, check=True)
    score = Score()
    with iso.Client(1, threads=1) as client:
        for path in DAMAGE_SAMPLES:
            score.add(client, path, range(30))
    print(f"{score.copies} damaged copies: {score.silently_wrong} gave an unflagged wrong frame,", end=" ")
    print(f"and {score.kept / score.sound:.1%} of the sound frames were kept")


if __name__ == "__main__":
    tally(sys.argv[1]) if sys.argv[1:] else main()
