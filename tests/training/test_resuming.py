"""A loader's draws depend on no history, so a resumed run gives the batches of an unbroken one."""

import itertools
import json
import pickle
import random

import numpy as np
import pytest
import torch
from torch.utils.data import RandomSampler, WeightedRandomSampler

from isolated_decode.torch import ClipLoader

from ..support.slow import slow
from .clips import augmented, contents


class Buckets:
    def __iter__(self):
        batches = [np.random.permutation(batch) for batch in ([0, 1, 2], [3], [4, 5])]
        return iter(random.sample(batches, 3))


def own_selection(video):
    return video.rng.integers(len(video), size=2)


def noisy(video):
    return video ^ (
        random.randrange(4) ^ np.random.randint(4) ^ torch.randint(4, video.shape, dtype=torch.uint8)
    )


ORDERS = {
    "shuffle": lambda: {"batch_size": 2, "shuffle": True},
    "weights": lambda: {"batch_size": 2, "sampler": WeightedRandomSampler([1, 1, 9, 1, 1, 1], 6)},
    "generator": lambda: {
        "batch_size": 2,
        "sampler": RandomSampler(range(6), generator=torch.Generator().manual_seed(1)),
    },
    "buckets": lambda: {"batch_sampler": Buckets()},
}


@pytest.fixture
def dataset(client, corpus):
    return augmented(corpus.make(6, bad=[4])[0], client)


def epoch_of(loader):
    return [contents(batch) for batch in loader]


@pytest.mark.parametrize("stops", [[4], slow(range(7))])
@pytest.mark.parametrize("order", ORDERS)
def test_a_resumed_run_equals_an_unbroken_one(dataset, order, stops):
    torch.manual_seed(0)
    loader = ClipLoader(dataset, **ORDERS[order]())
    states, unbroken = [loader.state_dict()], []
    for _ in range(3):
        for batch in loader:
            unbroken.append(contents(batch))
            states.append(json.loads(json.dumps(loader.state_dict())))
    assert unbroken[:3] != unbroken[3:6] != unbroken[6:]
    assert all(number // 100 == index != 4 for batch in unbroken for index, number, _ in batch)
    for stop in stops:
        torch.manual_seed(1)
        resumed = ClipLoader(dataset, prefetch=1, **ORDERS[order]())
        resumed.load_state_dict(states[stop])
        assert [batch for _ in range(states[stop]["epoch"], 3) for batch in epoch_of(resumed)] == unbroken[
            stop:
        ]


def test_a_users_selection_and_transform_resume_too(client, videos):
    dataset = augmented(videos[:3], client, own_selection, transform=noisy)
    batches = iter(loader := ClipLoader(dataset))
    next(batches)
    resumed = ClipLoader(dataset)
    resumed.load_state_dict(loader.state_dict())
    before = random.getstate(), torch.get_rng_state().tolist()
    rest = epoch_of(batches)
    assert (random.getstate(), torch.get_rng_state().tolist()) == before
    random.random(), np.random.rand(), torch.rand(1)
    assert epoch_of(resumed) == rest != epoch_of(loader)[1:]


def test_draws_depend_only_on_the_seed_the_epoch_and_the_index(dataset):
    def samples(torch_seed, *loaders):
        torch.manual_seed(torch_seed)
        return sorted(sample for loader in loaders for batch in epoch_of(loader) for sample in batch)

    ranks = [ClipLoader(dataset, 2, shuffle=True, seed=0, rank=rank, world_size=2) for rank in range(2)]
    assert (
        samples(1, ClipLoader(dataset, 6, seed=0))
        == samples(2, *ranks)
        != samples(1, ClipLoader(dataset, seed=1))
    )


def test_one_ranks_state_serves_the_others_and_naming_its_epoch_keeps_its_place(dataset):
    first, second, resumed = (
        ClipLoader(dataset, shuffle=True, rank=rank, world_size=2) for rank in (0, 1, 1)
    )
    torch.manual_seed(10)
    first.set_epoch(5)
    next(iter(first))
    state = first.state_dict()
    torch.manual_seed(11)
    second.set_epoch(5)
    resumed.load_state_dict(state)
    resumed.set_epoch(5)
    assert epoch_of(resumed) == epoch_of(second)[1:]
    resumed.load_state_dict(state)
    resumed.set_epoch(6)
    assert epoch_of(resumed) == epoch_of(second)


def test_no_skipped_batch_is_read(client, videos):
    loader = ClipLoader(augmented(videos, client), 2)
    list(itertools.islice(loader, 3))
    resumed, before = ClipLoader(loader.dataset, 2), client.stats().requests
    resumed.load_state_dict({**loader.state_dict(), "batches": 2, "rank": 1})
    assert (len(list(resumed)), client.stats().requests - before) == (1, 2)


def test_a_resume_in_another_order_warns(dataset):
    next(iter(loader := ClipLoader(dataset, 3)))
    (changed := ClipLoader(dataset, 4)).load_state_dict(loader.state_dict())
    with pytest.warns(UserWarning, match="held other samples"):
        assert len(list(changed)) == 1


def test_a_pickled_loader_keeps_its_place(videos):
    loader = ClipLoader(augmented(videos), 2)
    loader.set_epoch(3)
    copy = pickle.loads(pickle.dumps(loader))
    assert copy.state_dict() == loader.state_dict()
    copy.sampler.set_epoch(4)
    assert (copy.state_dict()["epoch"], loader.state_dict()["epoch"]) == (4, 3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"format": 2}, "needs a newer"), ({"batches": -1}, "batches must be at least 0")],
)
def test_a_bad_state_is_refused(dataset, changes, message):
    loader = ClipLoader(dataset)
    with pytest.raises(ValueError, match=message):
        loader.load_state_dict({**loader.state_dict(), **changes})
    with pytest.raises(ValueError, match="not a ClipLoader's state"):
        loader.load_state_dict({"_num_yielded": 3})
