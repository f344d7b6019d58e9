import collections
import copy
import datetime
import json
import logging

import numpy as np
import psutil
import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader

import isolated_decode as iso
from isolated_decode.torch import SkipErrors
from isolated_decode.torch._failures import FailureRate

from ..support.slow import slow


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


class Marked:
    def __init__(self, is_bad):
        self.is_bad = is_bad

    def __len__(self):
        return len(self.is_bad)

    def __getitem__(self, index):
        if self.is_bad[index]:
            raise iso.InvalidVideoError("bad", source="bad.mp4")


class Keyed:
    """Each sample is its index, which can be anything."""

    def __init__(self, is_bad):
        self.is_bad = is_bad

    def __len__(self):
        return 1000

    def __getitem__(self, index):
        if self.is_bad(index):
            raise iso.InvalidVideoError("bad")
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


def samples_until_stopped(rate, seed, most, length=20_000, **settings):
    """Run one process of a job on a shuffled dataset. Return None if it gets through `most` samples."""
    generator = np.random.default_rng(seed)
    dataset = SkipErrors(Marked(generator.random(length) < rate), max_tries=100, **settings)
    for count, index in enumerate(generator.choice(length, most, replace=False).tolist()):
        try:
            dataset[index]
        except iso.TooManyFailuresError:
            return count
    return None


@pytest.mark.parametrize(("processes", "most"), [(15, 200), slow(400, 5000)])
@pytest.mark.parametrize("rate", [0.02, 0.05])
@pytest.mark.timeout(600)  # The slow cases draw two million samples.
def test_a_job_within_the_limit_is_not_stopped(rate, processes, most):
    assert {samples_until_stopped(rate, seed, most) for seed in range(processes)} == {None}


@pytest.mark.parametrize(("rate", "median"), [(0.5, 50), (0.2, 130), slow(0.1, 1050)])
@pytest.mark.parametrize("processes", [11, slow(400)])
def test_a_job_over_the_limit_is_stopped_soon(rate, median, processes):
    counts = [samples_until_stopped(rate, seed, 3 * median) for seed in range(processes)]
    assert None not in counts
    assert np.median(counts) == pytest.approx(median, rel=0.2)


@pytest.mark.parametrize(("limit", "most"), [(0.05, 2000), slow(0.05, 100_000), slow(0.5, 20_000)])
def test_the_chance_of_a_false_alarm_allows_for_a_check_after_every_sample(limit, most):
    """Add up the chances of all the ways in which a process at the limit itself is stopped."""
    # chances[n] is that of n bad samples and no stop yet.
    chances, stopped, rate = np.ones(1), 0, FailureRate(0)
    for rate.tried in range(1, most + 1):
        chances = np.convolve(chances, [1 - limit, limit])
        rate.bad = len(chances) - 1
        while rate.is_surely_above(limit):
            chances, stopped, rate.bad = chances[:-1], stopped + chances[-1], rate.bad - 1
    assert 0 < stopped < 1e-9


def test_a_limit_of_0_allows_no_bad_sample_and_one_of_1_any_number():
    assert samples_until_stopped(0.01, 0, 1000, max_failure_rate=0) < 300
    assert samples_until_stopped(0.7, 0, 300, max_failure_rate=1) is None


def test_the_rate_counts_distinct_indices_once_a_hundred_are_tried():
    assert len([*with_bad(100, range(5)), *with_bad(99, range(30))]) == 199
    tolerated = with_bad(200, [7])
    assert sum(tolerated[7] == tolerated[7] != tolerated[index] for index in range(200)) == 198
    with pytest.raises(iso.TooManyFailuresError, match=r"6 of the 100 samples .* 5\.mp4"):
        list(with_bad(110, range(6)))  # Whatever the other ten hold, that is over 5%.
    assert len(list(with_bad(1000, range(6)))) == 1000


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


def test_the_log_gets_every_skip_of_every_process(tmp_path, monkeypatch):
    monkeypatch.setenv("RANK", "3")
    dataset = with_bad(12, [2, 9], log=(log := tmp_path / "run" / "skips.jsonl"))
    for _ in range(2):
        list(DataLoader(dataset, 6, num_workers=2, multiprocessing_context="fork"))
    records = [json.loads(line) for line in log.read_text().splitlines()]
    assert len({record.pop("pid") for record in records}) == 4
    assert all(datetime.datetime.fromisoformat(record.pop("time")).tzinfo for record in records)
    assert sorted(records, key=lambda record: record["index"]) == [
        {"rank": 3, "index": index, "source": f"{index}.mp4", "error": "InvalidVideoError", "message": "bad"}
        for index in (2, 2, 9, 9)
    ]


