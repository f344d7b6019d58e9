"""Run by torchrun. Rank 1 gets every bad file, and each step waits for the other rank."""

import datetime
import json
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler

from isolated_decode.torch import ClipDataset, ClipLoader, SkipErrors

from .clips import CLIP, starts_of


def main(folder):
    clips = ClipDataset.from_list(folder / "train.csv", CLIP)
    dataset = SkipErrors(clips, max_tries=20, quarantine=folder / "quarantine.jsonl")
    own = ClipLoader(dataset, 2)
    dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=60))
    sampler = DistributedSampler(dataset, shuffle=False)
    steps = []
    for loader in (DataLoader(dataset, 2, sampler=sampler, num_workers=1), own):
        steps.append([])
        for batch in loader:
            clips_in_step = torch.tensor(len(starts_of(batch, clips.labels)))
            dist.all_reduce(clips_in_step)
            steps[-1].append([int(clips_in_step), batch["index"].tolist()])
    (folder / f"{dist.get_rank()}.json").write_text(json.dumps(steps))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
