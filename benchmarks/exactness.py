"""How often each reader returns the right frames, and how much damage we catch. Part of `make bench`."""

import collections
import os
import signal
import subprocess
import sys

import isolated_decode as iso
from tests.corpus import EXPECTED, FILES, MORE, VALID, barcode
from tests.support.damage import KINDS, Score

from .speed.readers import PEERS, Ours, environment_for

VERDICTS = ("right", "silently wrong", "failed")
DAMAGE_SAMPLES = [
    MORE / "dash_segments.mp4", FILES / "h264_bframes.mkv", FILES / "h264.ts", FILES / "hevc_open_gop.mp4",
    MORE / "hevc_temporal_layers.mp4", MORE / "hevc_cut.mkv", MORE / "vp9.mp4",
    FILES / "vp9_altref.webm",
]  # fmt: skip
OTHER_CONTAINERS = [
    FILES / "fragmented.mp4", FILES / "h264_bframes.avi", MORE / "mpeg4_bframes.avi",
    MORE / "stream_longer_audio.flv",
]  # fmt: skip


def verdict(reader, name):
    """Read every frame, and then every seventh from a newly opened file."""
    expected = EXPECTED[name]["barcodes"]
    for frames in [list(range(len(expected))), *([frame] for frame in range(len(expected) - 1, 0, -7))]:
        pictures = reader.to_numpy(reader.read(str(FILES / name), frames, None))
        if list(map(barcode.read, pictures)) != [expected[frame] for frame in frames]:
            return "silently wrong"
    return "right"


def tally(reader):
    library, counts = PEERS.get(reader, Ours)(), collections.Counter()
    for name in VALID:
        if os.fork() == 0:  # A peer may crash or hang.
            signal.alarm(10)
            try:
                os._exit(VERDICTS.index(verdict(library, name)))
            finally:
                os._exit(VERDICTS.index("failed"))
        code = os.waitstatus_to_exitcode(os.wait()[1])
        counts[VERDICTS[code] if code >= 0 else "failed"] += 1
    print(f"{reader}, {len(VALID)} valid files:", ", ".join(f"{counts[word]} {word}" for word in VERDICTS))


def report_damage():
    with iso.Client(1, threads=1) as client:
        score = Score()
        for path in DAMAGE_SAMPLES:
            score.add(client, path, range(30))
        print(
            f"{score.copies} cut or zeroed copies: {score.silently_wrong} gave an unflagged wrong frame,",
            end=" ",
        )
        print(f"and {score.kept / score.sound:.1%} of the undamaged frames were kept")
        print("| Damage | Copies | Unflagged and altered | Unflagged and misplaced | Frames kept |")
        for kind in KINDS:
            score = Score()
            for path in [*DAMAGE_SAMPLES, *OTHER_CONTAINERS]:
                score.add(client, path, range(30), kind)
            altered, kept = score.silently_wrong - score.misplaced, score.kept / score.sound
            print(f"| {kind} | {score.copies} | {altered} | {score.misplaced} | {kept:.1%} |", flush=True)


def main():
    for reader in ("ours", "torchcodec exact", "decord"):
        command = [sys.executable, "-m", "benchmarks.exactness", reader]
        subprocess.run(command, env=environment_for(reader), stderr=subprocess.DEVNULL, check=True)
    report_damage()


if __name__ == "__main__":
    tally(sys.argv[1]) if sys.argv[1:] else main()
