import collections

import av
import numpy as np
import pytest
import torch

import isolated_decode as iso

from ..corpus import FILES, MORE, PLAIN, barcode
from ..exactness.test_pictures import ORIENTATIONS, stored_form
from ..support.videos import encode, numbers

KINDS = [
    PLAIN, FILES / "odd_size.webm", FILES / "hdr_hlg_10bit.mov", FILES / "mpeg2_interlaced.mpg",
    MORE / "full_range.mp4", MORE / "width_170.mp4", MORE / "grey.mp4", MORE / "animation.gif",
    MORE / "screen_palette.avi", MORE / "h264_422_10bit.mp4",
]  # fmt: skip


def box_of(whole, clip):
    top, left, height, width = clip.box
    return whole[:, top : top + height, left : left + width][:, :, :: -1 if clip.flipped else 1]


def distance_from_its_box(whole, clip, shift=0):
    """Resize the box in RGB, which is another way than the worker's."""
    box = av.VideoFrame.from_ndarray(np.ascontiguousarray(box_of(np.roll(whole, shift, 2), clip)[0]))
    expected = box.to_ndarray(height=clip.data.shape[1], width=clip.data.shape[2], threads=1)
    return np.abs(expected.astype(int) - clip.data[0]).mean()


@pytest.mark.parametrize("matrix", ORIENTATIONS)
def test_a_crop_equals_its_box_in_all_eight_orientations(client, tmp_path, matrix):
    a, b, c, d = (value << 16 for value in matrix)
    picture = stored_form(barcode.draw(5), *matrix)
    path = encode(tmp_path / "turned.mp4", [picture], matrix=[a, b, 0, c, d, 0, 0, 0, 1 << 30])
    whole = client.read(path)
    assert (numbers(whole.data), whole.box, whole.flipped) == ([5], (0, 0, 128, 192), False)
    for seed in range(4):
        for crop in (31, 40), iso.RandomCrop((50 + seed, 71 - seed)), iso.CropAt((64, 33), seed / 3):
            clip = client.read(path, crop=crop, flip=0.5, seed=seed)
            assert np.array_equal(clip.data, box_of(whole.data, clip))
        for options in (
            {"crop": iso.RandomResizedCrop((40, 56), scale=(0.3, 1))},
            {"crop": iso.RandomCrop((40, 56)), "size": iso.Cover(70, 70)},
        ):
            clip = client.read(path, flip=0.5, seed=seed, **options)
            assert clip.data.shape == (1, 40, 56, 3)
            distances = [distance_from_its_box(whole.data, clip, shift) for shift in (0, -1, 1)]
            assert distances[0] < min(4, *distances[1:])


@pytest.mark.parametrize("path", KINDS, ids=lambda path: path.name)
def test_a_crop_equals_its_box_in_every_kind_of_picture(client, path):
    whole = client.read(path, 1).data
    for seed in range(4):
        clip = client.read(path, 1, crop=iso.RandomCrop((33 + seed, 50 - seed)), seed=seed)
        assert np.array_equal(clip.data, box_of(whole, clip))
        clip = client.read(path, 1, crop=iso.RandomResizedCrop((48, 48), scale=(0.4, 1)), seed=seed)
        assert distance_from_its_box(whole, clip) < 5


@pytest.mark.parametrize("stored", ["yuyv422", "nv12", "bgra", "rgb48be", "gray16le", "yuv410p", "yuva420p"])
def test_a_resized_crop_equals_its_box_in_rare_pixel_formats(client, tmp_path, stored):
    path = encode(tmp_path / "raw.nut", [5], codec="rawvideo", pix_fmt=stored)
    for seed in range(3):
        clip = client.read(path, crop=iso.RandomResizedCrop((48, 48), scale=(0.4, 1)), seed=seed)
        assert distance_from_its_box(client.read(path).data, clip) < 6


@pytest.mark.parametrize("path", [PLAIN, FILES / "hdr_hlg_10bit.mov"])
@pytest.mark.parametrize("size", [(1, 1), (3, 2000)])
def test_extreme_boxes_do_no_harm(client, path, size):
    for scale in (1e-9, 1e-9), (1, 1):
        clip = client.read(path, 0, crop=iso.RandomResizedCrop(size, scale), seed=0)
        assert clip.data.shape == (1, *size, 3)


