"""Robot learning: for each logged step, the camera's frames at that moment and just before it.

Usage: python examples/robot_frames.py STEPS

STEPS has a line of JSON for each step: {"video": "episode_0.mp4", "timestamp": 1.5, "action": [0, 1]}.
"""

import json
import sys
from pathlib import Path

import torch
from torch.utils.data import DataLoader

import isolated_decode as iso
from isolated_decode.torch import ClipDataset

HISTORY = 0.2  # Seconds.
TOLERANCE = 0.001  # How far a logged time may be from its frame's.


def dataset(folder, steps):
    steps = [step for step in steps if step["timestamp"] > HISTORY - TOLERANCE]
    # Each step is a segment that starts at the oldest frame it needs, so one selection serves all steps.
    windows = [
        iso.Segment(folder / s["video"], s["timestamp"] - HISTORY - TOLERANCE, s["timestamp"] + TOLERANCE)
        for s in steps
    ]
    frames = iso.AtTimes([0, HISTORY / 2, HISTORY], nearest=True, tolerance=2 * TOLERANCE)
    actions = torch.tensor([step["action"] for step in steps])
    return ClipDataset(windows, frames, labels=actions, size=96, crop=iso.RandomCrop((84, 84)), layout="TCHW")


def main(file):
    with open(file) as lines:
        steps = dataset(Path(file).parent, map(json.loads, lines))
    for batch in DataLoader(steps, batch_size=32, shuffle=True, num_workers=2):
        print(tuple(batch["video"].shape), tuple(batch["label"].shape))


if __name__ == "__main__":
    main(*sys.argv[1:])
