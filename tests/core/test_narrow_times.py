"""Times that come as float32, float16 or bfloat16."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import isolated_decode as iso

from ..corpus import PLAIN
from ..support.slow import slow


class ThirtyFps:
    def __init__(self, seconds):
        self.timestamps = np.arange(30 * seconds) / 30
        self.info = SimpleNamespace(duration=seconds)

    def __len__(self):
        return len(self.timestamps)


@pytest.mark.parametrize(
    ("seconds", "narrow"),
    [
        slow(3600, lambda times: times.astype(np.float32)),
        slow(3600, lambda times: torch.arange(len(times)) * (1 / 30)),
        (120, lambda times: times.astype(np.float32)),
        (120, lambda times: torch.arange(len(times)) * (1 / 30)),
        (60, lambda times: torch.linspace(0, times[-1], len(times))),
        (20, lambda times: list(times.astype(np.float32))),
        (20, lambda times: iter(torch.tensor(times, dtype=torch.float32))),
        (60, lambda times: times.astype(np.float16)),
        (8, lambda times: torch.tensor(times).bfloat16()),
    ],
)
def test_a_frames_own_time_selects_it(seconds, narrow):
    video = ThirtyFps(seconds)
    selection = pickle.loads(pickle.dumps(iso.AtTimes(narrow(video.timestamps))))
    assert np.array_equal(selection(video), np.arange(len(video)))


@pytest.mark.parametrize(
    ("dtype", "seconds", "early"),
    [slow(np.float32, 3600, 0.001), (np.float32, 8, 1e-5), (np.float16, 8, 0.005)],
)
def test_a_time_that_is_clearly_earlier_selects_the_frame_before(dtype, seconds, early):
    video = ThirtyFps(seconds)
    selection = iso.AtTimes((video.timestamps[1:] - early).astype(dtype))
    assert np.array_equal(selection(video), np.arange(len(video) - 1))


def test_a_type_that_is_coarser_than_the_frames_does_not_run_ahead():
    assert iso.AtTimes(torch.tensor([64, 100]).bfloat16())(ThirtyFps(200)).tolist() == [1920, 3000]


def test_float64_gets_no_allowance():
    early = float(np.float32(304 / 30))
    assert iso.AtTimes([early, np.float64(early), np.float32(early)])(ThirtyFps(20)).tolist() == [
        303,
        303,
        304,
    ]


@pytest.mark.parametrize("narrow", [np.float32, torch.tensor, lambda time: np.array(time, np.float32)])
def test_ranges_and_rates_mean_what_they_do_in_float64(narrow):
    video = ThirtyFps(60)
    for frame in range(0, 1700, 7):
        start, end = frame / 30, (frame + 9) / 30
        for make in (
            iso.Between,
            lambda start, end: iso.Uniform(4, start=start, end=end),
            lambda start, end: iso.AtRate(10, start=start, end=end),
            lambda start, end: iso.AtRate(1, start=start, end=end, min_frames=3),
        ):
            assert np.array_equal(make(narrow(start), narrow(end))(video), make(start, end)(video))
    for fps in (0.1, 0.3, 30 / 7, 29.97):
        assert np.array_equal(iso.AtRate(narrow(fps))(video), iso.AtRate(fps)(video))


def test_the_end_of_the_video_is_in_range(client):
    assert client.read(PLAIN, iso.AtTimes(torch.tensor([3.96, 4]))).indices.tolist() == [99, 99]
    video = ThirtyFps(20)
    video.info.duration = 20.1
    assert iso.AtTimes(np.float32(20.1))(video).tolist() == [599]


def test_selections_stay_plain_values():
    assert repr(iso.AtTimes(torch.tensor([0.5]))) == "AtTimes(seconds=(0.5,), nearest=False, tolerance=None)"
    assert {iso.AtTimes(np.float32(0.5)), iso.AtTimes(0.5)} == {iso.AtTimes([0.5])}
    assert {iso.Between(torch.tensor(0.5), None)} == {iso.Between(0.5, None)}
    for time in (torch.tensor(True), torch.tensor([1.0, 2.0]), np.array("1")):
        with pytest.raises(TypeError, match="start must be a number"):
            iso.Between(time, None)