@pytest.mark.parametrize(("pixel_format", "layout"), [("gray", "TCHW"), ("rgb48", "CTHW"), ("bgr24", "THWC")])
def test_crops_and_flips_work_in_every_format_and_layout(client, pixel_format, layout):
    options = {"crop": iso.RandomResizedCrop((30, 45)), "seed": 1, "pixel_format": pixel_format}
    plain = client.read(PLAIN, [1, 2], **options).data
    flipped = client.read(PLAIN, [1, 2], flip=1, layout=layout, **options).data
    assert np.array_equal(flipped, plain[:, :, ::-1].transpose(["THWC".index(axis) for axis in layout]))
    rgb = client.read(PLAIN, [1, 2], **{**options, "pixel_format": "rgb24"}).data
    level = plain.mean(axis=3) / np.iinfo(plain.dtype).max
    assert np.corrcoef(level.ravel(), rgb.mean(axis=3).ravel())[0, 1] > 0.95


def test_a_box_follows_a_change_of_resolution(client):
    path = FILES / "resolution_change.mkv"
    clip = client.read(path, -1, crop=iso.RandomResizedCrop((48, 48), scale=(0.5, 0.6)), seed=2)
    assert distance_from_its_box(client.read(path, -1).data, clip) < 8


@pytest.mark.parametrize(
    ("options", "shape", "box"),
    [
        ({"size": iso.Cover(64, 64)}, (64, 96), (0, 0, 128, 192)),
        ({"size": iso.Cover(10, 100)}, (67, 100), (0, 0, 128, 192)),
        ({"size": iso.Cover(256, 300), "crop": (256, 300)}, (256, 300), (0, 21, 128, 150)),
        ({"size": lambda info: (info.height // 4, info.num_frames)}, (32, 100), (0, 0, 128, 192)),
        ({"size": lambda info: iso.Fit(max_side=48)}, (32, 48), (0, 0, 128, 192)),
        ({"size": 64, "crop": iso.CropAt((64, 64), 0)}, (64, 64), (0, 0, 128, 128)),
        ({"size": 64, "crop": iso.CropAt((64, 64), 0.5)}, (64, 64), (0, 32, 128, 128)),
        ({"size": 64, "crop": iso.CropAt((48, 48), 1)}, (48, 48), (32, 96, 96, 96)),
        ({"crop": iso.CropAt((28, 92), torch.tensor(0.7))}, (28, 92), (70, 70, 28, 92)),
        ({"crop": lambda info: None}, (128, 192), (0, 0, 128, 192)),
        ({"crop": iso.RandomResizedCrop((500, 500), (1, 1), (1, 1))}, (500, 500), (0, 32, 128, 128)),
    ],
)
def test_sizes_and_boxes(client, options, shape, box):
    clip = client.read(PLAIN, 0, **options)
    assert (clip.data.shape[1:3], clip.box) == (shape, box)


def test_draws_cover_their_range_and_no_more(client):
    def draws(**options):
        return client.read_views(PLAIN, [iso.View([])] * 400, seed=0, **options)

    assert {clip.box[:2] for clip in draws(crop=iso.RandomCrop((126, 191)))} == {
        (top, left) for top in range(3) for left in range(2)
    }
    boxes = np.array([clip.box for clip in draws(crop=iso.RandomResizedCrop((8, 8), (0.2, 0.5), (0.5, 1)))])
    shares, ratios = boxes[:, 2] * boxes[:, 3] / (128 * 192), boxes[:, 3] / boxes[:, 2]
    assert [shares.min(), shares.max(), ratios.min(), ratios.max()] == pytest.approx(
        [0.2, 0.5, 0.5, 1], abs=0.02
    )
    assert (boxes[:, :2] + boxes[:, 2:]).max(axis=0).tolist() == [128, 192]
    assert 70 < collections.Counter(clip.flipped for clip in draws(flip=0.25))[True] < 130


def test_every_draw_follows_the_seed_or_else_torch(client):
    def drawn(read=client.read, **seed):
        clip = read(PLAIN, iso.RandomClip(2), crop=iso.RandomResizedCrop((8, 8)), flip=0.5, **seed)
        return clip.indices[0], clip.box, clip.flipped

    def by_a_reader(path, frames, **options):
        with client.open(path, **options) as video:
            video.read(frames)
            return video.read(frames)

    state = torch.get_rng_state()
    assert drawn(seed=7) == drawn(seed=7) == drawn(by_a_reader, seed=7) != drawn(seed=8)
    assert torch.equal(torch.get_rng_state(), state)
    first, second = drawn(), drawn()
    torch.set_rng_state(state)
    assert drawn() == first != second


def test_a_users_selection_and_the_built_in_ones_that_it_calls_follow_the_seed(client):
    def choose(video):
        return [
            *video.rng.integers(100, size=2),
            *iso.RandomClip(1)(video),
            *iso.Uniform(2, jitter=True)(video),
        ]

    chosen = client.read(PLAIN, choose, seed=1).indices.tolist()
    with client.open(PLAIN, seed=1) as video:
        again = [video.read(choose), video.read(choose), client.submit(PLAIN, choose, seed=1).result()]
    assert [clip.indices.tolist() for clip in again] == [chosen] * 3
    assert client.read(PLAIN, choose, seed=2).indices.tolist() != chosen
    assert len({tuple(client.read(PLAIN, choose).indices) for _ in range(3)}) == 3


def test_a_loop_over_a_reader_has_one_box(client, plain_frames):
    with client.open(PLAIN, crop=iso.RandomCrop((20, 20)), flip=0.5) as video:
        assert len({(chunk.box, chunk.flipped) for chunk in video.chunks(10)}) == 1
        torch.manual_seed(3)
        clip = video.read(0)
        torch.manual_seed(3)
        assert np.array_equal(list(video), box_of(plain_frames, clip))
        assert len({video.read(0).box for _ in range(5)}) > 1


@pytest.mark.parametrize("crop", [(129, 10), iso.RandomCrop((10, 193)), iso.CropAt((200, 200), 0)])
def test_a_video_that_is_too_small_is_named(client, crop):
    with pytest.raises(iso.FrameTooSmallError, match=r"bt709_limited\.mp4: crop=.* does not fit .* Cover\("):
        client.read(PLAIN, 0, crop=crop)


@pytest.mark.parametrize(
    ("too_small_for_any", "too_small_for_this"),
    [
        (39, 40),
        ((100, 39), lambda info: (100, 39)),
        (iso.Cover(99, 39), iso.Cover(99, 40)),
        (iso.Fit(max_side=99), iso.Fit(max_side=100)),
        (iso.Fit(max_pixels=3999), iso.Fit(max_pixels=4000)),
    ],
)
def test_a_video_is_blamed_only_if_another_could_give_the_crop(client, too_small_for_any, too_small_for_this):
    for size, error in (too_small_for_any, ValueError), (too_small_for_this, iso.FrameTooSmallError):
        with pytest.raises(ValueError, match="does not fit") as caught:
            client.read(PLAIN, 0, size=size, crop=(100, 40))
        assert caught.type is error


def test_a_crop_can_follow_the_video(client):
    def square(info):
        return iso.RandomCrop((info.height // 2, info.height // 2))

    given, plain = (client.read(PLAIN, 0, crop=crop, seed=3) for crop in (square, iso.RandomCrop((64, 64))))
    assert (given.box, given.data.tobytes()) == (plain.box, plain.data.tobytes())
    with client.open(PLAIN, crop=square) as video:
        assert len({video.read(0).box for _ in range(5)}) > 1
        assert len({chunk.box for chunk in video.chunks(25)}) == 1
    # Its pixels are wide, so that it is stored as 96x128.
    corrected = client.read(MORE / "old_phone.3gp", 0, crop=lambda info: (8, info.width), correct="aspect")
    assert corrected.data.shape == (1, 8, 140, 3)
    with pytest.raises(iso.FrameTooSmallError):
        client.read(PLAIN, 0, size=(8, 8), crop=square)
    with pytest.raises(TypeError, match=r"crop must be \(height, width\), not int"):
        client.read(PLAIN, 0, crop=lambda info: 8)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: iso.Cover(0, 1), "height must be at least 1"),
        (lambda: iso.RandomCrop(224), r"size must be \(height, width\)"),
        (lambda: iso.CropAt((1, 1), 2), "position must be from 0 to 1"),
        (lambda: iso.RandomResizedCrop((1, 1), scale=(1, 0.5)), r"scale must be \(least, most\)"),
        (lambda: iso.RandomResizedCrop((1, 1), ratio=(0, 1)), "ratio must be above 0"),
        (lambda: iso.read(PLAIN, flip=1.5), "flip must be from 0 to 1"),
        (lambda: iso.read(PLAIN, seed=0.5), "seed must be an int"),
        (lambda: iso.read(PLAIN, size=iso.Cover), "size must be an int"),
        (lambda: iso.read(PLAIN, correct="colour"), "correct must be one of"),
        (lambda: iso.read(PLAIN, correct=True), "correct must be"),
        (lambda: iso.read(PLAIN, correct={"hdr": False}), "correct must be"),
        (lambda: iso.read(PLAIN, crop=iso.RandomCrop), "crop must be"),
        (lambda: iso.read(PLAIN, audio=True), "audio must be a WithAudio"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_what_a_size_function_returns_is_checked(client):
    with pytest.raises(TypeError, match="size must be an int, not float"):
        client.read(PLAIN, 0, size=lambda info: info.height / 2)
    with pytest.raises(iso.LimitExceededError):
        client.read(PLAIN, 0, crop=iso.RandomResizedCrop((60000, 60000)))
