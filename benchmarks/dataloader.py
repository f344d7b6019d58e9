"""Clips per second in a training loop, against decord and torchcodec in-process.

Usage: python -m benchmarks.dataloader [small] [hd] [--plain] [--quick]

Each clip gets a random resized crop and a flip, or with --plain only a resize. All contenders take the same
frames, boxes and flips. For a fair result, give torchcodec the FFmpeg version that PyAV has.
"""

import tempfile

import cv2
import torch
from torchcodec.transforms import RandomCrop, Resize

import isolated_decode as iso
from isolated_decode.torch import ClipDataset

from . import footage, loops
from .loops import CORES, decord_frames, resized, torchcodec_frames

LENGTH, STRIDE, SIDE, BATCH = 16, 4, 224, 4
SHAPE = (SIDE, SIDE)
# A clip costs more the further it starts from a keyframe, so the starts are spread evenly, not drawn.
STARTS = (0, 30, 90, 150, 210)  # The first only warms up.
SIZES = {"small": (footage.SMALL, 4 * BATCH * CORES), "hd": (footage.HD, BATCH * CORES)}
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


def frames_from(start):
    return list(range(start, start + LENGTH * STRIDE, STRIDE))


def jobs_like_ours(paths, start, size, options):
    """The peers are told what the library draws for each sample."""
    draws = ClipDataset(paths, [0], seed=start, keep=["box", "flipped"], **options)
    return [
        (bool(sample["flipped"]), path, frames_from(start), tuple(sample["box"].tolist()), size[::-1])
        for path, sample in zip(paths, draws, strict=True)
    ]


def compare(size, paths, starts, options):
    ours = [ClipDataset(paths, frames_from(start), seed=start, **options) for start in starts]
    jobs = [jobs_like_ours(paths, start, size, options) for start in starts]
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
    print(f"{size[0]}x{size[1]}, {CORES} cores: clips per second, and times the best peer")
    for name, taken in seconds.items():
        print(f"  {name:32}{len(paths) * len(starts[1:]) / taken:7.1f}{best_peer / taken:7.2f}")


def main(arguments):
    cv2.setNumThreads(1)
    iso.set_default_client(iso.Client(threads=1))
    options = {"size": SHAPE} if arguments.plain else AUGMENTED
    for size, count in arguments.sizes:
        with tempfile.TemporaryDirectory() as folder:
            starts = STARTS[:2] if arguments.quick else STARTS
            compare(size, loops.copies(size, count, folder), starts, options)


if __name__ == "__main__":
    main(loops.command_line(SIZES))
