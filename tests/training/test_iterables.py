"""`SkipErrors` around an iterable dataset."""

import functools
import itertools
import json
import pickle

import pytest
from torch.utils.data import DataLoader, IterableDataset

import isolated_decode as iso
from isolated_decode.torch import SkipErrors

from ..support.videos import numbers


class Stream(IterableDataset):
    def __init__(self, make_iterator):
        self.make_iterator = make_iterator

    def __iter__(self):
        return self.make_iterator()


def number_unless(bad, number):
    if number in bad:
        raise iso.InvalidVideoError(f"{number}.mp4: bad", source=f"{number}.mp4")
    return number


def counting(length, bad, **settings):
    return SkipErrors(
        Stream(functools.partial(map, functools.partial(number_unless, bad), range(length))), **settings
    )


def test_the_next_sample_takes_the_place_of_a_bad_one(caplog):
    dataset = pickle.loads(pickle.dumps(counting(7, [0, 3, 6])))
    assert isinstance(dataset, SkipErrors)
    assert [[batch.tolist() for batch in DataLoader(dataset, 2)] for _ in range(2)] == [[[1, 2], [4, 5]]] * 2
    assert caplog.messages == [f"skipped a sample: InvalidVideoError: {n}.mp4: bad" for n in (0, 3, 6)]


def test_errors_that_are_yielded_are_logged_and_quarantined(client, corpus, tmp_path):
    sources, _ = corpus.make(4, bad=[1])
    log, quarantine = tmp_path / "skips.jsonl", tmp_path / "quarantine.jsonl"
    dataset = SkipErrors(Stream(lambda: client.map(sources, 5)), log=log, quarantine=quarantine)
    for requests in (4, 3):
        before = client.stats().requests
        assert [numbers(clip.data) for clip in dataset] == [[5], [205], [305]]
        assert client.stats().requests - before == requests
    records = [json.loads(line) for line in log.read_text().splitlines()]
    assert [(record["index"], record["source"]) for record in records] == [(None, str(sources[1]))] * 2


@pytest.mark.parametrize("wrap", [iter, itertools.chain])
def test_a_generator_that_raises_does_not_end_the_epoch_in_silence(wrap):
    dataset = SkipErrors(Stream(lambda: wrap(number_unless([2], number) for number in range(5))))
    with pytest.raises(iso.InvalidVideoError) as caught:
        list(dataset)
    assert "catch the VideoError and yield it" in caught.value.__notes__[0]


def test_both_limits_hold_and_epochs_do_not_add_up():
    with pytest.raises(iso.TooManyFailuresError, match=r"3 samples in a row .* 4\.mp4"):
        list(counting(9, [2, 3, 4], max_tries=3))
    with pytest.raises(iso.TooManyFailuresError, match="50 of the 100 samples"):
        list(counting(1000, range(0, 1000, 2)))
    unlucky = counting(100, range(0, 100, 10))
    assert [len(list(unlucky)) for _ in range(30)] == [90] * 30


def test_it_has_the_methods_that_trainers_look_for_only_if_the_dataset_has():
    class Seeded(Stream):
        def set_epoch(self, epoch):
            self.make_iterator = lambda: iter([epoch])

    dataset = SkipErrors(Seeded(None))
    dataset.set_epoch(4)
    assert (list(dataset), hasattr(dataset, "state_dict")) == ([4], False)


def test_a_group_is_refused():
    with pytest.raises(ValueError, match="group needs indices"):
        counting(1, [], group=abs)
