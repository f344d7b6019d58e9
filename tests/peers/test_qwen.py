"""`examples/serve.py` samples and sizes as qwen-vl-utils does."""

import numpy as np
import pytest
from qwen_vl_utils import vision_process

from examples.serve import qwen_frames, qwen_size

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
