"""What is read: natural footage, encoded at several qualities."""

import itertools
import shutil
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import av
import numpy as np

from ..footage import PART_SECONDS, RATE, repeat

SHORT_CLIPS, BESIDE_A_MODEL = "short clips", "with a model"
SHORT_FILES, SHORT_SECONDS, LONG_SECONDS = 24, 3, 120


class Workload(NamedTuple):
    name: str
    files: list  # A list of paths for each thread.
    frames: list
    has_model: bool = False


def make(folder, original, height, threads):
    def workload(name, paths, frames):
        # Each thread has copies of its own, since a file's time changes before every read.
        files = [[str(shutil.copy(p, p.with_stem(f"{p.stem}_{n}"))) for p in paths] for n in range(threads)]
        return Workload(name, files, list(frames))

    with av.open(original) as source:
        frames = itertools.islice(source.decode(video=0), PART_SECONDS * RATE)
        pictures = [frame.reformat(height * 8 // 9 * 2, height, "yuv420p").to_ndarray() for frame in frames]

    def short_file(number):
        # Qualities differ, and so do the parameter sets: a decoder cache must not get by on equal headers.
        return _encoded(folder / f"{number}.mp4", pictures, 9 * number, SHORT_SECONDS, 18 + number / 2)

    with ThreadPoolExecutor(threads) as encoders:
        short = workload(SHORT_CLIPS, list(encoders.map(short_file, range(SHORT_FILES))), range(20, 84, 4))
    part = _encoded(folder / "part.mp4", pictures, 0, PART_SECONDS, 23)
    long = repeat(part, LONG_SECONDS // PART_SECONDS, folder / "long.mp4")
    return [
        short,
        short._replace(name=BESIDE_A_MODEL, has_model=True),
        workload("long files", [long], np.linspace(0, LONG_SECONDS * RATE - 1, 8, dtype=int).tolist()),
        workload("every frame", [part], range(PART_SECONDS * RATE)),
    ]


def _encoded(path, pictures, first, seconds, quality):
    frames = (
        av.VideoFrame.from_ndarray(picture, "yuv420p")
        for picture in itertools.islice(itertools.cycle(pictures), first, first + seconds * RATE)
    )
    (rows, width), options = pictures[0].shape, {"preset": "superfast", "crf": str(quality)}
    with av.open(path, "w") as output:
        stream = output.add_stream("libx264", RATE, options, width=width, height=rows * 2 // 3)
        stream.thread_type = "FRAME"  # PyAV's default cuts frames into slices, which few real videos have.
        for frame in itertools.chain(frames, [None]):
            output.mux(stream.encode(frame))
    return path
