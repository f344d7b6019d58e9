"""Video generation: captioned segments of 81 frames at 16 fps, batched by aspect ratio.

Usage: python examples/video_generation.py LIST

The list is a CSV file with the columns path, start, end, caption, height and width. The last two must be
those of the picture as a person sees it: upright, and with square pixels.
"""

import math
import random
import sys

from torch.utils.data import BatchSampler, DataLoader, SubsetRandomSampler

import isolated_decode as iso
from isolated_decode.torch import ClipDataset, SkipErrors

SHAPES = [(480, 832), (640, 640), (832, 480)]


def nearest_shape(height, width):
    ratio = float(height) / float(width)
    return min(SHAPES, key=lambda shape: abs(math.log(shape[0] / shape[1] / ratio)))


def crop_for(info):
    return nearest_shape(info.height, info.width)


def size_for(info):
    return iso.Cover(*crop_for(info))


def dataset_and_buckets(file):
    clips = ClipDataset.from_list(
        file,
        iso.RandomClip(81, fps=16, short="raise"),
        start_column="start",
        end_column="end",
        keep=["caption", "height", "width"],
        size=size_for,
        crop=crop_for,
        correct="all",
        layout="CTHW",
    )
    buckets = list(map(nearest_shape, clips.columns["height"], clips.columns["width"]))
    # A bad or short segment is replaced from the same bucket.
    dataset = SkipErrors(clips, group=buckets.__getitem__)
    return dataset, buckets


class BucketBatches:
    """A batch sampler that fills each batch from one bucket, in a new order for each epoch."""

    def __init__(self, buckets, batch_size):
        rows = {}
        for index, bucket in enumerate(buckets):
            rows.setdefault(bucket, []).append(index)
        self.samplers = [BatchSampler(SubsetRandomSampler(some), batch_size, False) for some in rows.values()]

    def __len__(self):
        return sum(map(len, self.samplers))

    def __iter__(self):
        batches = [batch for sampler in self.samplers for batch in sampler]
        return iter(random.sample(batches, len(batches)))


def main(file):
    dataset, buckets = dataset_and_buckets(file)
    for batch in DataLoader(dataset, batch_sampler=BucketBatches(buckets, 2), num_workers=2):
        print(tuple(batch["video"].shape), batch["caption"])


if __name__ == "__main__":
    main(*sys.argv[1:])
