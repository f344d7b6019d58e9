import gc
import weakref

import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, Subset

import isolated_decode as iso
from isolated_decode.torch import ClipDataset, ClipLoader, SkipErrors

from ..corpus import FILES, PLAIN
from ..support.processes import wait_for
from .clips import CLIP, starts_of


def order(loader):
    return [batch["index"].tolist() for batch in loader]


@pytest.mark.parametrize(
    "options",
    [{}, {"layout": "CTHW", "pixel_format": "rgb48"}, {"transform": lambda video: video[:, 1:].bfloat16()}],
)
@pytest.mark.one_in(3)
def test_batches_equal_a_dataloaders(client, corpus, options):
    sources, labels = corpus.make(10, bad=[0, 6])
    sources[3:5] = FILES / "rotate_90.mp4", FILES / "odd_size.webm"
    clips = ClipDataset(sources, [4, 0], labels=labels, size=32, crop=(32, 32), client=client, **options)
    loader, expected = ClipLoader(SkipErrors(clips), 4), list(DataLoader(SkipErrors(clips), 4))
    assert len(loader) == 3
    torch.testing.assert_close(list(loader), expected, rtol=0, atol=0)


def test_subsets_and_concatenations_give_what_a_dataloader_gives(client, corpus):
    sources, labels = corpus.make(12, bad=[1, 8])
    first, second = (
        ClipDataset(sources[part], frame, labels=labels[part], size=16, client=client)
        for part, frame in ((slice(6), 2), (slice(6, 12), 5))
    )
    inside = ConcatDataset([SkipErrors(first), SkipErrors(Subset(second, torch.tensor([2, -1, 0])))])
    for dataset in (inside, SkipErrors(Subset(first + second, [8, 1, 11, 0, 6]))):
        torch.testing.assert_close(list(ClipLoader(dataset, 4)), list(DataLoader(dataset, 4)), rtol=0, atol=0)
    with pytest.raises(ValueError, match="the same client="):
        ClipLoader(first + ClipDataset(sources, 0))


def test_values_that_cannot_be_collated_stay_a_list(client):
    labels = [None, 3, [1], [1, 2], "a", "b", [1, 2], [3, 4]]
    *lists, pairs = (
        batch["label"]
        for batch in ClipLoader(ClipDataset([PLAIN] * 8, 0, labels=labels, size=8, client=client), 2)
    )
    assert (lists, [column.tolist() for column in pairs]) == (
        [[None, 3], [[1], [1, 2]], ["a", "b"]],
        [[1, 3], [2, 4]],
    )


def test_the_batch_size_can_change_between_epochs(client):
    loader = ClipLoader(ClipDataset([PLAIN] * 3, 0, size=8, client=client), 1)
    loader.batch_size = 2
    assert (len(loader), order(loader)) == (2, [[0, 1], [2]])


def test_frames_are_decoded_into_the_batch_and_never_copied(client, videos, monkeypatch):
    monkeypatch.setattr(torch, "stack", None)
    monkeypatch.setattr(torch.Tensor, "__setitem__", None)
    labels = list(range(6))
    (batch,) = ClipLoader(ClipDataset(videos, CLIP, labels=labels, client=client), 6)
    assert (len(starts_of(batch, labels)), batch["video"].is_contiguous()) == (6, True)


def test_views_are_decoded_into_the_batch_and_a_seeded_dataset_keeps_its_draws(client, videos, monkeypatch):
    views = [iso.View(CLIP), iso.View(CLIP, flip=1)]
    dataset = ClipDataset(videos, views, crop=iso.RandomCrop((32, 32)), seed=3, keep=["box"], client=client)
    expected = list(DataLoader(dataset, 6))
    monkeypatch.setattr(torch.Tensor, "__setitem__", None)
    assert expected[0]["video"].shape == (6, 2, 3, 32, 32, 3)
    torch.testing.assert_close(list(ClipLoader(dataset, 6)), expected, rtol=0, atol=0)


@pytest.mark.slow
def test_a_batch_stays_on_the_device_that_its_clips_are_on(client, videos):
    (batch,) = ClipLoader(ClipDataset(videos, 0, transform=lambda video: video.to("meta"), client=client), 6)
    assert (batch["video"].device.type, batch["video"].shape) == ("meta", (6, 1, 128, 192, 3))


