"""Hardware decoders pass from one video to the next only on request, and then nothing else does."""

import pickle
from fractions import Fraction

import numpy as np
import pytest

import isolated_decode as iso

from ..corpus import FILES, PLAIN
from ..support.encodes import pictures
from ..support.slow import slow
from ..support.uncorrected import written, yuv_frames
from .conversions import ORIENTATIONS
from .stand_in import Fault, driver

X265 = {"x265-params": "log-level=none"}


def video(seed=0, size=(128, 112), codec="libx264", options=None, count=12, **keywords):
    frames = yuv_frames(pictures("natural", *size, count, seed))
    return written(frames, codec, {"g": "6", **(options or {})}, **keywords)


@pytest.fixture
def fresh_client(gpu_client, monkeypatch):
    """It has the default settings, so each video gets a new hardware decoder."""
    monkeypatch.setenv("CUDA_STAND_IN_COLOUR", "1")
    return gpu_client


def decoders_made(client, fresh_client, videos, **options):
    """Read them all twice. Each must be as it is from a new decoder."""
    before = driver(client)["decoders"]
    for frames in ([7, 8], None):
        for each in videos:
            found, wanted = (
                one.read(each, frames, device="cuda", **options) for one in (client, fresh_client)
            )
            assert (found.decoder, wanted.decoder, found.info) == ("nvdec", "nvdec", wanted.info)
            assert np.array_equal(found.data, wanted.data)
    return driver(client)["decoders"] - before


@pytest.mark.parametrize(
    ("codec", "container", "options"),
    [
        ("libx264", "mp4", {}),
        ("libx264", "mpegts", {}),
        ("mpeg4", "avi", {}),
        slow("mpeg4", "mp4", {}),
        slow("libx265", "mp4", X265),
        slow("libvpx-vp9", "webm", {}),
        slow("libvpx", "webm", {}),
        slow("mpeg2video", "mpegts", {}),
    ],
)
@pytest.mark.one_in(2)
def test_clips_of_one_size_make_one_decoder(reusing_client, fresh_client, codec, container, options):
    videos = [video(seed, codec=codec, options=options, container=container) for seed in range(3)]
    assert decoders_made(reusing_client, fresh_client, videos) == 1
    assert driver(fresh_client)["decoders"] > len(videos)


def test_by_default_a_decoder_serves_only_its_own_file(gpu_client, tmp_path):
    for seed in range(2):
        (tmp_path / str(seed)).write_bytes(video(seed))
    before = driver(gpu_client)["decoders"]
    for name, made in zip("00101", (1, 1, 2, 2, 2), strict=True):
        assert gpu_client.read(tmp_path / name, [7], device="cuda").decoder == "nvdec"
        assert driver(gpu_client)["decoders"] - before == made


def test_no_clip_has_anothers_parameters_colours_or_rotation(reusing_client, fresh_client):
    videos = [
        video(0, options={"crf": "18"}, colorspace=1, color_range=1, matrix=ORIENTATIONS[3]),
        video(1, options={"crf": "35", "coder": "cavlc"}),
        video(2, options={"profile": "baseline"}, colorspace=9, color_range=1, color_trc=1),
        video(4, sample_aspect_ratio=Fraction(4, 3)),
        video(3, container="matroska", matrix=ORIENTATIONS[5]),
    ]
    assert decoders_made(reusing_client, fresh_client, videos) == 1


@pytest.mark.parametrize(("codec", "container"), [("libvpx-vp9", "webm"), ("mpeg4", "matroska")])
@pytest.mark.slow
def test_nor_the_colours_that_only_a_container_states(reusing_client, fresh_client, codec, container):
    tags = [{"colorspace": 1, "color_range": 2}, {}, {"colorspace": 9}]
    assert (
        decoders_made(
            reusing_client, fresh_client, [video(codec=codec, container=container, **t) for t in tags]
        )
        == 1
    )


@pytest.mark.parametrize(
    ("codec", "hlg", "plain"),
    [
        ("libx264", {"x264-params": "alternative-transfer=arib-std-b67"}, {}),
        slow(
            "libx265",
            {"x265-params": "log-level=none:info=0:atc-sei=18"},
            {"x265-params": "log-level=none:info=0"},
        ),
    ],
)
@pytest.mark.slow
def test_nor_a_transfer_that_only_a_message_states(reusing_client, fresh_client, codec, hlg, plain):
    videos = [video(codec=codec, options=options) for options in (hlg, plain)]
    assert [reusing_client.probe(each).hdr for each in videos] == [True, False]
    assert decoders_made(reusing_client, fresh_client, videos, correct="hdr") == 2


def test_a_decoder_with_too_few_surfaces_makes_way_for_a_new_one(reusing_client, fresh_client):
    few, many = video(options={"refs": "1", "bf": "0"}), video(options={"refs": "16", "g": "60"}, count=60)
    assert decoders_made(reusing_client, fresh_client, [few, many]) == 2


def test_each_size_has_its_own_decoder_up_to_a_bound(reusing_client, fresh_client):
    videos = [video(size=(112 + 16 * number, 112)) for number in range(10)]
    assert decoders_made(reusing_client, fresh_client, videos[:3]) == 3
    for each in videos:
        reusing_client.read(each, [0], device="cuda")
    assert driver(reusing_client)["alive"] == 8


def test_readers_that_are_open_together_share_no_decoder(reusing_client):
    videos = [video(0), video(1)]
    wanted = [reusing_client.read(each, device="cuda").data for each in videos]
    with (
        reusing_client.open(videos[0], device="cuda") as one,
        reusing_client.open(videos[1], device="cuda") as other,
    ):
        for number in range(12):
            assert np.array_equal(one.read([number]).data[0], wanted[0][number])
            assert np.array_equal(other.read([number]).data[0], wanted[1][number])


@pytest.mark.parametrize(
    ("path", "fault"), [(FILES / "zeroed_middle.mp4", Fault.NONE), (PLAIN, Fault.REFUSE_TO_DOWNLOAD)]
)
def test_an_error_evicts(reusing_client, path, fault):
    reusing_client.read(PLAIN, [0], device="cuda")
    assert driver(reusing_client, fault)["alive"] == 1
    assert reusing_client.read(path, on_damage="mask", device="cuda").decoder == "software"
    assert driver(reusing_client)["alive"] == 0


def test_the_switch_is_checked_and_pickled():
    assert "reuse_gpu_decoders=True" in repr(pickle.loads(pickle.dumps(iso.Client(reuse_gpu_decoders=True))))
    with pytest.raises(TypeError, match="reuse_gpu_decoders"):
        iso.Client(reuse_gpu_decoders="no")
