"""What is read. The videos are test patterns, because the natural footage needs a network."""

import shutil
from typing import NamedTuple

import av
import numpy as np

from ..footage import PART_SECONDS, RATE, repeat

SHORT_CLIPS = "short clips"
SHORT_FILES, SHORT_SECONDS, LONG_SECONDS = 24, 3, 120


class Workload(NamedTuple):
    name: str
    files: list  # A list of paths for each thread.
    frames: list


def make(folder, height, threads):
    def workload(name, paths, frames):
        # Each thread has copies of its own, since a file's time changes before every read.
        files = [[str(shutil.copy(p, p.with_stem(f"{p.stem}_{n}"))) for p in paths] for n in range(threads)]
        return Workload(name, files, list(frames))

    # Qualities differ, and so do the parameter sets: a decoder cache must not get by on identical headers.
    short = [_pattern(folder / f"{n}.mp4", height, SHORT_SECONDS, 18 + n / 2) for n in range(SHORT_FILES)]
    part = _pattern(folder / "part.mp4", height, PART_SECONDS, 23)
    long = repeat(part, LONG_SECONDS // PART_SECONDS, folder / "long.mp4")
    return [
        workload(SHORT_CLIPS, short, range(20, 84, 4)),
        workload("long files", [long], np.linspace(0, LONG_SECONDS * RATE - 1, 8, dtype=int).tolist()),
        workload("every frame", [part], range(PART_SECONDS * RATE)),
    ]


def _pattern(path, height, seconds, quality):
    width, options = height * 8 // 9 * 2, {"preset": "superfast", "crf": str(quality)}
    source = f"testsrc2=size={width}x{height}:rate={RATE}:duration={seconds}"
    with av.open(source, format="lavfi") as pattern, av.open(path, "w") as output:
        stream = output.add_stream("libx264", RATE, options, width=width, height=height)
        stream.thread_type = "FRAME"  # PyAV's default cuts frames into slices, which few real videos have.
        for frame in pattern.decode(video=0):
            frame.pict_type = av.video.frame.PictureType.NONE  # Let the encoder choose.
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return path
