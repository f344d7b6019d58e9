"""Seeded damage, and how well it is found."""

import io
import random
from dataclasses import dataclass

import av
import numpy as np

import isolated_decode as iso

from .videos import full_decode

KINDS = ("cut", "zeroed", "missing", "repeated", "inserted", "error page")
ERROR_PAGE = (
    b"<html><head><title>502 Bad Gateway</title></head><body><h1>502 Bad Gateway</h1>"
    b"<p>The server behind this one did not answer in time. Try again later.</p></body></html>\r\n"
)


def damaged_copy(data, seed, kind=None):
    """Do what a broken download does, somewhere past the header. By default, cut it or zero a block."""
    draws = random.Random(seed)
    at = int(len(data) * draws.uniform(0.15, 0.9))
    length = min(draws.choice([64, 256, 512, 2048, 4096]), len(data) - at)
    head, tail = data[:at], data[at:]
    return {
        "cut": head,
        "zeroed": head + bytes(length) + tail[length:],
        "missing": head + tail[length:],
        "repeated": head + head[-length:] + tail,
        "inserted": head + draws.randbytes(length) + tail,
        "error page": head + ERROR_PAGE + tail,
    }[kind or ("zeroed" if seed % 3 else "cut")]


def lists_its_frames(path):
    return path.suffix in (".mp4", ".mov", ".avi")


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
    """A frame is known by its index where the container lists its frames, and elsewhere by its time."""

    copies: int = 0
    silently_wrong: int = 0  # Copies that gave an unflagged frame unlike the undamaged file's.
    misplaced: int = 0  # Those of them in which it was another frame of the video.
    sound: int = 0  # Frames that come out of a full decode as they were.
    kept: int = 0

    def add(self, client, path, seeds, kind=None):
        truth, data = [frame.tobytes() for frame in full_decode(path)], path.read_bytes()
        known = set(truth)
        with client.open(path) as video:
            times = video.timestamps + video.info.start_time
        for seed in seeds:
            copy = damaged_copy(data, seed, kind)
            sound = known & {frame.tobytes() for frame in surviving_frames(copy)}
            self.copies += 1
            self.sound += len(sound)
            try:
                clip = client.read(copy, on_damage="mask")
            except (iso.InvalidVideoError, iso.UnsupportedVideoError, iso.WorkerMemoryError):
                continue  # A broken header can name any codec, and ask for any amount.
            places = clip.indices[~clip.damaged]
            if not lists_its_frames(path):
                places = np.abs((clip.timestamps[places] + clip.info.start_time)[:, None] - times).argmin(
                    axis=1
                )
            frames = [frame.tobytes() for frame in clip.data[~clip.damaged]]
            wrong = {f for f, place in zip(frames, places, strict=True) if [f] != truth[place : place + 1]}
            self.silently_wrong += bool(wrong)
            self.misplaced += bool(wrong & known)
            self.kept += len(sound & set(frames))
        return self
