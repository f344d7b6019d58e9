"""Times training loops against each other, for `dataloader` and `views`.

Every contender gets one process or worker for each core, and reads files that it has not seen. They take
turns, so that a machine's drift touches all alike.
"""

import argparse
import os
import shutil
import time
from pathlib import Path

import torch
from torch.utils.data import ConcatDataset, DataLoader, Dataset

from isolated_decode.torch import ClipLoader, SkipErrors

CORES = len(os.sched_getaffinity(0))


def command_line(sizes):
    """Both benchmarks take the same options, since one make target runs them."""
    parser = argparse.ArgumentParser()
    parser.add_argument("sizes", nargs="*", type=sizes.get, help=f"any of {', '.join(sizes)}")
    parser.add_argument("--plain", action="store_true", help="resize the clips, and do not augment them")
    parser.add_argument("--quick", action="store_true", help="time only one turn")
    arguments = parser.parse_args()
    if None in arguments.sizes:
        parser.error(f"the sizes are {', '.join(sizes)}")
    arguments.sizes = arguments.sizes or list(sizes.values())
    return arguments


class Calls(Dataset):
    """A peer's dataset. Each job holds the arguments of one read."""

    def __init__(self, read, jobs):
        self.read, self.jobs = read, jobs

    def __len__(self):
        return len(self.jobs)

    def __getitem__(self, index):
        return {"video": self.read(*self.jobs[index])}


def through_dataloader(turns, batch_size):
    """`turns` are datasets of one length. The same DataLoader workers serve all, so none starts in a turn."""
    indices, length = [], len(turns[0])
    loader = DataLoader(
        ConcatDataset(turns), batch_size, sampler=indices, num_workers=CORES, persistent_workers=True
    )

    def batches(turn):
        indices[:] = range(turn * length, (turn + 1) * length)
        return loader

    return batches


def through_clip_loader(turns, batch_size):
    return lambda turn: ClipLoader(SkipErrors(turns[turn]), batch_size)


def copies(path, count, folder):
    return [str(shutil.copy(path, Path(folder, f"{n}{path.suffix}"))) for n in range(count)]


def race(contenders, paths, turns):
    """Return each contender's seconds, and the last sample of each of its turns. Turn 0 only warms up."""
    seconds, samples = dict.fromkeys(contenders, 0.0), {name: [] for name in contenders}
    for turn in range(turns):
        for name, batches in contenders.items():
            for path in paths:
                os.utime(path)  # So that no worker can use what it remembers of the file.
            started = time.perf_counter()
            for batch in batches(turn):
                video = batch["video"][-1]
            seconds[name] += time.perf_counter() - started if turn else 0
            samples[name].append(video.clone())
    return seconds, samples


def check_alike(samples, most=4):
    """Scalers differ a little. Another frame, box or flip differs by much more."""
    (first, expected), *others = samples.items()
    for name, videos in others:
        for video, same in zip(videos, expected, strict=True):
            difference = (video.float() - same.float()).abs().mean()
            assert difference < most, f"{name} and {first} differ by {difference:.1f} on average"


def resized(video, size):
    """Torch's fastest way, which is for uint8 with the channels last. It takes and returns THWC."""
    planes = video.permute(0, 3, 1, 2)
    return torch.nn.functional.interpolate(planes, size, mode="bilinear", antialias=True).permute(0, 2, 3, 1)


def decord_frames(path, frames, size=(-1, -1)):
    import decord

    decord.bridge.set_bridge("torch")  # It saves a copy.
    return decord.VideoReader(path, height=size[0], width=size[1], num_threads=1).get_batch(frames)


def torchcodec_frames(path, frames, transforms=None):
    from torchcodec.decoders import VideoDecoder

    mode = "exact" if path.endswith(".avi") else "approximate"  # The quicker one gives an AVI's wrong frames.
    decoder = VideoDecoder(
        path, dimension_order="NHWC", seek_mode=mode, num_ffmpeg_threads=1, transforms=transforms
    )
    return decoder.get_frames_at(frames).data
