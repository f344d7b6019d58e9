"""Every way of reading a valid file agrees with decoding it from start to end."""

import functools
import random

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import isolated_decode as iso

from ..corpus import EXPECTED, FILES, MORE, VALID, barcode
from ..corpus.make_more import KINDS
from ..support.slow import one_in
from ..support.videos import full_decode, numbers

UPRIGHT = {
    "rotate_90.mp4": lambda frames: np.rot90(frames, -1, (1, 2)),
    "mirrored.mp4": lambda frames: frames[:, :, ::-1],
}
PATHS = [FILES / name for name in VALID] + [MORE / name for name in KINDS]


@functools.cache
def truth(path):
    return UPRIGHT.get(path.name, lambda frames: frames)(full_decode(path))


@pytest.fixture(scope="module")
def threaded_client():
    with iso.Client(1, threads=3) as client:
        yield client


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.name)
@pytest.mark.one_in(5)
def test_any_frames_equal_those_of_a_full_decode(client, path):
    assert_any_frames_are_right(client, path, path)


@pytest.mark.parametrize(
    "path",
    one_in(8, PATHS),
    ids=lambda path: path.name,
)
@pytest.mark.one_in(3)
def test_so_do_those_that_threads_decode_from_bytes(threaded_client, path):
    assert_any_frames_are_right(threaded_client, path.read_bytes(), path)


def assert_any_frames_are_right(reading, source, path):
    expected, draws = truth(path), random.Random(0)
    count = len(expected)
    picks = [[-1], [0], [-1, -1, 0]] + [draws.choices(range(count), k=k) for k in (1, 1, 1, 2, 5)]
    with reading.open(source) as video:
        assert (len(video), video.info.truncated) == (count, False)
        for frames in picks:
            assert np.array_equal(video[frames], expected[frames]), frames
            assert np.array_equal(reading.read(source, frames).data, expected[frames]), frames
        assert np.array_equal(video.read().data, expected)
        for frame in range(count // 3, count, 3):
            assert np.array_equal(video[frame], expected[frame]), frame


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(PATHS), st.lists(st.lists(st.integers(-100, 99), max_size=8), min_size=1, max_size=3))
@pytest.mark.slow
def test_any_lists_of_indices_equal_the_same_picks(client, path, reads):
    with client.open(path) as video:
        for indices in reads:
            frames = [index % len(video) for index in indices]
            assert np.array_equal(video[frames], truth(path)[frames])


@pytest.mark.parametrize("name", VALID)
def test_the_corpus_shows_the_expected_numbers_colours_and_times(client, name):
    expected, clip = EXPECTED[name], client.read(FILES / name)
    assert numbers(clip.data) == expected["barcodes"]
    assert (
        clip.data.shape[1:3] == (clip.info.height, clip.info.width) == (expected["height"], expected["width"])
    )
    assert barcode.colour_error(clip.data[3]) < 8
    if expected["timestamps_confirmed"] and name != "timestamp_reset.ts":
        assert clip.timestamps + clip.info.start_time == pytest.approx(expected["timestamps"], abs=1e-5)
    else:
        assert clip.timestamps == pytest.approx(np.arange(len(clip.data)) / 25)


# FFmpeg leaves a gap in time at an edit between B-frames.
@pytest.mark.parametrize("name", [name for name in KINDS if name != "adjoining_edits_open_gop.mp4"])
def test_further_kinds_show_their_numbers_at_25_fps(client, name):
    clip = client.read(MORE / name)
    first, *rest = numbers(clip.data)
    assert rest == list(range(first + 1, first + len(clip.data)))
    assert np.diff(clip.timestamps) == pytest.approx(0.04, abs=0.001)
    assert clip.info.fps == pytest.approx(25, abs=0.1)


def test_a_stream_can_be_chosen_and_cover_art_is_never_the_default(client):
    path = FILES / "cover_art.mp4"
    assert client.probe(path).stream == 0
    assert numbers(client.read(path, stream=1).data) == [barcode.MAX_VALUE]
    with pytest.raises(iso.InvalidVideoError, match=r"no video stream number 2 .*\[0, 1\]"):
        client.probe(path, stream=2)


def test_the_best_of_several_streams_is_the_largest(client, tmp_path):
    with av.open(tmp_path / "two.mkv", "w") as output:
        streams = [output.add_stream("libx264", 25, width=6 * n, height=4 * n) for n in (16, 32)]
        for number in range(10):
            for first, stream in zip((0, 100), streams, strict=True):
                picture = barcode.draw(first + number, stream.width, stream.height)
                output.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        for stream in streams:
            output.mux(stream.encode())
    assert numbers(client.read(tmp_path / "two.mkv", [0, -1]).data) == [100, 109]
    assert numbers(client.read(tmp_path / "two.mkv", [0, -1], stream=0).data) == [0, 9]
