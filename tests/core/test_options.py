import itertools

import av
import numpy as np
import pytest
import torch
from av.video.reformatter import Interpolation

import isolated_decode as iso

from ..corpus import FILES, HUGE, PLAIN
from ..support.videos import encode, full_decode, numbers


@pytest.mark.parametrize(
    ("size", "shape"),
    [
        (64, (64, 96)),
        (101, (101, 152)),
        (256, (256, 384)),
        ((50, 200), (50, 200)),
        (iso.Fit(max_side=96), (64, 96)),
        (iso.Fit(max_side=1000), (128, 192)),
        (iso.Fit(max_pixels=10_000), (81, 122)),
        (iso.Fit(max_pixels=10_000, multiple_of=28), (56, 112)),
        (iso.Fit(multiple_of=28), (112, 168)),
        (iso.Fit(min_pixels=10_000, multiple_of=28), (140, 196)),
        (iso.Fit(min_pixels=100_352, max_pixels=602_112, multiple_of=28), (280, 392)),
        (iso.Fit(min_pixels=3_136, max_pixels=10_000, multiple_of=28), (56, 112)),
        (iso.Fit(min_pixels=100_352, max_pixels=105_000, multiple_of=28), (252, 392)),
        (iso.Fit(min_pixels=80_000, max_side=300), (200, 300)),
    ],
)
def test_size(client, size, shape):
    clip = client.read(PLAIN, [3], size=size)
    assert clip.data.shape == (1, *shape, 3)
    assert numbers(clip.data) == [3]


FILTERS = {
    "bilinear": "BILINEAR",
    "bicubic": "BICUBIC",
    "area": "AREA",
    "lanczos": "LANCZOS",
    "nearest": "POINT",
}


def distance_from_pyav(frame, path, flag="BILINEAR"):
    height, width, _ = frame.shape
    flags = Interpolation[flag] | Interpolation.ACCURATE_RND
    with av.open(path) as container:
        first = next(container.decode(video=0))
    expected = first.to_ndarray(width=width, height=height, format="rgb24", interpolation=flags, threads=1)
    return np.abs(frame.astype(int) - expected).mean()


@pytest.mark.parametrize("name", ["bt709_limited.mp4", "bt709_full.webm", "h264_bframes.mp4"])
@pytest.mark.parametrize(("size", "most"), [((96, 144), 1.5), ((97, 143), 3), ((301, 450), 2)])
def test_resizing_keeps_the_colours(client, name, size, most):
    frame = client.read(FILES / name, 0, size=size).data[0]
    assert distance_from_pyav(frame, FILES / name) < most
    assert np.array_equal(
        client.read(FILES / name, 0, size=size, pixel_format="bgr24").data[0], frame[..., ::-1]
    )


def test_any_small_size_fills_the_whole_picture(client):
    for size in itertools.product([1, 2, 3, 17], [1, 2, 7, 15, 33, 63, 64, 65]):
        first = client.read(PLAIN, 0, size=size).data
        client.read(PLAIN, 99, size=(200, 200))  # What this leaves behind in the worker must not show.
        assert np.array_equal(client.read(PLAIN, 0, size=size).data, first)


@pytest.mark.parametrize("size", [(60_000, 3), (1, 65_536)])
def test_a_ratio_that_the_scaler_declines_costs_no_worker(client, tmp_path, size):
    path = encode(tmp_path / "360p.mp4", [np.zeros((360, 640, 3), np.uint8)])
    with pytest.raises(iso.UnsupportedVideoError, match="cannot convert"):
        client.read(path, 0, size=size)


@pytest.mark.parametrize("name", FILTERS)
def test_interpolation(client, plain_frames, name):
    frame = client.read(PLAIN, 0, size=48, interpolation=name).data[0]
    distances = {other: distance_from_pyav(frame, PLAIN, flag) for other, flag in FILTERS.items()}
    assert min(distances, key=distances.get) == name
    assert distances[name] < 1.5
    assert np.array_equal(client.read(PLAIN, 0, interpolation=name).data[0], plain_frames[0])


def test_crop_is_from_the_centre_after_resizing(client):
    whole = client.read(PLAIN, [1, 2], size=64).data
    assert np.array_equal(client.read(PLAIN, [1, 2], size=64, crop=(31, 50)).data, whole[:, 16:47, 23:73])
    with pytest.raises(ValueError, match="does not fit"):
        client.read(PLAIN, 0, crop=(129, 10))


