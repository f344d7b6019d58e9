"""Times that have been through float32, float16 or bfloat16, or were printed."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import isolated_decode as iso

from ..corpus import PLAIN
from ..support import audio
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


class AtFps(ThirtyFps):
    def __init__(self, fps, frames=30_000):
        self.timestamps = np.arange(frames) / fps
        self.info = SimpleNamespace(duration=frames / fps)


JOURNEYS = {
    "float32, then a list": lambda time: float(np.float32(time)),
    "three decimals": lambda time: float(f"{time:.3f}"),
    "four decimals": lambda time: float(f"{time:.4f}"),
    "six decimals": lambda time: float(f"{time:.6f}"),
    "a time code": lambda time: 60 * (time // 60) + float(f"{time % 60:.3f}"),
    "printed, then float32": lambda time: float(np.float32(f"{time:.3f}")),
    "float32, then six decimals": lambda time: float(f"{np.float32(time):.6f}"),
    "float32, then its shortest form": lambda time: float(str(np.float32(time))),
}


@pytest.mark.parametrize("journey", JOURNEYS.values(), ids=JOURNEYS)
@pytest.mark.parametrize("fps", [24000 / 1001, 30000 / 1001, 30, 240, 960, 1000])
def test_a_time_that_was_printed_or_narrowed_chooses_its_own_frame(fps, journey):
    video, frames = AtFps(fps), [*range(40), *range(40, 29_990, 97)]
    times = [journey(video.timestamps[frame]) for frame in frames]
    assert iso.AtTimes(times)(video).tolist() == frames
    for frame, start in zip(frames[:60], times, strict=False):
        end, three = journey(video.timestamps[frame + 3]), [frame, frame + 1, frame + 2]
        assert iso.Between(start, end)(video).tolist() == three
        assert iso.Uniform(3, start=start, end=end)(video).tolist() == three
        assert iso.AtRate(fps, start=start, end=end)(video).tolist() == three


@pytest.mark.parametrize("share", [0.1, 0.5, 0.6, 0.9])
@pytest.mark.one_in(4)
def test_no_allowance_reaches_a_neighbour_at_1000_fps(share):
    times = np.round((np.arange(2000) + share) / 1000, 6)
    for form in (times, times.astype(np.float32).tolist()):
        assert iso.AtTimes(form)(AtFps(1000)).tolist() == list(range(2000))


def test_a_time_with_all_its_digits_gets_no_allowance():
    video = ThirtyFps(20)
    assert iso.AtTimes(video.timestamps[1:] - 1.23e-6)(video).tolist() == list(range(599))
    assert iso.Between(1 / 30, 2 / 30 + 1e-6)(video).tolist() == [1, 2]


@pytest.mark.parametrize("fps", [24000 / 1001, 30000 / 1001, 30, 60, 240])
def test_a_true_time_chooses_its_own_frame_where_times_are_rounded_to_milliseconds(fps):
    video = AtFps(fps, 300)
    times, video.timestamps = video.timestamps, video.timestamps.round(3)
    for form in (times, times.astype(np.float32), times + 0.5 / fps):
        assert iso.AtTimes(form)(video).tolist() == list(range(300))
    assert iso.AtTimes(video.timestamps[1:] - 0.001)(video).tolist() == list(range(299))
    for frame in range(30):
        assert iso.Between(times[frame], times[frame + 2])(video).tolist() == [frame, frame + 1]


def test_a_rate_gives_each_frame_once_where_times_are_rounded_to_milliseconds():
    video = ThirtyFps(10)
    video.timestamps = video.timestamps.round(3)
    assert iso.AtRate(30)(video).tolist() == list(range(300))


def test_an_audio_range_begins_at_the_sample_that_was_meant(client):
    wav = audio.encoded("wav", seconds=4)
    whole = client.read_audio(wav).data
    for first in (7, 801, 8125, 30001):
        for start in (first / 8000, float(np.float32(first / 8000)), np.float32(first / 8000)):
            assert np.array_equal(client.read_audio(wav, start=start).data, whole[:, first:])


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
