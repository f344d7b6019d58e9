"""Video generation: captioned segments of up to 81 frames at 16 fps, batched by shape and length.

Usage: python examples/video_generation.py LIST

The list is a CSV file with the columns path, start, end and caption. With height and width, no video is
probed.
"""

import sys

from isolated_decode.torch import Buckets, ClipDataset, ClipLoader, SkipErrors


def loader(file):
    buckets = Buckets([(480, 832), (640, 640), (832, 480)], range(17, 82, 16), fps=16, batch_size=2)
    cut = {"start_column": "start", "end_column": "end"}
    clips = ClipDataset.from_list(file, buckets, **cut, keep=["caption"], correct="all", layout="CTHW")
    dataset = SkipErrors(clips)
    return ClipLoader(dataset, batch_sampler=buckets.sampler(dataset))


if __name__ == "__main__":
    for batch in loader(sys.argv[1]):
        print(tuple(batch["video"].shape), batch["caption"])
