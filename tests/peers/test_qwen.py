"""`examples/serve.py` samples and sizes as qwen-vl-utils does."""

import math
import random

import numpy as np
import pytest
from qwen_vl_utils import vision_process

import isolated_decode as iso
from examples.serve import qwen_frames, qwen_size
from isolated_decode.geometry import sendable_size
from isolated_decode_worker.wire.placement import _resized

from ..support.videos import encode


@pytest.mark.parametrize(
    ("count", "rate", "height", "width"),
    [(100, 25, 128, 192), (3, 30, 360, 640), (47, 12, 720, 1280), (20, 1, 1920, 1080), (450, 1, 480, 854)],
)
def test_the_frames_and_the_size_are_qwens(client, tmp_path, monkeypatch, count, rate, height, width):
    pictures = [np.zeros((height, width, 3), np.uint8)] * count
    path = encode(tmp_path / "video.mp4", pictures, rate=rate, options={"preset": "ultrafast"})
    monkeypatch.setattr(vision_process, "get_video_reader_backend", lambda: "decord")
    theirs, metadata = vision_process.fetch_video({"video": str(path)}, return_video_metadata=True)
    ours = client.read(path, qwen_frames, size=qwen_size, layout="TCHW")
    assert ours.indices.tolist() == list(metadata["frames_indices"])
    assert ours.data.shape == theirs.shape


def test_a_fit_with_a_minimum_is_smart_resize_wherever_that_keeps_the_bounds():
    draw = random.Random(0)
    for _ in range(5000):
        height, width, factor = draw.randrange(30, 2200), draw.randrange(30, 4000), draw.choice([28, 32])
        least = draw.randrange(4, 200) * factor**2
        most = least + draw.randrange(800) * factor**2
        theirs = vision_process.smart_resize(height, width, factor, least, most)
        ours = _resized(
            height, width, sendable_size(iso.Fit(min_pixels=least, max_pixels=most, multiple_of=factor))
        )
        assert 0 < math.prod(ours) <= most
        assert ours == theirs or not 0 < math.prod(theirs) <= most
