"""Valid files that look damaged. `tests/slow/test_encoders.py` tries every encoder."""

import numpy as np
import pytest

import isolated_decode as iso

from ..corpus import FILES, MORE, ODD, PLAIN
from ..support.damage import surviving_frames
from ..support.encodes import false_alarms
from ..support.videos import full_decode


def status(client, path):
    (record,) = iso.scan(path, client=client)
    return record.status


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("vp8_zeros_inside.webm", 45),
        ("mpeg2_imx_filler.mov", 3),
        ("h264_end_of_sequence_sample.mp4", 30),
        ("h264_buffering_period.mp4", 30),
        ("h264_pps_restored.mp4", None),
    ],
)
@pytest.mark.slow
def test_each_frame_alone_equals_a_full_decode(client, name, count):
    expected = list(surviving_frames((ODD / name).read_bytes()))
    assert client.probe(ODD / name).num_frames == len(expected) == (count or len(expected))
    assert np.array_equal(client.read(ODD / name).data, expected)
    for index, frame in enumerate(expected[:24]):
        assert np.array_equal(client.read(ODD / name, index).data[0], frame), index
    assert status(client, ODD / name) == "ok"


@pytest.mark.parametrize("name", ["matrix_bt2020c.mp4", "animated.webp"])
def test_a_scan_refuses_what_a_read_does(client, name):
    with pytest.raises(iso.UnsupportedVideoError):
        client.read(ODD / name)
    assert status(client, ODD / name) == "unsupported"


@pytest.mark.parametrize(
    "path",
    [
        PLAIN, FILES / "mediarecorder.webm", FILES / "h264_bframes.mkv", FILES / "h264.ts",
        FILES / "raw.h264",
        MORE / "browser_h264.webm", MORE / "camcorder_interlaced.m2ts", MORE / "dash_segments.mp4",
        MORE / "mpeg4_bframes.avi", MORE / "stream_longer_audio.flv", MORE / "mpeg1.mpg", MORE / "theora.ogv",
    ],
    ids=lambda path: path.name,
)  # fmt: skip
@pytest.mark.one_in(5)
def test_a_stray_last_byte_is_no_damage(client, path):
    expected = full_decode(path)
    for tail in (b"\n", b"\0", b"\r\n", *([] if path.suffix == ".m2ts" else [b"\xa3"])):
        assert np.array_equal(client.read(path.read_bytes() + tail).data, expected), tail


@pytest.mark.parametrize(
    ("encoder", "container"), [("libvpx", "webm"), ("mpeg2video", "mov"), ("mjpeg", "avi")]
)
def test_what_an_encoder_writes_is_not_damaged(client, encoder, container):
    assert false_alarms(client, encoder, [container]) == (6, [])
