"""The GPU's conversion, run on CPU tensors, with frames that cross the arena as they would for a GPU."""

import numpy as np
import pytest
import torch

import isolated_decode as iso
from isolated_decode.reading.gpu import destination
from isolated_decode.torch import ClipDataset, ClipLoader, SkipErrors

from ..corpus import FILES, MORE, PLAIN
from ..support import uncorrected
from ..support.encodes import pictures
from ..support.slow import one_in
from ..support.videos import numbers
from . import conversions
from .conversions import HEIGHT, WIDTH, check_agreement, colour_bars, natural

ON_GPU = {"device": "cuda", "output": "torch"}
pytestmark = pytest.mark.usefixtures("host_stream")


@pytest.fixture
def converted(monkeypatch):
    """Has the number of frames of each conversion."""
    counts, convert = [], destination.Conversion.__call__
    monkeypatch.setattr(
        destination.Conversion, "__call__", lambda own, rows: counts.append(len(rows)) or convert(own, rows)
    )
    return counts


@pytest.mark.parametrize("options", conversions.OPTIONS, ids=str)
@pytest.mark.one_in(4)
def test_every_option(declining_client, converted, options):
    check_agreement(declining_client, natural(), **options)
    assert converted == [3]


@pytest.mark.parametrize("options", one_in(3, conversions.OPTIONS), ids=str)
@pytest.mark.one_in(3)
def test_every_option_at_10_bits(declining_client, converted, options):
    check_agreement(declining_client, natural(10), **options)
    assert converted == [3]


@pytest.mark.parametrize("bits", [8, 10])
@pytest.mark.parametrize("scope", [conversions.LIMITED, conversions.FULL])
@pytest.mark.parametrize("matrix", conversions.MATRICES)
@pytest.mark.one_in(5)
def test_every_matrix_and_range(declining_client, converted, bits, matrix, scope):
    check_agreement(declining_client, colour_bars(bits, matrix, scope))
    assert converted == [3]


@pytest.mark.parametrize("options", one_in(3, conversions.GEOMETRIES), ids=str)
@pytest.mark.parametrize("orientation", conversions.ORIENTATIONS)
@pytest.mark.one_in(5)
def test_every_orientation(declining_client, converted, orientation, options):
    check_agreement(declining_client, natural(8, orientation), [1], **options)
    assert converted == [1]


def test_the_containers_crop_and_wide_pixels(declining_client, converted):
    video = uncorrected.with_clean_aperture(natural(), 201, 151, 7, -3)
    assert check_agreement(declining_client, video, correct="all", size=100).data.shape[1:3] == (100, 133)
    assert converted == [3]


@pytest.mark.parametrize("bits", [8, 10])
@pytest.mark.parametrize("scope", [conversions.LIMITED, conversions.FULL])
@pytest.mark.one_in(3)
def test_the_hardware_decoders_own_frames(gpu_client, monkeypatch, converted, bits, scope):
    monkeypatch.setenv("CUDA_STAND_IN_COLOUR", "1")
    monkeypatch.setenv("CUDA_STAND_IN_HAS_10_BITS", "1")
    video = colour_bars(bits, 1, scope)
    clip, wanted = gpu_client.read(video, **ON_GPU), gpu_client.read(video, device="cuda").data
    assert (clip.decoder, converted) == ("nvdec", [3])
    assert np.abs(clip.data.numpy() - wanted.astype(int)).max() <= 4