def test_the_log_survives_a_torn_line_an_odd_index_and_its_own_loss(tmp_path, caplog):
    (log := tmp_path / "skips.jsonl").write_text('{"time": "20')
    dataset = SkipErrors(Keyed(lambda index: index[0] == 7), log=log)
    dataset[np.int64(7), "a\nb", b"c"]
    assert json.loads(log.read_text().splitlines()[1])["index"] == [7, "a\nb", "b'c'"]
    log.unlink()
    log.mkdir()
    assert (dataset[7, 1], dataset[7, 2]) == ((323, 1), (323, 2))
    assert caplog.text.count("could not be logged") == 1


def test_another_file_is_not_taken_as_the_log(tmp_path):
    (other := tmp_path / "train.csv").write_text("a.mp4,1\n")
    with pytest.raises(ValueError, match="not a log of skips"):
        SkipErrors([1], log=other)
    with pytest.raises(ValueError, match="two files"):
        SkipErrors([1], log=tmp_path / "new", quarantine=tmp_path / "new")
    assert other.read_text() == "a.mp4,1\n"


def test_a_replacement_is_from_the_same_group():
    dataset = with_bad(1000, range(20), group=lambda index: index % 7)
    assert all(dataset[index] >= 20 and dataset[index] % 7 == index % 7 for index in range(20))
    assert with_bad(300_000, [5], group=lambda index: index in (5, 17))[5] == 17
    with pytest.raises(iso.TooManyFailuresError, match="no other is known in its group"):
        with_bad(100, [5, 17], group=lambda index: index in (5, 17))[5]


@pytest.mark.parametrize("kind", [list, np.array, torch.tensor])
def test_a_group_may_be_a_row_of_shapes(kind):
    shapes = kind([[480, 832], *[[480, 480]] * 50, [480, 832]])
    assert with_bad(52, [0], group=shapes.__getitem__)[0] == 51


def test_a_tuple_keeps_all_but_its_position():
    dataset, Index = (
        SkipErrors(Keyed(lambda index: index[0] == 7)),
        collections.namedtuple("Index", "row frames"),
    )
    assert [dataset[index] for index in [(6, 17, 480), (7, 81, 720)]] == [(6, 17, 480), (323, 81, 720)]
    assert dataset[Index(7, 81)].row == 323
    with pytest.raises(TypeError, match="must be hashable"):
        dataset[[7]]


def test_a_dataset_that_lists_its_keys_is_drawn_from():
    class Listed(Keyed):
        def keys(self):
            return [f"{shape} {number}" for shape in ("tall", "wide") for number in range(500)]

    def make():
        return SkipErrors(
            Listed(lambda key: key.endswith("7")), group=lambda key: key[:4], max_failure_rate=0.01
        )

    assert make()["wide 7"] == make()["wide 7"] != "wide 7"
    assert {make()[f"wide {number}7"][:4] for number in range(1, 9)} == {"wide"}
    with pytest.raises(iso.TooManyFailuresError, match="over max_failure_rate"):
        list(map(make().__getitem__, Listed(None).keys()))


def test_any_other_index_is_replaced_by_one_that_has_worked():
    dataset = SkipErrors(Keyed(lambda key: key.startswith("7-")), group=lambda key: key.split("-")[1])
    assert [dataset[key] for key in ("1-480p", "2-720p", "7-480p", "7-720p")] == ["1-480p", "2-720p"] * 2
    with pytest.raises(iso.TooManyFailuresError, match="'7-1080p' has no replacement"):
        dataset["7-1080p"]


def test_many_datasets_share_one_descriptor():
    """A fork server takes at most 256 with a worker's arguments."""
    first, before = with_bad(2, []), psutil.Process().num_fds()
    mixture = ConcatDataset([first, *(with_bad(2, []) for _ in range(300))])
    assert (len(mixture), psutil.Process().num_fds() <= before) == (602, True)


@pytest.mark.parametrize(
    "arguments", [{"max_tries": 0}, {"max_failure_rate": 5}, {"dataset": iter([])}, {"group": [0]}]
)
def test_a_bad_argument_is_refused(arguments):
    with pytest.raises((TypeError, ValueError), match=next(iter(arguments))):
        SkipErrors(**{"dataset": [1], **arguments})
