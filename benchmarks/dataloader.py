"""Clips per second in a training loop, against decord and torchcodec in-process.

Usage: python -m benchmarks.dataloader [small] [hd]

It needs decord and torchcodec. For a fair result, give torchcodec the FFmpeg version that PyAV has.
Every contender gets one process or worker for each core, and reads the same frames of files that it has not
seen. They take turns, so that a machine's drift touches all alike.
"""

import functools
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import torch
from torch.utils.data import DataLoader, Dataset

import isolated_decode as iso
from isolated_decode.torch import ClipDataset, ClipLoader, SkipErrors

from . import footage

LENGTH, STRIDE, SIDE, BATCH = 16, 4, 224, 4
# A clip costs more the further it starts from a keyframe, so the starts are spread evenly, not drawn.
STARTS = range(20, 240, 40)
CORES = len(os.sched_getaffinity(0))
SIZES = {"small": (footage.SMALL, 24 * CORES), "hd": (footage.HD, BATCH * CORES)}


def with_decord(path, frames):
    import decord

    reader = decord.VideoReader(path, width=SIDE, height=SIDE, num_threads=1)
    return torch.from_numpy(reader.get_batch(frames).asnumpy())


def with_torchcodec(path, frames, *, resizes):
    from torchcodec.decoders import VideoDecoder
    from torchcodec.transforms import Resize

    transforms = [Resize((SIDE, SIDE))] if resizes else None
    decoder = VideoDecoder(path, seek_mode="approximate", num_ffmpeg_threads=1, transforms=transforms)
    video = decoder.get_frames_at(frames).data
    if not resizes:
        video = torch.nn.functional.interpolate(video, (SIDE, SIDE), mode="bilinear", antialias=True)
    return video.permute(0, 2, 3, 1)


def with_isolation(path, frames):
    return iso.read(path, frames, size=(SIDE, SIDE), output="torch").data


PEERS = {
    "decord": with_decord,
    "torchcodec, its own resize": functools.partial(with_torchcodec, resizes=True),
    "torchcodec, torch's resize": functools.partial(with_torchcodec, resizes=False),
}


class Clips(Dataset):
    def __init__(self, read):
        self.read = read

    def __getitem__(self, key):
        return {"video": self.read(*key)}


class ThroughDataLoader:
    def __init__(self, read):
        self.keys = []
        self.loader = DataLoader(
            Clips(read), BATCH, sampler=self.keys, num_workers=CORES, persistent_workers=True
        )

    def __call__(self, paths, frames):
        self.keys[:] = [(path, frames) for path in paths]
        return self.loader


def through_clip_loader(paths, frames):
    return ClipLoader(SkipErrors(ClipDataset(paths, frames, size=(SIDE, SIDE))), BATCH)


def timed_pass(contender, paths, start):
    for path in paths:
        os.utime(path)  # So that no worker can use what it remembers of the file.
    started = time.perf_counter()
    for batch in contender(paths, list(range(start, start + LENGTH * STRIDE, STRIDE))):
        video = batch["video"][-1]
    return time.perf_counter() - started, video.float()


def compare(contenders, size, count, folder):
    paths = [str(shutil.copy(footage.video(size), Path(folder, f"{n}.mp4"))) for n in range(count)]
    seconds = dict.fromkeys(contenders, 0.0)
    for contender in contenders.values():
        timed_pass(contender, paths[: BATCH * CORES], 0)
    for start in STARTS:
        videos = []
        for name, contender in contenders.items():
            taken, video = timed_pass(contender, paths, start)
            seconds[name] += taken
            videos.append(video)
        assert all((video - videos[0]).abs().mean() < 4 for video in videos), "the frames differ"
    best_peer = min(seconds[name] for name in PEERS)
    print(f"{size[0]}x{size[1]}, {CORES} cores: clips per second, and times the better peer")
    for name, taken in seconds.items():
        print(f"  {name:32}{count * len(STARTS) / taken:7.1f}{best_peer / taken:7.2f}")


def main():
    iso.set_default_client(iso.Client(threads=1))
    readers = {**PEERS, "isolated_decode in a DataLoader": with_isolation}
    contenders = {name: ThroughDataLoader(read) for name, read in readers.items()}
    contenders["ClipLoader"] = through_clip_loader
    for name in sys.argv[1:] or SIZES:
        with tempfile.TemporaryDirectory() as folder:
            compare(contenders, *SIZES[name], folder)


if __name__ == "__main__":
    main()
