"""Streams that NVDEC can take must stay on it."""

import numpy as np
import pytest

from ..corpus import FILES, MORE
from ..support.slow import slow
from .stand_in import driver
from .unstated_depth import without_reorder_depth

MORE_AV1 = ["av1.webm", "av1_hierarchy.mp4", "av1_rav1e.mp4", "av1_screen_content.mkv"]


def check_stays_on_nvdec(client, path):
    whole = client.read(path, device="cuda")
    assert (whole.decoder, whole.fallback_reason) == ("nvdec", None)
    assert driver(client)["pictures"] >= len(whole.data)
    for frames in ([-1], [1, len(whole.data) // 2]):
        clip = client.read(path, frames, device="cuda")
        assert (clip.decoder, clip.fallback_reason) == ("nvdec", None)
        assert np.array_equal(clip.data, whole.data[frames])


@pytest.mark.parametrize(
    "path", [FILES / "av1.mp4", *(slow(MORE / name) for name in MORE_AV1)], ids=lambda path: path.name
)
def test_av1_reaches_a_gpu_that_has_it(gpu_client, monkeypatch, path):
    monkeypatch.setenv("CUDA_STAND_IN_HAS_AV1", "1")
    check_stays_on_nvdec(gpu_client, path)


@pytest.mark.parametrize("suffix", [".mkv", slow(".mp4"), slow(".ts")])
def test_h264_that_does_not_state_its_reorder_depth(gpu_client, tmp_path, suffix):
    check_stays_on_nvdec(gpu_client, without_reorder_depth(tmp_path, suffix))


@pytest.mark.slow
def test_the_depth_leaves_surfaces_for_an_edited_stream(gpu_client):
    check_stays_on_nvdec(gpu_client, FILES / "editlist_two_spans.mp4")