def test_only_the_box_crosses_the_arena(declining_client, host_stream):
    declining_client.read(natural(), crop=(64, 32), **ON_GPU)
    assert host_stream.uploads == [(3, 64 * 3 // 2, 32)]


def interlaced():
    frames = uncorrected.woven(pictures("natural", WIDTH, HEIGHT, 6), "tff")
    return uncorrected.written(frames, "libx264", uncorrected.X264_INTERLACED)


@pytest.mark.parametrize(
    ("video", "options"),
    [
        (FILES / "odd_size.webm", {}),
        (MORE / "prores.mov", {"pixel_format": "rgb48", "layout": "CTHW", "flip": 1}),
        (MORE / "screen_rgb.mkv", {"size": 32}),
        (FILES / "hdr_hlg_10bit.mov", {"correct": "hdr"}),
        (interlaced, {"correct": "interlacing"}),
    ],
    ids=["odd", "4:2:2", "rgb", "hdr", "interlaced"],
)
def test_other_frames_are_converted_by_the_worker(declining_client, converted, video, options):
    video = video() if callable(video) else video
    found, wanted = (declining_client.read(video, [0, 1], **options, **more).data for more in (ON_GPU, {}))
    assert np.array_equal(found.numpy(), wanted)
    assert not converted


def test_a_stream_that_changes_its_size_comes_in_both_ways(declining_client, converted):
    clip = check_agreement(declining_client, FILES / "resolution_change.mkv", slice(None, None, 7), size=64)
    assert 0 < sum(converted) < len(clip.data)


def test_a_stream_that_changes_its_matrix_comes_in_both_ways(declining_client, converted):
    parts = [uncorrected.remuxed(colour_bars(8, matrix, conversions.LIMITED), "h264") for matrix in (1, 6)]
    assert len(check_agreement(declining_client, b"".join(parts)).data) == 6
    assert converted == [3]


def test_any_order_of_frames_a_few_at_a_time(declining_client, monkeypatch, converted):
    monkeypatch.setattr(destination, "_MOST_BYTES_AT_A_TIME", 1_100_000)
    frames = [70, 3, 3, 99, 0, 41, 70, 12, 13]
    assert numbers(declining_client.read(PLAIN, frames, **ON_GPU).data) == frames
    assert (sum(converted), len(converted) > 1) == (7, True)
    assert declining_client.read(PLAIN, [], **ON_GPU).data.shape == (0, 128, 192, 3)


def test_frames_larger_than_a_buffer_of_the_arena(declining_client, converted):
    frames = uncorrected.yuv_frames(pictures("screen", 2560, 1800, 2))
    check_agreement(
        declining_client, uncorrected.written(frames, "libx264", {"preset": "ultrafast"}), size=64
    )
    assert sum(converted) == 2


@pytest.mark.parametrize("on_damage", ["mask", "nearest"])
@pytest.mark.parametrize("name", ["zeroed_middle.mp4", "truncated_faststart.mp4"])
@pytest.mark.one_in(4)
def test_damage(declining_client, name, on_damage):
    found, wanted = (
        declining_client.read(FILES / name, on_damage=on_damage, **more) for more in (ON_GPU, {})
    )
    assert wanted.damaged.any()
    assert np.array_equal(found.indices, wanted.indices)
    assert np.abs(found.data.numpy() - wanted.data.astype(int)).max() <= 4


def test_views_and_a_loop_over_frames(declining_client):
    views = [iso.View([4, 9], size=(64, 96)), iso.View([9, 2], pixel_format="bgr24"), iso.View([30])]
    assert [numbers(clip.data) for clip in declining_client.read_views(PLAIN, views, **ON_GPU)] == [
        [4, 9],
        [9, 2],
        [30],
    ]
    with declining_client.open(PLAIN, **ON_GPU) as video:
        assert numbers(video) == list(range(100))


def test_the_callers_settings_change_no_pixel(declining_client):
    wanted = declining_client.read(natural(), size=96, **ON_GPU).data
    with torch.autocast("cpu", torch.bfloat16), torch.inference_mode(), torch.device("meta"):
        found = declining_client.read(natural(), size=96, **ON_GPU).data
    assert torch.equal(found, wanted)


@pytest.mark.parametrize(
    "frames", [[5, 8], [iso.View([5, 8]), iso.View([1, 2], flip=1)]], ids=["clip", "views"]
)
def test_a_loader_converts_into_its_batch(declining_client, monkeypatch, frames):
    clips = ClipDataset([PLAIN] * 3, frames, client=declining_client, device="cuda", size=64, layout="CTHW")
    wanted, slots, finished = clips[0]["video"], [], destination.GpuDestination.finished
    monkeypatch.setattr(
        destination.GpuDestination, "finished", lambda own: slots.append(finished(own)) or slots[-1]
    )
    (batch,) = ClipLoader(clips, 3)
    assert torch.equal(batch["video"], torch.stack([wanted] * 3))
    assert {slot.untyped_storage().data_ptr() for slot in slots} == {batch["video"].data_ptr()}


def test_a_loader_replaces_a_clip_that_failed_half_way(declining_client):
    sources = [FILES / "zeroed_middle.mp4", PLAIN]
    clips = ClipDataset(sources, slice(0, 100, 3), client=declining_client, device="cuda", layout="THWC")
    (batch,) = ClipLoader(SkipErrors(clips), 2)
    assert torch.equal(batch["video"], torch.stack([clips[1]["video"]] * 2))
