"""Seeded damage, and how well it is found."""

import io
import random
from dataclasses import dataclass

import av
import numpy as np

import isolated_decode as iso

from .videos import full_decode


def damaged_copy(data, seed):
    """Cut the file, or zero a block of it, somewhere past its header."""
    draws = random.Random(seed)
    at = int(len(data) * draws.uniform(0.15, 0.9))
    if seed % 3 == 0:
        return data[:at]
    length = min(draws.choice([64, 256, 512, 2048, 4096]), len(data) - at)
    return data[:at] + bytes(length) + data[at + length :]


def surviving_frames(data):
    """Yield what plain PyAV makes of a damaged file when told to carry on."""
    try:
        with av.open(io.BytesIO(data), metadata_errors="replace") as container:
            container.streams.video[0].thread_count = 1
            for packet in container.demux(video=0):
                try:
                    yield from (frame.to_ndarray(format="rgb24", threads=1) for frame in packet.decode())
                except av.FFmpegError:
                    continue
    except (av.FFmpegError, IndexError):
        return


@dataclass
class Score:
    copies: int = 0
    silently_wrong: int = 0  # Copies that gave an unflagged frame unlike the undamaged file's at that time.
    sound: int = 0  # Frames that come out of a full decode as they were.
    kept: int = 0

    def add(self, client, path, seeds):
        truth, data = full_decode(path), path.read_bytes()
        known = {frame.tobytes() for frame in truth}
        with client.open(path) as video:
            times = video.timestamps + video.info.start_time
        for seed in seeds:
            copy = damaged_copy(data, seed)
            sound = known & {frame.tobytes() for frame in surviving_frames(copy)}
            self.copies += 1
            self.sound += len(sound)
            try:
                clip = client.read(copy, on_damage="mask")
            except (iso.InvalidVideoError, iso.WorkerMemoryError):  # A zeroed header can ask for anything.
                continue
            frames, at = clip.data[~clip.damaged], clip.timestamps[~clip.damaged] + clip.info.start_time
            originals = truth[np.abs(at[:, None] - times).argmin(axis=1)]
            self.silently_wrong += not np.array_equal(frames, originals)
            self.kept += len(sound & {frame.tobytes() for frame in frames})
        return self
