import random

import numpy as np
import pytest
import torch

import isolated_decode as iso

from ..corpus import FILES, PLAIN
from ..support.videos import numbers


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        (5, [5]),
        (-1, [99]),
        (np.int32(5), [5]),
        (torch.tensor(5), [5]),
        ([0, 5, 5, -2, 1], [0, 5, 5, 98, 1]),
        ((3, 2), [3, 2]),
        (range(0, 9, 4), [0, 4, 8]),
        (np.array([7, 1], np.uint8), [7, 1]),
        (torch.tensor([7, -1]), [7, 99]),
        ([], []),
        (slice(10, 50, 20), [10, 30]),
        (slice(None, None, -40), [99, 59, 19]),
        (slice(98, 500), [98, 99]),
        (slice(200, None), []),
        (lambda video: [len(video) - 1, numbers([video[3]])[0]], [99, 3]),
        (lambda video: iso.Uniform(2)(video), [0, 99]),
        (iso.Uniform(4), [0, 33, 66, 99]),
        (iso.Uniform(1), [50]),
        (iso.Uniform(3, start=1, end=2), [25, 37, 49]),
        (iso.Uniform(4, start=0, end=0.08), [0, 0, 1, 1]),
        (iso.Uniform(2, start=-5, end=500), [0, 99]),
        (iso.Uniform(2, start=9), []),
        (iso.Uniform(4, snap=True), [0, 24, 72, 96]),
        (iso.AtRate(1), [0, 25, 50, 75]),
        (iso.AtRate(10, start=0.1, end=0.45), [2, 5, 7, 10]),
        (iso.AtRate(50, end=0.08), [0, 0, 1, 1]),
        (iso.AtRate(1, max_frames=2), [0, 99]),
        (iso.AtRate(0.1, min_frames=3), [0, 50, 99]),
        (iso.AtRate(1, min_frames=4, max_frames=4), [0, 25, 50, 75]),
        (iso.AtRate(1, multiple_of=2), [0, 25, 50, 75]),
        (iso.AtRate(1, multiple_of=3), [0, 25, 50]),
        (iso.AtRate(0.1, multiple_of=2), [0, 99]),
        (iso.AtRate(1, max_frames=3, multiple_of=2), [0, 99]),
        (iso.AtRate(0.5, min_frames=3, multiple_of=2), [0, 33, 66, 99]),
        (iso.AtRate(1, start=9, multiple_of=2), []),
        (iso.AtRate(1, snap=True), [0, 24, 48, 72]),
        (iso.AtRate(1, start=9, min_frames=2), []),
        (iso.AtTimes([0.039, 0.04, 0.1 + 0.02, 4, 0]), [0, 1, 3, 99, 0]),
        (iso.AtTimes(np.array([1.0])), [25]),
        (iso.AtTimes(2), [50]),
        (iso.Between(0.04, 0.16), [1, 2, 3]),
        (iso.Between(3.9, 100), [98, 99]),
        (iso.Between(2, 1), []),
        (iso.Keyframes(), [0, 24, 48, 72, 96]),
        (iso.RandomClip(4, stride=40), [0, 40, 80, 99]),
        (iso.RandomClip(3, stride=2, seed=7), [31, 33, 35]),
    ],
)
def test_frames_are_the_ones_asked_for(client, frames, expected):
    clip = client.read(PLAIN, frames)
    assert numbers(clip.data) == clip.indices.tolist() == expected
    assert clip.data.shape == (len(expected), 128, 192, 3)
    assert clip.timestamps.tolist() == pytest.approx([frame / 25 for frame in expected])
    assert (clip.indices.dtype, clip.timestamps.dtype, clip.damaged.dtype) == (np.int64, np.float64, bool)


def test_times_follow_a_variable_frame_rate(client):
    assert client.read(FILES / "vfr.mp4", iso.AtRate(1)).indices.tolist() == [0, 34, 44, 54, 59, 72]
    during_stall = iso.AtRate(2, start=3.7, end=4.5, min_frames=3)
    assert client.read(FILES / "vfr.mp4", during_stall).indices.tolist() == [59] * 3


@pytest.mark.parametrize("frames", [100, -101, [0, 100], 10**30, iso.AtTimes([4.01]), iso.AtTimes(-1)])
def test_out_of_range_names_the_source(client, frames):
    with pytest.raises(iso.FrameOutOfRangeError, match=PLAIN.name) as caught:
        client.read(PLAIN, frames)
    assert isinstance(caught.value, IndexError)


@pytest.mark.parametrize(
    "frames",
    [True, 1.0, [1, True], [1.5], np.array([True]), np.array([1.0]), torch.tensor([True]), slice(0.5), "5",
     b"5", {1}, [[1]], iso.Uniform, lambda video: [0.5], lambda video: None],
)  # fmt: skip
def test_an_index_must_be_an_int(client, frames):
    with pytest.raises(TypeError):
        client.read(PLAIN, frames)


@pytest.mark.parametrize(
    "make",
    [lambda: iso.Uniform(0), lambda: iso.AtRate(0), lambda: iso.AtRate(1, min_frames=3, max_frames=2),
     lambda: iso.AtRate(1, min_frames=3, max_frames=3, multiple_of=2), lambda: iso.AtRate(1, multiple_of=0),
     lambda: iso.AtRate(1, max_frames=1, multiple_of=2), lambda: iso.Fit(min_pixels=9, max_pixels=8),
     lambda: iso.RandomClip(2, stride=0), lambda: iso.Between(float("nan"), 1)],
)  # fmt: skip
def test_a_senseless_selection_is_refused_when_made(make):
    with pytest.raises(ValueError, match="must"):
        make()


def test_a_huge_selection_is_refused_before_it_takes_memory(client):
    for frames in (iso.Uniform(10**12), iso.RandomClip(10**12), iso.AtRate(1e12), range(10**10)):
        with pytest.raises(iso.LimitExceededError):
            client.read(PLAIN, frames)


def test_random_clips_follow_torchs_seed_in_source_order(client):
    def starts(read_all):
        torch.manual_seed(3)
        return [clip.indices[0] for clip in read_all()]

    clip = iso.RandomClip(2)
    one_by_one = starts(lambda: [client.read(PLAIN, clip) for _ in range(8)])
    assert len(set(one_by_one)) > 4
    assert starts(lambda: client.map([PLAIN] * 8, clip)) == one_by_one
    assert starts(lambda: [f.result() for f in [client.submit(PLAIN, clip) for _ in range(8)]]) == one_by_one


def test_without_torch_random_clips_follow_random(client, monkeypatch):
    monkeypatch.setitem(__import__("sys").modules, "torch", None)
    with client.open(PLAIN) as video:
        random.seed(1)
        first = [iso.RandomClip(98)(video)[0] for _ in range(40)]
        random.seed(1)
        assert [iso.RandomClip(98)(video)[0] for _ in range(40)] == first
    assert set(first) == {0, 1, 2}
