"""Decode in a Ray Data pipeline. A bad video becomes a row with an error, and Ray sees no crash to retry.

Usage: python examples/ray_data.py VIDEO...

It uses the cluster in RAY_ADDRESS, or else starts one.
"""

import sys

import numpy as np
import ray

import isolated_decode as iso


class Decode:
    def __init__(self):
        self.client = iso.Client(1, threads=1)  # Ray already shares out the cores.

    def __call__(self, row):
        try:
            frames = self.client.read(row["path"], iso.Uniform(8), size=(224, 224)).data
        except iso.VideoError as error:
            return {**row, "frames": np.zeros((0, 224, 224, 3), np.uint8), "error": str(error)}
        return {**row, "frames": frames, "error": ""}


if __name__ == "__main__":
    paths = ray.data.from_items([{"path": path} for path in sys.argv[1:]])
    for row in paths.map(Decode, compute=ray.data.ActorPoolStrategy(size=2)).iter_rows():
        print(f"{len(row['frames'])} frames from {row['path']}", row["error"])
