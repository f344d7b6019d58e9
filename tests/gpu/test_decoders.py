"""Hardware decoders that serve one video after another, and several at once."""

import numpy as np
import pytest
import torch

import isolated_decode as iso

from ..corpus import barcode
from ..nvdec.conversions import HEIGHT, ORIENTATIONS, WIDTH
from ..support.encodes import pictures
from ..support.uncorrected import written, yuv_frames
from ..support.videos import numbers


def video(seed, codec="libx264", options=None, **keywords):
    frames = yuv_frames(pictures("natural", WIDTH, HEIGHT, 30, seed))
    return written(frames, codec, {"g": "20", **(options or {})}, **keywords)


@pytest.mark.parametrize("reuses", [True, False])
def test_each_of_a_run_of_clips_has_its_own_pixels(reuses):
    videos = [
        video(0, options={"refs": "1", "bf": "0"}, colorspace=1, matrix=ORIENTATIONS[3]),
        video(1, options={"crf": "35", "coder": "cavlc"}),
        video(2, options={"profile": "baseline"}, colorspace=9),
        video(3, options={"refs": "16"}, container="matroska"),
        *(video(seed, container="mpegts") for seed in (4, 5)),
        *(video(seed, "libx265", {"x265-params": "log-level=none"}) for seed in (6, 7)),
        *(video(seed, "libvpx-vp9", {"cpu-used": "5"}, container="webm", colorspace=seed) for seed in (1, 9)),
    ]
    with iso.Client(1, reuse_gpu_decoders=reuses) as client:
        for frames in ([25, 29], None, [0]):
            for each in videos:
                assert np.array_equal(
                    client.read(each, frames, device="cuda").data, client.read(each, frames).data
                )


@pytest.mark.parametrize("frames", [list(range(96)), list(range(10, 96, 12))], ids=["all", "sparse"])
def test_runs_side_by_side(client, frames):
    source = written(
        yuv_frames(barcode.draw(n, 1152, 768) for n in range(96)),
        "libx264",
        {"g": "12", "preset": "veryfast"},
    )
    clip = client.read(source, frames, device="cuda")
    assert numbers(clip.data) == frames
    assert np.array_equal(clip.data, client.read(source, frames).data)


def test_a_worker_stays_within_the_memory_that_the_default_assumes():
    torch.zeros(1, device="cuda")
    source = written(
        yuv_frames(pictures("screen", 1920, 1080, 8)) * 8, "libx264", {"g": "8", "preset": "veryfast"}
    )
    free = torch.cuda.mem_get_info()[0]
    with iso.Client(1) as client:
        for _ in range(5):
            client.read(source, size=64, device="cuda")
        assert free - torch.cuda.mem_get_info()[0] < 1 << 30
