"""How much work a read takes, by counting in the worker."""

import os
import signal

import pytest

from ..corpus import FILES, MORE
from ..support.faults import counts
from ..support.videos import numbers


@pytest.mark.parametrize(
    ("path", "most_packets"),
    [
        (FILES / "h264_bframes.mp4", 5),
        (FILES / "h264_bframes.mkv", 5),
        (FILES / "h264_open_gop.mp4", 9),
        (FILES / "hevc_open_gop.mp4", 5),
        (FILES / "fragmented.mp4", 5),
        (FILES / "editlist_trim.mp4", 5),
        (FILES / "av1.mp4", 5),
        (FILES / "vp9_altref.webm", 5),
        (FILES / "mediarecorder.webm", 21),
        (FILES / "h264.ts", 5),
        (FILES / "latin1_metadata.avi", 5),
        (MORE / "opencv_mp4v.mp4", 3),
        (MORE / "browser_h264.webm", 3),
        (MORE / "av1.webm", 3),
        (MORE / "camcorder_interlaced.m2ts", 3),
        (MORE / "prores.mov", 2),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_the_end_of_a_usual_file_is_not_reached_by_decoding_it(counting_client, path, most_packets):
    counts(counting_client)
    counting_client.read(path, -1)
    assert counts(counting_client)["packets"] <= most_packets


def test_unwanted_b_frames_are_not_decoded_and_the_read_stops_early(counting_client):
    with counting_client.open(FILES / "h264_bframes.mp4") as video:
        counts(counting_client)
        counting_client.read(FILES / "h264_bframes.mp4", [24, 36])
        # The keyframe, three P-frames, and the two reference B-frames between them.
        assert counts(counting_client)["packets"] == 6
        assert len(video) == 100


@pytest.mark.parametrize(
    "name", ["h264_bframes.mp4", "hevc_open_gop.mp4", "vp9_altref.webm", "xvid_packed.avi", "raw.h264"]
)
def test_reading_forward_does_not_seek_again(counting_client, name):
    with counting_client.open(FILES / name) as first, counting_client.open(FILES / name) as second:
        first[0], second[0]
        counts(counting_client)
        for frame in range(1, len(first)):
            first[frame]
            if frame % 10 == 0:
                second[frame - 9 : frame + 1]
        work = counts(counting_client)
    assert work["seeks"] == 0
    assert work["packets"] < 200


def test_a_measured_index_survives_a_crash(counting_client):
    with counting_client.open(FILES / "raw.h264") as video:
        os.kill(counting_client.stats().worker_pids[0], signal.SIGKILL)
        video[73]
    assert counts(counting_client)["packets"] < 12


@pytest.mark.parametrize("name", ["h264_bframes.mp4", "h264_bframes.mkv", "h264.ts", "vp9_altref.webm"])
def test_no_packet_is_decoded_twice_for_the_sake_of_opening(counting_client, name):
    counts(counting_client)
    counting_client.read((FILES / name).read_bytes(), range(13))
    # The careful way, which a transport stream takes, looks at its first picture apart.
    assert counts(counting_client)["packets"] == 13 + name.endswith(".ts")


@pytest.mark.parametrize("name", ["av1_hierarchy.mp4", "av1_screen_content.mkv"])
def test_av1_frames_that_refresh_no_reference_are_not_decoded(counting_client, name):
    counts(counting_client)
    clip = counting_client.read(MORE / name, [0, 32])
    assert numbers(clip.data) == [0, 32]
    assert counts(counting_client)["packets"] <= 26
