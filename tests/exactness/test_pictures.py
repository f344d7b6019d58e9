"""Orientation and colour."""

import av
import numpy as np
import pytest

from ..corpus import FILES, MORE, barcode
from ..support.videos import encode, numbers

# The 2x2 part of a display matrix takes a stored pixel (x, y) to (a x + c y, b x + d y).
ORIENTATIONS = {
    (1, 0, 0, 1): (0, False),
    (0, 1, -1, 0): (90, False),
    (-1, 0, 0, -1): (180, False),
    (0, -1, 1, 0): (270, False),
    (-1, 0, 0, 1): (0, True),
    (0, -1, -1, 0): (90, True),
    (1, 0, 0, -1): (180, True),
    (0, 1, 1, 0): (270, True),
}


def stored_form(upright, a, b, c, d):
    picture = upright[:: b + d, :: a + c]
    return picture.swapaxes(0, 1) if b else picture


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize(("matrix", "expected"), ORIENTATIONS.items())
def test_all_eight_orientations_come_out_upright(client, tmp_path, matrix, expected, suffix):
    a, b, c, d = (value << 16 for value in matrix)
    pictures = [stored_form(barcode.draw(number), *matrix) for number in range(3)]
    path = encode(tmp_path / f"turned{suffix}", pictures, matrix=[a, b, 0, c, d, 0, 0, 0, 1 << 30])
    clip = client.read(path)
    assert numbers(clip.data) == [0, 1, 2]
    assert (clip.info.rotation, clip.info.mirrored, clip.info.width) == (*expected, 192)
    resized = client.read(path, 2, size=(64, 90)).data
    assert numbers(resized) == [2]
    cropped = client.read(path, 2, size=(64, 90), crop=(31, 41), layout="CTHW").data
    assert np.array_equal(cropped, resized[:, 16:47, 24:65].transpose(3, 0, 1, 2))


@pytest.mark.parametrize("size", [None, 96])
@pytest.mark.parametrize("pixel_format", ["rgb24", "rgb48"])
@pytest.mark.parametrize(
    "path",
    [FILES / "bt709_limited.mp4", FILES / "bt709_full.webm", FILES / "hdr_hlg_10bit.mov",
     MORE / "full_range.mp4", MORE / "screen_rgb.mkv"],
    ids=lambda path: path.name,
)  # fmt: skip
def test_colours_follow_the_streams_tags(client, path, pixel_format, size):
    frame = client.read(path, 0, pixel_format=pixel_format, size=size).data[0]
    assert barcode.colour_error(frame / (257 if pixel_format == "rgb48" else 1)) < 8


def test_a_grey_source_gives_equal_channels(client):
    rgb = client.read(MORE / "grey.mp4", 0).data
    assert np.array_equal(rgb, client.read(MORE / "grey.mp4", 0, pixel_format="gray").data.repeat(3, axis=3))


def test_a_bottom_up_frame_that_needs_no_conversion(client, tmp_path):
    with av.open(tmp_path / "raw.avi", "w") as output:
        stream = output.add_stream("rawvideo", 25, width=192, height=128, pix_fmt="bgr24")
        output.mux(stream.encode(av.VideoFrame.from_ndarray(barcode.draw(7)[::-1].copy())))
    data = (tmp_path / "raw.avi").read_bytes()
    top_down, bottom_up = ((height).to_bytes(4, "little", signed=True) for height in (-128, 128))
    frame = client.read(data.replace(top_down, bottom_up, 1), 0, pixel_format="bgr24").data[0]
    assert np.array_equal(frame[..., ::-1], barcode.draw(7))


def test_where_the_tags_change_each_frame_has_its_own_however_it_is_read(client):
    whole = client.read(MORE / "untagged_then_bt709.mp4").data
    assert max(map(barcode.colour_error, whole)) < 14
    with client.open(MORE / "untagged_then_bt709.mp4") as video:
        for frame in [5, 49, 5, 23, 30, *range(50)]:
            assert np.array_equal(video[frame], whole[frame]), frame
