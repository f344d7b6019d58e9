"""Long videos with many damaged spots. `benchmarks/growth.py` has the times."""

import numpy as np
import psutil
import pytest

import isolated_decode as iso

from ..support.long_videos import FRAMES_PER_SPOT, GOP, damage, write_video
from ..support.videos import full_decode

_FRAMES = 1200  # More than one plan holds.


@pytest.mark.parametrize("extension", ["mp4", "mkv", "avi"])
@pytest.mark.one_in(2)
def test_just_the_damaged_gops_are_flagged(client, tmp_path, extension):
    whole = write_video(tmp_path / f"long.{extension}", _FRAMES)  # x264 may not encode it alike twice.
    path, frames = damage(whole), np.arange(_FRAMES)
    is_damaged = frames % FRAMES_PER_SPOT // GOP == 1
    clip = client.read(path, on_damage="mask")
    assert np.array_equal(clip.damaged, is_damaged)
    assert np.array_equal(clip.data[~is_damaged], full_decode(whole)[~is_damaged])
    with client.open(path, on_damage="nearest") as video:
        assert video.read([1126]).indices == [1124]
        assert video.read([1148]).indices == [1150]


@pytest.mark.slow
def test_a_damaged_spot_does_not_cost_another_read_of_the_index(tmp_path):
    def bytes_read_for_three_spots(frames):
        path = damage(write_video(tmp_path / f"{frames}.mp4", frames))
        with client.open(path, on_damage="mask") as video:
            worker = psutil.Process(client.stats().worker_pids[0])
            before = worker.io_counters().read_chars
            assert video.read(slice(3 * FRAMES_PER_SPOT)).damaged.sum() == 3 * GOP
            return worker.io_counters().read_chars - before

    with iso.Client(1, threads=1) as client:
        assert bytes_read_for_three_spots(10 * _FRAMES) < 1.2 * bytes_read_for_three_spots(_FRAMES)
