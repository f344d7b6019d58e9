"""A sparse read that is split over threads gives what one thread gives."""

import numpy as np
import pytest

import isolated_decode as iso
from isolated_decode.supervisor import launch
from isolated_decode_worker.decode import lanes
from isolated_decode_worker.decode.plan import Run

from ..corpus import FILES, MORE, PLAIN
from ..support import faults
from ..support.damage import damaged_copy
from ..support.slow import one_in
from .test_valid_files import PATHS, truth


@pytest.fixture(scope="module")
def splitting_client():
    with pytest.MonkeyPatch.context() as patch, iso.Client(1, threads=3) as made:
        patch.setattr(launch, "SERVER_MODULE", faults.MODULE)
        made.probe(PLAIN)
        yield made


def test_each_run_is_decoded_once_on_as_many_lanes_as_threads(splitting_client, plain_frames):
    frames = [28, 52, 76]  # The first P-frame after each of three keyframes.
    with splitting_client.open(PLAIN) as video:
        faults.counts(splitting_client)
        assert np.array_equal(video[frames], plain_frames[frames])
        work = faults.counts(splitting_client)
    assert work["lanes"] == 3
    assert work["packets"] <= 3 * 2 + 3  # Asking for the counts opens a file too.


def test_a_bug_in_a_lane_is_reported_and_a_lack_of_memory_is_left_to_one_cursor(monkeypatch, plain_frames):
    monkeypatch.setattr(launch, "SERVER_MODULE", faults.MODULE)
    frames = [28, 52, 76]
    with iso.Client(1, threads=3) as client:
        clip = client.read(faults.with_fault("fail_in_lanes", "MemoryError"), frames)
        assert np.array_equal(clip.data, plain_frames[frames])
        with pytest.raises(iso.WorkerCrashedError) as caught:
            client.read(faults.with_fault("fail_in_lanes", "KeyError"), frames)
    assert "KeyError: 'in a lane'" in caught.value.stderr


@pytest.mark.parametrize("path", one_in(3, PATHS), ids=lambda path: path.name)
def test_frames_equal_those_of_a_full_decode(splitting_client, path):
    clip = splitting_client.read(path, iso.Uniform(7))
    assert np.array_equal(clip.data, truth(path)[clip.indices])


@pytest.mark.parametrize(
    "path",
    [FILES / "h264_bframes.mkv", FILES / "hevc_open_gop.mp4", FILES / "h264.ts", MORE / "av1_hierarchy.mp4"],
    ids=lambda path: path.name,
)
@pytest.mark.one_in(2)
def test_damage_is_found_as_on_one_thread(client, splitting_client, path):
    for seed in range(12):
        copy = damaged_copy(path.read_bytes(), seed)
        try:
            expected = client.read(copy, iso.Uniform(7), on_damage="mask")
        except iso.InvalidVideoError:
            continue
        clip = splitting_client.read(copy, iso.Uniform(7), on_damage="mask")
        assert np.array_equal(clip.damaged, expected.damaged), seed
        assert np.array_equal(clip.data[~clip.damaged], expected.data[~clip.damaged]), seed


@pytest.mark.parametrize(
    ("lengths", "pixels", "memory", "expected"),
    [
        ([50] * 8, 1280 * 720, 4 << 30, 4),
        ([50, 40], 1280 * 720, None, 2),
        ([200, 5, 5], 1280 * 720, None, 1),  # One run is nearly all the work.
        ([2, 2], 320 * 240, None, 1),
        ([50] * 8, 3840 * 2160, 2 << 30, 2),
    ],
)
def test_how_many_lanes_four_threads_make(lengths, pixels, memory, expected):
    runs = [Run(1000 * n, 1000 * n + length - 1, []) for n, length in enumerate(lengths)]
    assert lanes.count_for(runs, 4, pixels, memory) == expected
