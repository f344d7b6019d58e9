"""Reads a LeRobot data set alone and then under `install()`, and compares. Usage: FOLDER."""

import os
import pickle
import shutil
import sys
import time
from pathlib import Path

import av
import numpy as np
import psutil
import pytest
import torch
from lerobot.datasets import LeRobotDataset, StreamingLeRobotDataset, decode_video_frames
from lerobot.datasets.video_utils import FrameTimestampError

import isolated_decode as iso
from isolated_decode import compat
from isolated_decode.torch import SkipErrors

from .robots import CAMERAS, DEPTH, RATE, record
from .side_by_side import assert_same


def samples(root):
    history = {CAMERAS[0]: [-2 / RATE, 0], DEPTH: [-1 / RATE, 0]}
    found = {}
    for backend in ("torchcodec", "pyav"):
        options = {"delta_timestamps": history, "video_backend": backend}
        found[backend] = [LeRobotDataset("local/robot", root, **options)[index] for index in (0, 7, 12, 23)]
        found[f"{backend}, uint8"] = LeRobotDataset("local/robot", root, return_uint8=True, **options)[13]
        stream = StreamingLeRobotDataset("local/robot", root, shuffle=False, **options)
        found[f"{backend}, streamed"] = sorted(stream, key=lambda sample: sample["index"])[::5]
    return found


def depth_in_other_formats(folder):
    codes = np.linspace(0, 4095, 64 * 64).astype(np.uint16).reshape(64, 64)
    for stored in ("yuv420p12le", "yuv420p", "gray16le", "gray10le"):
        if not (path := folder / f"{stored}.nut").exists():
            with av.open(path, "w") as file:
                stream = file.add_stream("ffv1", RATE, width=64, height=64, pix_fmt=stored)
                file.mux([*stream.encode(av.VideoFrame.from_ndarray(codes, "gray12le")), *stream.encode()])
        yield decode_video_frames(path, [0.0], 1e-4, is_depth=True).numpy().astype(int)


def check_the_errors(root, video):
    for backend in ("torchcodec", "pyav"):
        with pytest.raises(FrameTimestampError, match="tolerance") as caught:
            decode_video_frames(video, [0.5 / RATE], 1e-4, backend)
        assert isinstance(pickle.loads(pickle.dumps(caught.value)), iso.VideoError)
    dataset = LeRobotDataset("local/robot", root)
    loader = torch.utils.data.DataLoader(SkipErrors(dataset), batch_size=8, num_workers=1)
    assert [len(batch[DEPTH]) for batch in loader] == [8, 8, 8]
    dataset[0]
    good = video.read_bytes()
    video.write_text("<html>Not found</html>")
    with pytest.raises(iso.InvalidVideoError):
        dataset[0]
    video.write_bytes(good)
    dataset[0]


def check_the_memory(client, video, folder):
    def memory_after(numbers):
        for number in numbers:
            decode_video_frames(shutil.copy(video, folder / f"{number}.mp4"), [0.0], 1e-4)
        time.sleep(2)  # An idle worker gives back what malloc holds but does not use.
        processes = map(psutil.Process, [os.getpid(), *client.stats().worker_pids])
        return np.sum([(process.memory_info().rss, process.num_fds()) for process in processes], axis=0)

    filled = memory_after(range(200))
    grown_bytes, more_descriptors = memory_after(range(200, 600)) - filled
    assert grown_bytes < 16 << 20, grown_bytes
    assert more_descriptors <= 0, more_descriptors


def main(folder):
    assert av.__version__.startswith("15.")
    rows, columns, channels = np.ogrid[:64, :96, :3]
    pictures = [(rows + columns + 20 * channels + 2 * number).astype(np.uint8) for number in range(24)]
    record(root := folder / "robot", [pictures[:12], pictures[12:]], CAMERAS[:2], has_depth=True)
    theirs, depths = samples(root), list(depth_in_other_formats(folder))
    compat.install()
    iso.set_default_client(client := iso.Client(1))
    av.open = None
    assert_same(samples(root), theirs)
    np.testing.assert_allclose(list(depth_in_other_formats(folder)), depths, atol=1)
    assert client.stats().requests > 100
    video = next((root / "videos" / CAMERAS[0]).rglob("*.mp4"))
    check_the_errors(root, video)
    check_the_memory(client, video, folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
