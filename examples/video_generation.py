"""Video generation: captioned segments of 81 frames at 16 fps, batched by aspect ratio.

Usage: python examples/video_generation.py LIST

The list is a CSV file with the columns path, start, end, caption, height and width.
"""

import csv
import math
import random
import sys

from torch.utils.data import BatchSampler, ConcatDataset, DataLoader, Subset, SubsetRandomSampler

import isolated_decode as iso
from isolated_decode.torch import ClipDataset, SkipErrors

SHAPES = [(480, 832), (640, 640), (832, 480)]


def bucket(file, shape, rows):
    clips = ClipDataset.from_list(
        file,
        iso.RandomClip(81, fps=16, short="raise"),
        start_column="start",
        end_column="end",
        keep=["caption"],
        size=iso.Cover(*shape),
        crop=shape,
        correct="all",
        layout="CTHW",
    )
    return SkipErrors(Subset(clips, rows))  # A bad or short segment is replaced from the same bucket.


def buckets(file):
    rows = {}
    with open(file, newline="", encoding="utf-8-sig") as text:
        for number, row in enumerate(csv.DictReader(text)):
            rows.setdefault(nearest_shape(float(row["height"]) / float(row["width"])), []).append(number)
    return ConcatDataset([bucket(file, shape, rows[shape]) for shape in rows])


def nearest_shape(ratio):
    return min(SHAPES, key=lambda shape: abs(math.log(shape[0] / shape[1] / ratio)))


def shuffled_batches(dataset, batch_size):
    ends = dataset.cumulative_sizes
    samplers = map(SubsetRandomSampler, map(range, [0, *ends], ends))
    batches = [batch for sampler in samplers for batch in BatchSampler(sampler, batch_size, drop_last=False)]
    return random.sample(batches, len(batches))


def main(file):
    dataset = buckets(file)
    for batch in DataLoader(dataset, batch_sampler=shuffled_batches(dataset, 2), num_workers=2):
        print(tuple(batch["video"].shape), batch["caption"])


if __name__ == "__main__":
    main(*sys.argv[1:])
