"""Clips per second in a training loop, against decord and torchcodec in-process.

Usage: python -m benchmarks.dataloader [ucf101] [ssv2] [small] [hd] [--plain] [--quick]

Each clip gets a random resized crop and a flip, or with --plain only a resize. All contenders take the same
frames, boxes and flips. For a fair result, give torchcodec the FFmpeg version that PyAV has.
"""

import tempfile
from collections.abc import Callable
from typing import NamedTuple

import cv2
import torch
from torchcodec.transforms import RandomCrop, Resize

import isolated_decode as iso
from isolated_decode.torch import ClipDataset

from . import footage, loops
from .loops import CORES, decord_frames, resized, torchcodec_frames

LENGTH, SIDE, BATCH = 16, 224, 4
SHAPE = (SIDE, SIDE)


class Corpus(NamedTuple):
    make_file: Callable
    size: tuple
    batches: int  # For each core, in each turn.
    stride: int = 4
    # A clip costs more the further it starts from a keyframe, so the starts are spread evenly, not drawn.
    starts: tuple = (0, 30, 90, 150, 210)  # The first only warms up.


SIZES = {
    "ucf101": Corpus(footage.like_ucf101, (320, 240), 12, 2, (0, 24, 57, 90, 123)),
    "ssv2": Corpus(lambda: footage.video((426, 240), 4, "vp9", rate=12), (426, 240), 6, 2, (0, 2, 6, 10, 14)),
    "small": Corpus(lambda: footage.video(footage.SMALL), footage.SMALL, 4),
    "hd": Corpus(lambda: footage.video(footage.HD), footage.HD, 1),
}
AUGMENTED = {"crop": iso.RandomResizedCrop(SHAPE), "flip": 0.5}


class CropAtBox(RandomCrop):
    """torchcodec's RandomCrop, at the place that the others use."""

    def __init__(self, box):
        super().__init__(box[2:])
        self.top, self.left = box[:2]

    def _make_transform_spec(self, input_dims):
        return f"crop, {self.size[0]}, {self.size[1]}, {self.left}, {self.top}"


def cut(video, top, left, height, width):
    return video[:, top : top + height, left : left + width]


def decord_with_its_resize(path, frames, box, whole):
    """decord cannot crop, so it scales the whole frame until the box has the size that is wanted."""
    down, across = SIDE / box[2], SIDE / box[3]
    height, width = round(whole[0] * down), round(whole[1] * across)
    top, left = min(round(box[0] * down), height - SIDE), min(round(box[1] * across), width - SIDE)
    return cut(decord_frames(path, frames, (height, width)), top, left, *SHAPE)


def decord_with_torchs_resize(path, frames, box, whole):
    return resized(cut(decord_frames(path, frames), *box), SHAPE)


def torchcodec_with_its_resize(path, frames, box, whole):
    crop = [] if box[2:] == whole else [CropAtBox(box)]
    return torchcodec_frames(path, frames, [*crop, Resize(SHAPE)])


def torchcodec_with_torchs_resize(path, frames, box, whole):
    return resized(cut(torchcodec_frames(path, frames), *box), SHAPE)


PEERS = {
    "decord, its own resize": decord_with_its_resize,
    "decord, torch's resize": decord_with_torchs_resize,
    "torchcodec, its own resize": torchcodec_with_its_resize,
    "torchcodec, torch's resize": torchcodec_with_torchs_resize,
}


def flipping(read):
    def flipped(is_flipped, *job):
        video = read(*job)
        if not is_flipped:
            return video
        rows = video.numpy().reshape(-1, SIDE, 3)
        return torch.from_numpy(cv2.flip(rows, 1)).view(video.shape)  # Ten times as fast as torch's flip.

    return flipped


def frames_from(start, stride):
    return list(range(start, start + LENGTH * stride, stride))


def jobs_like_ours(paths, start, corpus, options):
    """The peers are told what the library draws for each sample."""
    draws = ClipDataset(paths, [0], seed=start, keep=["box", "flipped"], **options)
    return [
        (
            bool(sample["flipped"]),
            path,
            frames_from(start, corpus.stride),
            tuple(sample["box"].tolist()),
            corpus.size[::-1],
        )
        for path, sample in zip(paths, draws, strict=True)
    ]


def compare(corpus, paths, starts, options):
    ours = [ClipDataset(paths, frames_from(start, corpus.stride), seed=start, **options) for start in starts]
    jobs = [jobs_like_ours(paths, start, corpus, options) for start in starts]
    contenders = {
        name: loops.through_dataloader([loops.Calls(flipping(read), some) for some in jobs], BATCH)
        for name, read in PEERS.items()
    }
    contenders["ClipDataset in a DataLoader"] = loops.through_dataloader(ours, BATCH)
    contenders["ClipLoader"] = loops.through_clip_loader(ours, BATCH)
    seconds, samples = loops.race(contenders, paths, len(starts))
    if options is AUGMENTED:  # A box that is cut out after scaling lies up to a pixel off.
        loops.check_alike({name: samples[name] for name in ("decord, its own resize", "ClipLoader")}, most=10)
        del samples["decord, its own resize"]
    loops.check_alike(samples)
    best_peer = min(seconds[name] for name in PEERS)
    print(f"{corpus.make_file().name}, {CORES} cores: clips per second, and times the best peer")
    for name, taken in seconds.items():
        print(f"  {name:32}{len(paths) * len(starts[1:]) / taken:7.1f}{best_peer / taken:7.2f}")


def main(arguments):
    cv2.setNumThreads(1)
    iso.set_default_client(iso.Client(threads=1))
    options = {"size": SHAPE} if arguments.plain else AUGMENTED
    for corpus in arguments.sizes:
        with tempfile.TemporaryDirectory() as folder:
            paths = loops.copies(corpus.make_file(), corpus.batches * BATCH * CORES, folder)
            compare(corpus, paths, corpus.starts[:2] if arguments.quick else corpus.starts, options)


if __name__ == "__main__":
    main(loops.command_line(SIZES))
