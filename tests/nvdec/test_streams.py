"""Streams that NVDEC can take must stay on it."""

import av
import numpy as np
import pytest

from ..corpus import FILES, MORE, PLAIN
from ..support.slow import slow
from ..support.uncorrected import written
from .stand_in import Fault, driver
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


def test_motion_jpeg_keeps_its_colour(gpu_client):
    for layout in "yuvj420p", "yuvj422p", "yuvj444p":
        video = written([av.VideoFrame(128, 112, "rgb24").reformat(format=layout)], "mjpeg", container="avi")
        clip = gpu_client.read(video, device="cuda")
        assert clip.decoder == ("software" if layout == "yuvj444p" else "nvdec")  # FFmpeg has NV16 for 4:2:2.
        assert clip.decoder == "nvdec" or f"would reduce {layout} to nv12" in clip.fallback_reason


def test_a_context_that_fails_is_named(gpu_client):
    driver(gpu_client, Fault.REFUSE_CONTEXT)
    assert "cuDevicePrimaryCtxRetain" in gpu_client.read(PLAIN, 0, device="cuda").fallback_reason
