"""`ClipLoader` with a user's sampler or batch sampler."""

import itertools

import pytest
import torch
from torch.utils.data import BatchSampler, DistributedSampler, RandomSampler

from isolated_decode.torch import ClipDataset, ClipLoader, SkipErrors

from ..corpus import FILES, PLAIN
from .clips import augmented, contents
from .test_loader import order


@pytest.fixture
def dataset(client):
    return ClipDataset([PLAIN] * 7, 0, size=8, client=client)


def test_a_sampler_gives_the_order(dataset):
    loader = ClipLoader(dataset, 2, sampler=torch.tensor([5, 0, -1]))
    assert (len(loader), order(loader)) == (2, [[5, 0], [6]])
    endless = ClipLoader(dataset, 2, sampler=itertools.cycle([1, 2, 3]))
    assert order(itertools.islice(endless, 2)) == [[1, 2], [3, 1]]
    own, same = (RandomSampler(dataset, generator=torch.Generator().manual_seed(4)) for _ in range(2))
    assert order(ClipLoader(dataset, 7, sampler=own)) == [list(same)]


def test_buckets_keep_their_shape_through_a_skip(client):
    sources = [FILES / "empty.mp4", *[FILES / "odd_size.webm"] * 8, PLAIN]
    dataset = SkipErrors(ClipDataset(sources, 0, client=client), group=lambda index: index in (0, 9))
    assert order(ClipLoader(dataset, batch_sampler=[[1, 2, 3], [0, 9]])) == [[1, 2, 3], [9, 9]]


@pytest.mark.parametrize("is_batched", [False, True])
def test_the_epoch_can_be_set_on_the_loader_or_the_sampler_or_left_to_count(dataset, is_batched):
    sampler, twin = (DistributedSampler(dataset, 3, 1) for _ in range(2))
    given = (
        {"batch_sampler": BatchSampler(sampler, 3, False)}
        if is_batched
        else {"batch_size": 3, "sampler": sampler}
    )
    loader = ClipLoader(dataset, rank=1, world_size=3, **given)
    for epoch, told in [(0, None), (1, None), (7, sampler), (7, sampler), (4, loader), (5, None)]:
        if told is not None:
            told.set_epoch(epoch)
        twin.set_epoch(epoch)
        assert (order(loader), loader.state_dict()["epoch"]) == ([list(twin)], epoch + 1)


def test_ranks_that_are_named_take_a_samplers_batches_in_turn(dataset):
    def orders(**arguments):
        loaders = [ClipLoader(dataset, rank=rank, world_size=2, **arguments) for rank in range(2)]
        found = [torch.manual_seed(loader.rank) and order(loader) for loader in loaders]
        assert list(map(len, found)) == list(map(len, loaders))
        return found

    assert orders(batch_sampler=[[0, 1, 2], [3], [4, 5]]) == [[[0, 1, 2], [4, 5]], [[3], [4, 5]]]
    assert orders(batch_size=2, sampler=range(7)) == [[[0, 1], [4, 5]], [[2, 3], [6, 6]]]
    assert orders(batch_size=2, sampler=range(7), drop_last=True) == [[[0, 1]], [[2, 3]]]
    first, second = orders(batch_size=4, sampler=RandomSampler(dataset))
    assert {*first[0], *second[0]} == set(range(7))


def test_a_sample_that_is_drawn_again_gets_other_draws(client, videos):
    (batch,) = ClipLoader(augmented(videos, client), 4, sampler=[2] * 4, seed=0)
    assert len({checksum for _, _, checksum in contents(batch)}) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sampler": [0], "shuffle": True}, "takes the place of shuffle"),
        ({"batch_sampler": [[0]], "batch_size": 2}, "takes the place of batch_size"),
        ({"sampler": 3}, "sampler must be iterable"),
        ({"sampler": [7]}, "there is no sample 7"),
        ({"sampler": [(0, 16)]}, "must give ints"),
        ({"batch_sampler": [0, 1]}, "must give lists"),
        ({"batch_sampler": [[]]}, "an empty batch"),
    ],
)
def test_a_bad_sampler_is_refused(dataset, arguments, message):
    with pytest.raises((IndexError, TypeError, ValueError), match=message):
        list(ClipLoader(dataset, **arguments))
