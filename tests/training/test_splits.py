"""A replacement is a sample that the same loop could have been given, and says that it is one."""

import pytest
import torch
from torch.utils.data import (
    BatchSampler,
    ConcatDataset,
    DataLoader,
    DistributedSampler,
    RandomSampler,
    Subset,
    SubsetRandomSampler,
    WeightedRandomSampler,
    random_split,
)

import isolated_decode as iso
from isolated_decode.torch import ClipDataset, ClipLoader, SkipErrors

from ..support.slow import slow
from .test_skipping import Keyed, with_bad

BAD = range(3, 60, 10)
PART = [13, 40, 23, 41, 42, 3, 43, 44]
GOOD = set(PART) - set(BAD)


class Wrapper:
    """Like the class with which people give each side of a split its own transform."""

    def __init__(self, inner):
        self.inner = inner

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, index):
        return self.inner[index]


class Unknown:
    """A sampler that does not say what it draws from."""

    def __init__(self, items):
        self._items = items

    def __len__(self):
        return len(self._items)

    def __iter__(self):
        return iter(self._items)


def drawn(loader):
    return torch.cat([batch["index"] if isinstance(batch, dict) else batch for batch in loader]).tolist()


NESTINGS = {
    "subset": lambda whole: Subset(whole, PART),
    "negative": lambda whole: Subset(whole, torch.tensor(PART) - 60),
    "two subsets": lambda whole: Subset(Subset(whole, range(59, -1, -1)), [59 - n for n in PART]),
    "concatenated": lambda whole: Subset(whole, PART[:4]) + Subset(whole, PART[4:]),
    "of a concatenation": lambda whole: Subset(
        ConcatDataset([Subset(whole, [0]), whole]), [n + 1 for n in PART]
    ),
    "wrapped again": lambda whole: SkipErrors(Subset(whole, PART)),
}
SAMPLERS = {
    "subset": lambda: {"batch_size": 1, "sampler": SubsetRandomSampler(PART)},
    "list": lambda: {"batch_size": 1, "sampler": PART},
    "weights": lambda: {
        "batch_size": 1,
        "sampler": WeightedRandomSampler([n in PART for n in range(60)], 8, False),
    },
    "batches": lambda: {"batch_sampler": [[n] for n in PART]},
    "batch sampler": lambda: {"batch_sampler": BatchSampler(SubsetRandomSampler(PART), 1, False)},
    "unknown": lambda: {"batch_size": 2, "sampler": Unknown(PART)},
    "unknown batches": lambda: {"batch_sampler": Unknown([PART[:3], PART[3:]])},
}


def test_no_sample_crosses_a_random_split():
    for seed in range(20):
        for part in random_split(with_bad(60, BAD), [0.8, 0.2], torch.Generator().manual_seed(seed)):
            assert {*part, *drawn(DataLoader(part, 4))} == set(part.indices) - set(BAD)


@pytest.mark.parametrize(
    "nest",
    [
        *NESTINGS.values(),
        lambda whole: Wrapper(Subset(whole, PART)),
        lambda whole: Subset(Wrapper(whole), PART),
    ],
)
def test_a_replacement_stays_inside_every_layer(nest):
    dataset = nest(with_bad(60, BAD))
    assert {dataset[index] for index in range(8)} == set(drawn(DataLoader(dataset, 3))) == GOOD


@pytest.mark.parametrize("method", [None, "fork"])
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_replacement_is_one_that_the_sampler_draws_from(sampler, method):
    workers = {"num_workers": 1, "multiprocessing_context": method} if method else {}
    found = drawn(DataLoader(with_bad(60, BAD), **SAMPLERS[sampler](), **workers))
    assert (len(found), set(found)) == (8, GOOD)


