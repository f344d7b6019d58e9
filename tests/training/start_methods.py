"""Reads in DataLoader workers of every kind, and prints what happened as JSON.

It is a program of its own because spawn and forkserver leave helper processes behind.
"""

import json
import multiprocessing
import sys
import traceback

import psutil
import torch
from torch.utils.data import DataLoader, Dataset

import isolated_decode as iso
from isolated_decode.torch import ClipDataset, SkipErrors

from ..corpus import PLAIN
from ..support.videos import numbers

BATCHES = 4


def private_bytes():
    return psutil.Process().memory_full_info().uss


class OwnDataset(Dataset):
    """Its client and its reader have workers before any DataLoader does."""

    def __init__(self):
        self.client = iso.Client()
        self.reader = self.client.open(PLAIN)
        self.million = SkipErrors(ClipDataset([f"/videos/{n:040}.mp4" for n in range(1_000_000)], 0))
        iso.probe(PLAIN)

    def __len__(self):
        return BATCHES

    def __getitem__(self, index):
        if index == "absent":
            return iso.read("absent.mp4")
        if index == "million":
            sources, before = self.million.dataset.sources, private_bytes()
            assert all(sources[n].endswith(f"{n}.mp4") for n in range(0, len(sources), 200))
            return private_bytes() - before, before
        clips = [iso.read(PLAIN, iso.RandomClip(1), size=64) for _ in range(3)]
        assert all(numbers(clip.data) == clip.indices.tolist() for clip in clips)
        return {
            "drawn": [int(clip.indices[0]) for clip in clips],
            "shown": numbers([self.reader[index], self.client.read(PLAIN, index).data[0]]),
        }


def observe(dataset, method, persistent):
    workers = {"num_workers": 2, "multiprocessing_context": method} if method else {}
    keys = [*range(BATCHES), "million", "absent"]
    loader = DataLoader(dataset, None, sampler=keys, persistent_workers=persistent, **workers)
    torch.manual_seed(0)
    epochs = []
    # Each new spawned worker takes seconds to import torch.
    for _ in range(1 if method == "spawn" and not persistent else 2):
        samples = iter(loader)
        epochs.append([next(samples) for _ in range(BATCHES)])
        growth, private = next(samples)
        try:
            next(samples)
        except iso.VideoError as error:
            failure = [type(error).__name__, str(error)]
            # Else the iterator ends up in a cycle, and torch then waits 5 s for each of its workers.
            traceback.clear_frames(error.__traceback__)
        assert next(samples, None) is None
    return {"epochs": epochs, "growth": growth, "private": private, "error": failure}


def main():
    multiprocessing.set_forkserver_preload(["torch", "av", "isolated_decode.torch"])
    dataset = OwnDataset()
    cases = [(None, False), *((method, kept) for method in sys.argv[1:] for kept in (False, True))]
    print(json.dumps({f"{method} {kept}": observe(dataset, method, kept) for method, kept in cases}))