def test_pixel_formats(client, plain_frames):
    def read(pixel_format):
        return client.read(PLAIN, [4], pixel_format=pixel_format).data

    assert np.array_equal(read("bgr24"), plain_frames[4:5, ..., ::-1])
    assert read("rgb48").dtype == np.uint16
    assert np.array_equal(read("rgb48"), full_decode(PLAIN, pixel_format="rgb48le")[4:5])
    luma = plain_frames[4:5] @ np.array([[0.299], [0.587], [0.114]])
    assert read("gray").shape == luma.shape
    assert np.abs(read("gray") - luma).mean() < 2


@pytest.mark.parametrize("output", ["numpy", "torch"])
@pytest.mark.parametrize(
    ("layout", "axes"), [("THWC", (0, 1, 2, 3)), ("TCHW", (0, 3, 1, 2)), ("CTHW", (3, 0, 1, 2))]
)
def test_layout_and_output(client, plain_frames, layout, axes, output):
    expected = plain_frames[[8, 2]].transpose(axes)
    with client.open(PLAIN, layout=layout, output=output) as video:
        results = [video[[8, 2]], video[8], next(iter(video))]
    assert all(isinstance(result, torch.Tensor if output == "torch" else np.ndarray) for result in results)
    clip, single, first = map(np.asarray, results)
    assert np.array_equal(clip, expected)
    assert np.array_equal(single, expected.take(0, layout.index("T")))
    assert all(array.flags.c_contiguous and array.flags.writeable for array in (clip, single, first))


def test_a_frame_larger_than_the_arena_arrives_whole(client):
    with av.open(HUGE) as container:
        expected = next(container.decode(video=0)).to_ndarray(format="rgb24", threads=1)
    assert np.array_equal(client.read(HUGE, 0).data[0], expected)
    with av.open(PLAIN) as container:
        expected = next(container.decode(video=0)).to_ndarray(
            width=3000, height=2000, format="rgb24", threads=1
        )
    assert np.array_equal(client.read(PLAIN, 0, size=2000).data[0], expected)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"sise": 3}, TypeError),
        ({"size": 1.5}, TypeError),
        ({"size": True}, TypeError),
        ({"size": 0}, ValueError),
        ({"size": (1, 2, 3)}, ValueError),
        ({"crop": 5}, TypeError),
        ({"layout": "NCHW"}, ValueError),
        ({"pixel_format": None}, ValueError),
        ({"stream": -1}, ValueError),
        ({"timeout": 0}, ValueError),
    ],
)
def test_a_bad_option_is_named(client, options, error):
    for method in (client.read, client.submit, client.aread, client.open):
        with pytest.raises(error, match=next(iter(options))):
            method(PLAIN, **options)


@pytest.mark.parametrize(
    ("codec", "stored", "dtype", "top"),
    [
        ("ffv1", "gray12le", "<u2", 4095),
        ("ffv1", "gray16le", "<u2", 65535),
        ("png", "gray16be", ">u2", 65535),
        ("ffv1", "yuv420p10le", "<u2", 1023),
        ("ffv1", "yuv420p", "u1", 255),
    ],
)
def test_gray16_gives_the_stored_values(client, tmp_path, codec, stored, dtype, top):
    values = np.random.default_rng(0).integers(0, top + 1, (2, 24, 38)).astype(dtype)
    values[1] = top // 3
    with av.open(path := tmp_path / "depth.nut", "w") as file:
        stream = file.add_stream(codec, 10, width=38, height=24, pix_fmt=stored)
        for picture in values:
            for plane in (frame := av.VideoFrame(38, 24, stored)).planes:
                plane.update(bytes(plane.buffer_size))
            np.frombuffer(frame.planes[0], dtype).reshape(24, -1)[:, :38] = picture
            file.mux(stream.encode(frame))
        file.mux(stream.encode())

    def read(**options):
        return client.read(path, pixel_format="gray16", **options).data

    assert (read().dtype, read().shape) == (np.uint16, (2, 24, 38, 1))
    assert np.array_equal(read(correct="all")[..., 0], values)
    assert np.array_equal(read(crop=(10, 20), flip=1, layout="TCHW")[:, 0], values[:, 7:17, 28:8:-1])
    for options in ({"size": (12, 19)}, {"crop": iso.RandomResizedCrop((8, 8))}):
        nearest = read(interpolation="nearest", **options)
        assert np.isin(nearest[0], values[0]).all()
        assert (read(**options)[1] == top // 3).all()


def test_gray16_of_rgb_is_refused_and_not_held_against_the_file(client, tmp_path):
    with pytest.raises(iso.UnsupportedVideoError, match="no plane of grey") as caught:
        client.read(encode(tmp_path / "rgb.nut", [0], codec="png", pix_fmt="rgb24"), pixel_format="gray16")
    assert caught.value.blame == "request"
