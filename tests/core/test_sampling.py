"""Clips by rate, placed clips, jitter and nearest timestamps."""

import av
import numpy as np
import pytest
import torch

import isolated_decode as iso

from ..corpus import FILES, PLAIN
from ..support.videos import encode, numbers


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        (iso.ClipAt(0, 3, 10), [0, 10, 20]),
        (iso.ClipAt(0.5, 3, 10), [40, 50, 60]),
        (iso.ClipAt(1, 3, 10), [79, 89, 99]),
        (iso.ClipAt(0, 4, fps=10), [0, 2, 5, 7]),
        (iso.ClipAt(1, 4, fps=10), [92, 94, 97, 99]),
        (iso.ClipAt(1, 4, fps=50), [98, 98, 99, 99]),
        (iso.ClipAt(1, 2, 99, short="raise"), [0, 99]),
        (iso.ClipAt(1, 4, fps=1, short="raise"), [24, 49, 74, 99]),
        (iso.RandomClip(4, 40), [0, 40, 80, 99]),
        (iso.RandomClip(4, 40, short="wrap"), [0, 40, 80, 20]),
        (iso.RandomClip(6, fps=1), [0, 25, 50, 75, 99, 99]),
        (iso.RandomClip(6, fps=1, short="wrap"), [0, 25, 50, 75, 0, 25]),
        (iso.AtTimes([0.039, 0.061, 0.019, -0.01, 4.01], nearest=True), [1, 2, 0, 0, 99]),
        (iso.AtTimes([0.03995, 2.00005], nearest=True, tolerance=1e-4), [1, 50]),
        (iso.AtTimes(torch.arange(97, 100) / 25, nearest=True, tolerance=0), [97, 98, 99]),
        (iso.AtTimes([-0.5], nearest=True, tolerance=1), [0]),
    ],
    ids=repr,
)
def test_the_frames_are_the_right_ones(client, frames, expected):
    clip = client.read(PLAIN, frames)
    assert clip.indices.tolist() == numbers(clip.data) == expected


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        (iso.RandomClip(2, 100, short="raise"), "spans 101 frames; the video has 100"),
        (iso.ClipAt(0, 5, fps=1, short="raise"), "spans 5 s; the video lasts 4 s"),
        (iso.AtTimes([0, 0.05], nearest=True, tolerance=1e-4), r"for 0\.05 s starts at 0\.04 s"),
        (iso.AtTimes([0.039], tolerance=0.01), r"for 0\.039 s starts at 0 s"),
        (iso.AtTimes([5], nearest=True), "there is no frame at 5 s"),
    ],
)
def test_frames_that_are_not_there(client, frames, message):
    with pytest.raises(iso.FrameOutOfRangeError, match=message):
        client.read(PLAIN, frames)


def test_a_clip_by_rate_follows_uneven_timestamps_from_every_start_that_fits(client):
    with client.open(FILES / "vfr.mp4") as video:
        clips = {tuple(iso.RandomClip(5, seed=seed, fps=7)(video)) for seed in range(1500)}
        starts = [time for time in video.timestamps if time + 4 / 7 < video.info.duration]
        assert clips == {tuple(iso.AtTimes(start + np.arange(5) / 7)(video)) for start in starts}


@pytest.mark.parametrize("fps", [30, 15, np.float32(30)])
def test_times_that_are_rounded_to_milliseconds_neither_repeat_nor_miss_frames(client, tmp_path, fps):
    with client.open(encode(tmp_path / "30fps.mkv", range(24), rate=30)) as video:
        for seed in range(12):
            assert set(np.diff(iso.RandomClip(8, seed=seed, fps=fps)(video))) == {30 // fps}


def test_rounded_times_are_known_despite_a_dropped_frame_and_in_a_short_segment(client, tmp_path):
    with av.open(str(path := tmp_path / "dropped.mkv"), "w") as container:
        stream = container.add_stream("libx264", 30, width=16, height=16)
        for number in (*range(20), 21):
            frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    assert client.read(path, iso.ClipAt(0, 22, fps=30)).indices.tolist() == [*range(20), 19, 20]
    assert client.read(iso.Segment(path, 0.03, 0.07), iso.ClipAt(0, 2, fps=30)).indices.tolist() == [0, 1]


@pytest.mark.parametrize("kind", [np.uint8, torch.tensor])
def test_counts_may_be_of_any_integer_type(client, kind):
    for make in (
        lambda whole: iso.ClipAt(1, whole(17), whole(16)),
        lambda whole: iso.RandomClip(whole(17), whole(16)),
        lambda whole: iso.Uniform(whole(255), jitter=True),
        lambda whole: iso.AtRate(50, min_frames=whole(100)),
    ):
        given, plain = (client.read(PLAIN, make(whole), size=2, seed=0) for whole in (kind, int))
        assert given.indices.tolist() == plain.indices.tolist()


def test_jitter_takes_any_frame_of_each_part(client):
    def drawn(selection):
        clips = client.read_views(PLAIN, [iso.View(selection, size=2)] * 60, seed=0)
        return [sorted(set(frames)) for frames in np.array([clip.indices for clip in clips]).T.tolist()]

    assert drawn(iso.Uniform(3, start=2, end=2.4, jitter=True)) == [
        [50, 51, 52],
        [53, 54, 55],
        [56, 57, 58, 59],
    ]
    assert drawn(iso.Uniform(4, end=0.08, jitter=True)) == [[0], [0], [1], [1]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: iso.RandomClip(4, 2, fps=8), "stride or fps, not both"),
        (lambda: iso.RandomClip(4, fps=0), "fps must be above 0"),
        (lambda: iso.RandomClip(4, short="pad"), "short must be one of"),
        (lambda: iso.ClipAt(16, 4), "position must be from 0 to 1"),
        (lambda: iso.Uniform(4, jitter=0.5), "jitter must be True or False"),
        (lambda: iso.AtTimes(0, tolerance=-1), "tolerance must be at least 0"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