@pytest.mark.parametrize("is_known", [slow(True), slow(False)])
def test_a_spawned_worker_knows_its_sampler(is_known):
    unknown = Unknown(PART)
    unknown.labels = ClipDataset(["a.mp4"], 0, labels=["a" * (1 << 20)]).labels  # They have a descriptor.
    sampler = PART if is_known else unknown
    loader = DataLoader(with_bad(60, BAD), sampler=sampler, num_workers=1, multiprocessing_context="spawn")
    assert (set(drawn(loader)), len(unknown.labels[0])) == (GOOD, 1 << 20)


def test_samplers_and_subsets_narrow_each_other():
    dataset = Subset(with_bad(60, BAD), range(10, 60))
    assert set(drawn(DataLoader(dataset, sampler=RandomSampler(range(5))))) == {10, 11, 12, 14}


def test_ranks_replace_from_the_whole_split_alike():
    part = Subset(with_bad(60, BAD), PART)
    for rank in range(4):
        sampler = DistributedSampler(part, 4, rank, shuffle=False)
        assert drawn(DataLoader(part, sampler=sampler)) == [part[index] for index in sampler]


class OwnPart(DistributedSampler):
    def __iter__(self):
        return (index for index in super().__iter__() if index in PART)


class Filtered:
    def __init__(self, sampler):
        self.sampler = sampler

    def __iter__(self):
        return (index for index in self.sampler if index in PART)


def test_an_unknown_sampler_with_batches_of_one():
    whole = with_bad(60, BAD)
    assert len(drawn(DataLoader(whole, sampler=Unknown([3, *range(59)])))) == 60
    worker = {"num_workers": 1, "multiprocessing_context": "fork"}
    assert drawn(DataLoader(whole, sampler=Unknown([40, 3]), **worker)) == [40, 40]
    assert drawn(DataLoader(whole, sampler=Unknown([3, 40]))) == [40, 40]
    for sampler in (Unknown(PART * 8), OwnPart(whole, 1, 0), Filtered(RandomSampler(whole))):
        assert set(drawn(DataLoader(whole, sampler=sampler))) == GOOD
    assert set(drawn(DataLoader(whole, batch_sampler=Unknown([[n] for n in PART])))) == GOOD
    for sampler in (Unknown([3, 13]), (index for index in [3, 40])):
        with pytest.raises(iso.TooManyFailuresError, match="part of the dataset"):
            drawn(DataLoader(whole, sampler=sampler))


def test_an_index_with_a_shape_or_a_key_stays_in_its_part():
    shaped = SkipErrors(Keyed(lambda index: index[0] == 3))
    assert list(DataLoader(shaped, None, sampler=Unknown([(3, 8), (40, 16)]))) == [[40, 8], [40, 16]]
    named = SkipErrors(Keyed(lambda index: index == "bad"))
    named.dataset.keys = lambda: ["bad", "own", *map(str, range(99))]
    assert list(DataLoader(named, None, sampler=["bad", "own"])) == ["own", "own"]


def test_a_clip_loader_keeps_to_its_part_too(client, corpus):
    whole = SkipErrors(ClipDataset(corpus.make(60, BAD)[0], 0, size=8, client=client))
    for nest in NESTINGS.values():
        assert set(found := drawn(ClipLoader(nest(whole), 8))) == GOOD
    assert found == drawn(DataLoader(nest(whole), 8))
    for sampler in (*SAMPLERS.values(), lambda: {"sampler": iter(PART)}):
        assert set(drawn(ClipLoader(whole, **sampler()))) == GOOD


@pytest.mark.parametrize("make_loader", [DataLoader, ClipLoader])
def test_a_replacement_is_marked(client, corpus, make_loader):
    dataset = SkipErrors(SkipErrors(ClipDataset(corpus.make(4, [1])[0], 0, size=8, client=client)))
    (batch,) = make_loader(dataset, 4)
    assert batch["replaced"].tolist() == [False, True, False, False]


def test_only_a_dict_that_has_an_index_or_asks_for_it_is_marked():
    rows = [{"input_ids": 1}, {"index": 1}, {"replaced": False}]
    assert list(SkipErrors(rows)) == [{"input_ids": 1}, {"index": 1, "replaced": False}, {"replaced": False}]
    assert rows[1] == {"index": 1}