@pytest.mark.parametrize("transform", [None, torch.Tensor.float])
def test_batches_are_pinned_where_there_is_cuda(client, videos, transform):
    labels = list(range(6))
    dataset = ClipDataset(videos, CLIP, labels=labels, transform=transform, client=client)
    if torch.cuda.is_available():
        loader = ClipLoader(dataset, 6, pin_memory=True)
    else:
        with pytest.warns(UserWarning, match="CUDA is not available"):
            loader = ClipLoader(dataset, 6, pin_memory=True)
    (batch,) = loader
    assert (len(starts_of(batch, labels)), batch["video"].is_pinned()) == (6, torch.cuda.is_available())


def test_shapes_that_differ_are_an_error_that_names_crop(client):
    with pytest.raises(ValueError, match=r"samples 0 and 1 .* crop="):
        list(ClipLoader(ClipDataset([PLAIN, FILES / "odd_size.webm"], 0, client=client), 2))


@pytest.mark.slow
def test_the_shape_of_a_clip_that_is_skipped_does_not_matter():
    sources = [FILES / "zeroed_middle.mp4", FILES / "odd_size.webm"]
    with iso.Client(1) as client:
        (batch,) = ClipLoader(SkipErrors(ClipDataset(sources, None, client=client)), 2)
        assert torch.equal(batch["video"], torch.stack([client.read(sources[1], output="torch").data] * 2))


def test_without_skipping_an_error_comes_in_its_turn(client, corpus):
    batches = iter(ClipLoader(ClipDataset(corpus.make(6, bad=[3])[0], 0, client=client), 2))
    assert next(batches)["index"].tolist() == [0, 1]
    with pytest.raises(iso.InvalidVideoError, match=r"clip 3\.mp4"):
        next(batches)


def test_ranks_share_each_epochs_shuffle(client):
    dataset = ClipDataset([PLAIN] * 11, 0, size=8, client=client)
    loaders = [ClipLoader(dataset, 2, shuffle=True, rank=rank, world_size=3) for rank in range(3)]
    first, second = ([order(loader) for loader in loaders] for _ in range(2))
    for epoch in (first, second):
        assert {index for rank in epoch for batch in rank for index in batch} == set(range(11))
        assert [[len(batch) for batch in rank] for rank in epoch] == [[2, 2]] * 3
    loaders[1].set_epoch(0)
    assert order(loaders[1]) == first[1] != second[1]
    dropping = ClipLoader(dataset, 2, drop_last=True, rank=2, world_size=3)
    assert (len(dropping), order(dropping)) == (1, [[2, 5]])


def test_random_clips_follow_torchs_seed_and_not_the_prefetching(client, corpus):
    sources, labels = corpus.make(12, bad=[1])
    dataset = SkipErrors(ClipDataset(sources, CLIP, labels=labels, client=client))

    def starts(seed, **arguments):
        torch.manual_seed(seed)
        loader = ClipLoader(dataset, 4, **arguments)
        return [[start for batch in loader for start in starts_of(batch, labels)] for _ in range(2)]

    first, second = starts(1, prefetch=1)
    assert first != second
    assert [first, second] == starts(1, prefetch=3) != starts(2)


def test_prefetch_is_bounded_and_a_break_costs_no_worker():
    with iso.Client(2) as client:
        loader = ClipLoader(ClipDataset([PLAIN] * 100, 0, client=client), 3, prefetch=2)
        batches = iter(loader)
        next(batches)
        wait_for(lambda: client.stats().requests == 8)
        del batches
        assert next(iter(ClipLoader(ClipDataset([PLAIN], 0, client=client))))["index"] == 0
        assert (client.stats().requests, client.stats().restarts) == (9, 0)


def test_a_skipped_sample_does_not_keep_its_batch_in_memory(client):
    dataset = SkipErrors(
        ClipDataset([FILES / "zeroed_middle.mp4", PLAIN] * 2, slice(90), size=8, client=client)
    )
    gc.disable()
    try:
        storages = [weakref.ref(batch["video"].untyped_storage()) for batch in ClipLoader(dataset, 2)]
        wait_for(lambda: [storage() is None for storage in storages] == [True, True], 3)
    finally:
        gc.enable()


def test_a_dataset_that_does_its_own_reading_is_refused():
    class Own(ClipDataset):
        def __getitem__(self, index):
            return {}

    for dataset in (Own([PLAIN], 0), SkipErrors([1]), Subset(Own([PLAIN], 0), [0])):
        with pytest.raises(TypeError, match="use a DataLoader"):
            ClipLoader(dataset)
