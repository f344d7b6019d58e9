"""Videos that are read in the collate function, as those of video-language models are."""

import json
import pickle

import pytest
from torch.utils.data import DataLoader, IterableDataset, Subset

import isolated_decode as iso
from isolated_decode.torch import SkipErrors

from ..support.videos import numbers
from .test_iterables import Stream, number_unless

BAD = (1, 2, 7)


def rows(length=12):
    return [{"number": number, "extra": None} for number in range(length)]


def checked(batch):
    """It changes its rows, as many do."""
    return [number_unless(BAD, row.pop("number")) for row in batch]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.one_in(2)
def test_batches_stay_full_and_the_bad_videos_are_logged_and_quarantined(client, corpus, tmp_path, workers):
    sources, labels = corpus.make(8, bad=[1, 2])
    log, quarantine = tmp_path / "skips.jsonl", tmp_path / "quarantine.jsonl"
    dataset = SkipErrors(
        [{"path": path, "index": n} for n, path in enumerate(sources)], log=log, quarantine=quarantine
    )

    def first_frames(batch):
        return [
            (numbers(client.read(row["path"], 0).data)[0], row["index"], row["replaced"]) for row in batch
        ]

    context = "fork" if workers else None
    batches = list(
        DataLoader(
            dataset,
            4,
            collate_fn=dataset.collate(first_frames),
            num_workers=workers,
            multiprocessing_context=context,
        )
    )
    samples = [sample for batch in batches for sample in batch]
    assert [is_replaced for _, _, is_replaced in samples] == [False, True, True, *[False] * 5]
    assert all(shown == 100 * labels[index] for shown, index, _ in samples)
    assert {json.loads(line)["index"] for line in log.read_text().splitlines()} == {1, 2}
    assert len(quarantine.read_text().splitlines()) == 2


def test_a_replacement_stays_in_its_split_and_survives_pickling():
    dataset = SkipErrors(rows())
    dataset, collate = pickle.loads(pickle.dumps((dataset, dataset.collate(checked))))
    assert list(DataLoader(Subset(dataset, [1, 2, 7, 9]), 2, collate_fn=collate)) == [[9, 9], [9, 9]]
    assert dataset.dataset == rows()


def test_rows_may_be_copies_with_fewer_columns():
    dataset = SkipErrors(rows())
    collate = dataset.collate(lambda batch: (checked(batch), {len(row) for row in batch}))
    trimming = DataLoader(
        dataset, 6, collate_fn=lambda batch: collate([{"number": row["number"]} for row in batch])
    )
    assert [(len(found), left) for found, left in trimming] == [(6, {0})] * 2


def test_without_batching_and_without_a_loader():
    dataset = SkipErrors(rows())
    assert dataset.collate(checked)(rows(4)) == [0, 0, 0, 3]
    found = list(DataLoader(dataset, None, collate_fn=dataset.collate(lambda row: checked([row])[0])))
    assert (len(found), set(found)) == (12, set(range(12)) - set(BAD))


def test_a_passing_crash_replaces_nothing_and_other_errors_propagate():
    errors = [KeyError("mine"), None, None, iso.WorkerCrashedError("a.mp4: killed", source="a.mp4")]

    def flaky(batch):
        if error := errors.pop():
            raise error

    dataset = SkipErrors(rows(2))
    with pytest.raises(KeyError):
        list(DataLoader(dataset, 2, collate_fn=dataset.collate(flaky)))
    assert not errors


@pytest.mark.parametrize("is_stream", [False, True])
def test_both_limits_hold(is_stream):
    def run(bad, **limits):
        dataset = SkipErrors(Stream(lambda: iter(range(400))) if is_stream else range(400), **limits)
        return list(
            DataLoader(
                dataset, 4, collate_fn=dataset.collate(lambda some: [number_unless(bad, n) for n in some])
            )
        )

    with pytest.raises(iso.TooManyFailuresError, match="3 samples in a row"):
        run(range(400), max_tries=3)
    with pytest.raises(iso.TooManyFailuresError, match="over max_failure_rate"):
        run(range(0, 400, 3))
    assert run(range(0, 400, 25))


@pytest.mark.parametrize(("size", "expected"), [(3, [[0, 3, 4], [5, 6]]), (1, [[0], [3], [4], [5], [6]])])
def test_a_streams_next_row_takes_the_place(size, expected):
    dataset = SkipErrors(Stream(lambda: iter(rows(8))))
    assert list(DataLoader(dataset, size, collate_fn=dataset.collate(checked))) == expected


def test_a_stream_that_a_wrapper_shares_out_loses_no_other_row():
    class EveryOther(IterableDataset):
        def __iter__(self):
            return (row for place, row in enumerate(dataset) if place % 2 == 0)

    dataset = SkipErrors(Stream(lambda: iter(rows())))
    assert list(DataLoader(EveryOther(), 3, collate_fn=dataset.collate(checked))) == [[0, 4], [6, 8, 10]]
