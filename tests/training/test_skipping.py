import copy
import logging

import psutil
import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader

import isolated_decode as iso
from isolated_decode.torch import SkipErrors


class Scripted:
    """Each sample is its index, or raises the next of the errors listed for it. The last one stays."""

    def __init__(self, length, errors):
        self.length, self.errors, self.calls = length, errors, []

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        self.calls.append(index)
        errors = self.errors.get(index, [None])
        if kind := errors[min(self.calls.count(index), len(errors)) - 1]:
            raise kind(
                f"{index}.mp4: bad",
                **({"source": f"{index}.mp4"} if issubclass(kind, iso.VideoError) else {}),
            )
        return index


def with_bad(length, bad, **settings):
    return SkipErrors(Scripted(length, {index: [iso.InvalidVideoError] for index in bad}), **settings)


def test_a_replacement_depends_only_on_the_index_and_the_attempt():
    first, second = with_bad(1000, [7]), with_bad(1000, [7, 500])
    torch.manual_seed(1)
    second[500], second[3]
    assert first[7] == first[7] == second[7] == copy.deepcopy(first)[7] == 323
    assert with_bad(1000, [7, 323])[7] == 150


def test_a_run_of_bad_files_and_a_tiny_dataset_find_replacements():
    assert min(with_bad(1000, range(100), max_failure_rate=1)[index] for index in range(100)) >= 100
    assert list(with_bad(5, range(4))) == [4] * 5


@pytest.mark.parametrize("kind", [iso.WorkerCrashedError, iso.WorkerTimeoutError, iso.WorkerMemoryError])
def test_after_a_worker_error_the_index_gets_one_more_try(kind, caplog):
    dataset = Scripted(1000, {1: [kind, None], 7: [kind]})
    assert ([SkipErrors(dataset)[index] for index in (1, 7)], dataset.calls) == ([1, 323], [1, 1, 7, 7, 323])
    assert caplog.messages == [f"skipped sample 7: {kind.__name__}: 7.mp4: bad"]


@pytest.mark.parametrize(
    "kind", [iso.WorkerStartError, iso.TooManyFailuresError, KeyError, IndexError, OSError]
)
def test_nothing_but_a_video_error_is_swallowed(kind):
    with pytest.raises(kind) as caught:
        SkipErrors(Scripted(10, {1: [kind]}))[1]
    assert caught.type is kind


def test_too_many_tries_stop_the_run():
    dataset = with_bad(50, range(50), max_tries=4)
    with pytest.raises(iso.TooManyFailuresError, match=r"4 samples in a row .*\.mp4: bad") as caught:
        dataset[0]
    assert len(set(dataset.dataset.calls)) == len(dataset.dataset.calls) == 4
    assert isinstance(caught.value.__cause__, iso.InvalidVideoError)


def test_the_rate_counts_distinct_indices_once_a_hundred_are_tried():
    assert len([*with_bad(100, range(5)), *with_bad(99, range(30))]) == 199
    tolerated = with_bad(200, [7])
    assert sum(tolerated[7] == tolerated[7] != tolerated[index] for index in range(200)) == 198
    over = with_bad(1000, range(6))
    with pytest.raises(iso.TooManyFailuresError, match=r"6 of the 100 samples .* 5\.mp4"):
        list(over)


def test_faults_that_pass_do_not_add_up():
    dataset = SkipErrors(Scripted(100, {}))
    for index in range(100):
        dataset.dataset.errors = {index: [iso.SourceError]}
        assert dataset[index] != index
        dataset.dataset.errors = {}
        assert dataset[index] == index


def test_each_bad_file_is_logged_once_by_all_workers_and_epochs(tmp_path):
    handler = logging.FileHandler(tmp_path / "log")
    logging.getLogger("isolated_decode").addHandler(handler)
    try:
        loader = DataLoader(
            with_bad(12, [2, 9]), 2, shuffle=True, num_workers=2, multiprocessing_context="fork"
        )
        assert [len(torch.cat(list(loader))) for _ in range(3)] == [12] * 3
    finally:
        logging.getLogger("isolated_decode").removeHandler(handler)
        handler.close()
    assert sorted((tmp_path / "log").read_text().splitlines()) == [
        f"skipped sample {index}: InvalidVideoError: {index}.mp4: bad" for index in (2, 9)
    ]


def test_many_datasets_share_one_descriptor():
    """A fork server takes at most 256 with a worker's arguments."""
    first, before = with_bad(2, []), psutil.Process().num_fds()
    mixture = ConcatDataset([first, *(with_bad(2, []) for _ in range(300))])
    assert (len(mixture), psutil.Process().num_fds() <= before) == (602, True)


@pytest.mark.parametrize("arguments", [{"max_tries": 0}, {"max_failure_rate": 5}, {"dataset": iter([])}])
def test_a_bad_argument_is_refused(arguments):
    with pytest.raises((TypeError, ValueError), match=next(iter(arguments))):
        SkipErrors(**{"dataset": [1], **arguments})
