"""Builds torchvision's video datasets over good and bad files: `build_datasets.py FOLDER START_METHOD`.

With EARLY set, torchvision is imported before `install`.
"""

import multiprocessing
import os
import sys
from pathlib import Path

import pytest
import torch

import isolated_decode as iso
from isolated_decode import compat

if os.environ.get("EARLY"):
    import torchvision  # noqa: F401
compat.install()


def main(folder, start_method):
    import torchvision
    from torchvision.datasets import HMDB51, UCF101, Kinetics
    from torchvision.datasets.video_utils import VideoClips

    multiprocessing.set_start_method(start_method)
    videos, lists = folder / "train", folder / "lists"
    paths = sorted(map(str, videos.glob("*/*")))
    clips = {"frames_per_clip": 10, "step_between_clips": 10}
    with pytest.warns(RuntimeWarning, match="gives no clips"):
        datasets = [Kinetics(folder, **clips, num_workers=0)]
    datasets += [UCF101(videos, lists, **clips, num_workers=0), HMDB51(videos, lists, **clips, num_workers=1)]
    datasets.append(Kinetics(folder, **clips, frame_rate=15, num_workers=1))
    assert len(VideoClips(paths, 10, 10, num_workers=2)) == 10
    assert all(isinstance(dataset[1][0], torch.Tensor) and len(dataset[1][0]) == 10 for dataset in datasets)
    with pytest.raises(iso.InvalidVideoError):
        torchvision.io.read_video_timestamps(paths[0])

    sys.executable = "/absent/python"
    iso.set_default_client(iso.Client())
    with pytest.raises(iso.SetupError):
        VideoClips(paths)
    print(torchvision.__version__[:4], *map(len, datasets))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
