"""What the usual test views cost: three crops of each of five clips, against one of each.

Usage: python -m benchmarks.views [small] [hd] [--quick]

The peers read the frames of all five clips in one call, scale them once, and cut the three crops from that.
"""

import tempfile

import numpy as np
import torch
from torchcodec.transforms import Resize

import isolated_decode as iso
from isolated_decode.torch import ClipDataset

from . import footage, loops
from .loops import CORES, decord_frames, resized, torchcodec_frames

LENGTH, STRIDE, SIDE, TURNS = 16, 4, 224, 3
TIMES, PLACES = (0, 0.25, 0.5, 0.75, 1), (0, 0.5, 1)
SIZES = {"small": (footage.SMALL, 3 * CORES), "hd": (footage.HD, CORES)}
LOADERS = {"ClipDataset in a DataLoader": loops.through_dataloader, "ClipLoader": loops.through_clip_loader}
PEERS = {
    "decord, its own resize": decord_frames,
    "decord, torch's resize": lambda path, frames, size: resized(decord_frames(path, frames), size),
    "torchcodec, its own resize": lambda path, frames, size: torchcodec_frames(path, frames, [Resize(size)]),
    "torchcodec, torch's resize": lambda path, frames, size: resized(torchcodec_frames(path, frames), size),
}


def views(places):
    return [
        iso.View(iso.ClipAt(time, LENGTH, STRIDE), size=SIDE, crop=iso.CropAt((SIDE, SIDE), place))
        for time in TIMES
        for place in places
    ]


def cropping(read):
    def cropped(path, clips, size):
        frames, places = clips.unique(return_inverse=True)  # Sorted, so that no peer has to seek back.
        video = read(path, frames.tolist(), size)
        lefts = [round(place * (size[1] - SIDE)) for place in PLACES]
        # Numpy's memory is faster to fill than torch's, since it comes in huge pages.
        result = torch.from_numpy(np.empty((len(clips), len(lefts), LENGTH, SIDE, SIDE, 3), np.uint8))
        for clip, wanted in enumerate(places.tolist()):
            for crop, left in enumerate(lefts):
                torch.stack([video[n, :, left : left + SIDE] for n in wanted], out=result[clip, crop])
        return result.flatten(0, 1)

    return cropped


def compare(size, paths, turns):
    clips = ClipDataset(paths, views([0.5]), keep=["indices"])[0]["indices"]
    scaled = iso.read(paths[0], 0, size=SIDE).data.shape[1:3]
    jobs = [(path, clips, scaled) for path in paths]
    contenders = {
        (name, 3): loops.through_dataloader([loops.Calls(cropping(read), jobs)] * turns, 1)
        for name, read in PEERS.items()
    }
    for name, through in LOADERS.items():
        for places in (PLACES, [0.5]):
            contenders[name, len(places)] = through([ClipDataset(paths, views(places))] * turns, 1)
    seconds, samples = loops.race(contenders, paths, turns)
    loops.check_alike({key: videos for key, videos in samples.items() if key[1] == 3})
    for name in LOADERS:
        loops.check_alike({name: samples[name, 1], "the middle crops": [v[1::3] for v in samples[name, 3]]})
    best_peer = min(seconds[name, 3] for name in PEERS)
    print(f"{size[0]}x{size[1]}, {CORES} cores, 5 x 3 views: videos per second, and times the best peer")
    for name in (*PEERS, *LOADERS):
        taken = seconds[name, 3]
        cost = f"   {taken / seconds[name, 1]:.2f} times the cost of 5 x 1" if name in LOADERS else ""
        print(f"  {name:32}{len(paths) * (turns - 1) / taken:7.2f}{best_peer / taken:7.2f}{cost}")


def main(arguments):
    iso.set_default_client(iso.Client(threads=1))
    for size, count in arguments.sizes:
        with tempfile.TemporaryDirectory() as folder:
            compare(size, loops.copies(footage.video(size), count, folder), 2 if arguments.quick else TURNS)


if __name__ == "__main__":
    main(loops.command_line(SIZES))
