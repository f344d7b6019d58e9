"""torchvision's transforms give the right pictures, or an error that names the layout."""

import functools

import pytest
import torch
from torch import nn
from torchvision import transforms as v1
from torchvision.transforms import v2

import isolated_decode as iso
from isolated_decode.torch import ClipDataset, ClipLoader, WebDatasetDecoder

from ..corpus import PLAIN

TO_TCHW = {"THWC": (0, 3, 1, 2), "TCHW": (0, 1, 2, 3), "CTHW": (1, 0, 2, 3)}


class Own(nn.Module):
    def forward(self, video):
        return v2.functional.horizontal_flip(video)


def normalize(library):
    return library.Compose([lambda video: video / 255, library.Normalize([0.1, 0.2, 0.3], [1, 2, 3])])


OF_PLACES = [
    *(library.Resize((32, 32)) for library in (v1, v2)),
    *(library.RandomHorizontalFlip(1) for library in (v1, v2)),
    *(library.Compose([torch.Tensor.float, library.CenterCrop(16)]) for library in (v1, v2)),
    *(nn.Sequential(nn.Identity(), library.RandomApply([library.Pad(2)], 1)) for library in (v1, v2)),
    v2.RandomChoice([v2.RandomVerticalFlip(1)]),
    functools.partial(v1.functional.resize, size=[32, 32]),
    lambda video: v2.Resize((32, 32))(video),
    Own(),
]
OF_CHANNELS = [
    *map(normalize, (v1, v2)),
    *(library.Grayscale(3) for library in (v1, v2)),
    *(library.ColorJitter(saturation=(2, 2)) for library in (v1, v2)),
]
OF_VALUES = [v2.ToDtype(torch.float32, scale=True), v1.ConvertImageDtype(torch.float32), v2.RandomInvert(1)]


def read(transform, layout, count=3):
    """With three frames, time passes for channels."""
    return ClipDataset([PLAIN], iso.Uniform(count), size=48, transform=transform, layout=layout)[0]["video"]


@pytest.mark.parametrize("count", [3, 4])
@pytest.mark.parametrize("layout", TO_TCHW)
@pytest.mark.parametrize(
    ("transforms", "fine"),
    [(OF_PLACES, ["TCHW", "CTHW"]), (OF_CHANNELS, ["TCHW"]), (OF_VALUES, TO_TCHW)],
    ids=["places", "channels", "values"],
)
def test_a_transform_is_right_or_refused(transforms, fine, layout, count):
    frames = read(None, "TCHW", count)
    for transform in transforms:
        if layout in fine:
            assert torch.equal(read(transform, layout, count).permute(TO_TCHW[layout]), transform(frames))
        else:
            with pytest.raises(ValueError, match='layout="TCHW"'):
                read(transform, layout, count)


@pytest.mark.parametrize("layout", TO_TCHW)
def test_a_transform_that_moves_the_axes_first_is_taken(layout):
    for transform in (*OF_PLACES, *OF_CHANNELS):
        moving = v2.Compose([lambda video: video.permute(TO_TCHW[layout]), transform])
        torch.testing.assert_close(read(moving, layout), transform(read(None, "TCHW")), atol=1, rtol=0)


def test_time_is_the_first_axis_unless_the_channels_are():
    assert read(v2.UniformTemporalSubsample(2), "THWC").shape == (2, 48, 72, 3)
    with pytest.raises(ValueError, match="layout"):
        read(v2.UniformTemporalSubsample(2), "CTHW")


def test_every_way_to_give_a_transform_is_watched():
    flip, views = v2.RandomHorizontalFlip(1), [iso.View(0, layout="TCHW"), iso.View(0)]
    late = ClipDataset([PLAIN], 0)
    late.transform = flip
    for attempt in (
        lambda: late[0],
        lambda: list(ClipLoader(late)),
        lambda: ClipDataset([PLAIN], views, transform=flip)[0],
        lambda: ClipDataset([PLAIN], 0, transform=flip, pixel_format="gray")[0],
        lambda: WebDatasetDecoder(0, transform=flip)("mp4", PLAIN.read_bytes()),
    ):
        with pytest.raises(ValueError, match="layout"):
            attempt()


def test_a_compiled_transform_still_runs():
    compiled = torch.compile(v2.CenterCrop(16), backend="eager")
    assert read(compiled, "CTHW").shape == (3, 3, 16, 16)
