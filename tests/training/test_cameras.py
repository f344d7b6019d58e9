"""Samples that hold several videos."""

import pickle

import pytest
import torch
from torch.utils.data import DataLoader

import isolated_decode as iso
from isolated_decode.torch import ClipDataset, ClipLoader, SkipErrors

from ..corpus import FILES
from ..support.videos import encode, numbers
from .clips import CLIP


@pytest.mark.parametrize("transform", [None, torch.Tensor.clone])
@pytest.mark.one_in(2)
def test_cameras_are_replaced_together_in_both_loaders(client, videos, transform):
    sources = [{"front": videos[n], "wrist": videos[n + 3]} for n in range(3)]
    sources[1]["wrist"] = FILES / "html_error.mp4"
    clips = ClipDataset(sources, CLIP, seed=1, keep=["source", "indices"], transform=transform, client=client)
    (batch,), (same,) = (make(SkipErrors(clips), 3) for make in (ClipLoader, DataLoader))
    assert batch.pop("source") == same.pop("source")
    torch.testing.assert_close(batch, same, rtol=0, atol=0)
    assert batch["replaced"].tolist() == [False, True, False]
    for place, index in enumerate(batch["index"].tolist()):
        frames = batch["indices"]["front"][place].tolist()
        for name, first in (("front", 100 * index), ("wrist", 100 * index + 300)):
            assert numbers(batch["video"][name][place]) == [first + frame for frame in frames]


@pytest.mark.slow
def test_a_random_clip_shows_the_same_moments_whatever_the_lengths_and_rates(client, tmp_path):
    slow = encode(tmp_path / "slow.mp4", range(20), rate=10)
    fast = encode(tmp_path / "fast.mp4", range(50), rate=20)
    sources = [{"slow": slow, "fast": fast.read_bytes()}] * 12
    dataset = ClipDataset(sources, CLIP, crop=(128, 192), client=client)
    dataset.sources = pickle.loads(pickle.dumps(dataset.sources))
    torch.manual_seed(0)
    for (batch,) in (DataLoader(dataset, 12), ClipLoader(dataset, 12)):
        for first, second in zip(batch["video"]["slow"], batch["video"]["fast"], strict=True):
            assert numbers(second) == [2 * number for number in numbers(first)]


def test_cameras_share_their_crop_and_flip(client, videos):
    crop = iso.RandomCrop((32, 32))
    sample = ClipDataset([{"a": videos[0], "b": videos[0]}], CLIP, crop=crop, flip=0.5, client=client)[0]
    assert torch.equal(sample["video"]["a"], sample["video"]["b"])


def test_cameras_need_names_that_agree(client, videos):
    with pytest.raises(TypeError, match="names to sources"):
        ClipDataset([{}], 0, client=client)[0]
    with pytest.raises(ValueError, match="different names"):
        list(ClipLoader(ClipDataset([{"a": videos[0]}, {"b": videos[0]}], 0, client=client), 2))
