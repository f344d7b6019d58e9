"""`SkipErrors` over the streams of Hugging Face's `datasets`, whose videos the drop-in decodes."""

import itertools
import json
import os
import sys
import types

import pytest
from torch.utils.data import ChainDataset, DataLoader

import isolated_decode as iso
from isolated_decode.compat.torchcodec.decoders import VideoDecoder
from isolated_decode.default_client import default_client
from isolated_decode.torch import SkipErrors

from ..corpus import FILES, PLAIN
from ..support.videos import numbers

os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")

import datasets

ROWS, BAD = 12, (0, 4, 5, 11)
GOOD = [number for number in range(ROWS) if number not in BAD]


@pytest.fixture(autouse=True)
def drop_in(monkeypatch):
    monkeypatch.setattr("torchcodec.decoders.VideoDecoder", VideoDecoder)


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streams")
    for number in range(ROWS):
        (folder / f"{number}.mp4").write_bytes(
            (FILES / "html_error.mp4" if number in BAD else PLAIN).read_bytes()
        )
    return [str(folder / f"{number}.mp4") for number in range(ROWS)]


@pytest.fixture
def names(paths):
    return datasets.Dataset.from_dict({"video": paths, "n": range(ROWS)}).to_iterable_dataset(2)


@pytest.fixture
def videos(names):
    return names.cast_column("video", datasets.Video())


def read(row):
    return {"shown": numbers(iso.read(row["video"], row["n"]).data)[0]}


def read_batch(rows, indices):
    assert indices == rows["n"]
    return {
        "shown": [
            read({"video": path, "n": n})["shown"] for path, n in zip(rows["video"], indices, strict=True)
        ]
    }


async def read_concurrently(row):
    return {"shown": numbers((await default_client().aread(row["video"], row["n"])).data)[0]}


async def read_batch_concurrently(rows):
    return {
        "shown": [
            (await read_concurrently({"video": path, "n": n}))["shown"]
            for path, n in zip(rows["video"], rows["n"], strict=True)
        ]
    }


def decode(row):
    return {"shown": numbers([row["video"][row["n"]].permute(1, 2, 0).numpy()])[0]}


STREAMS = {
    "features": lambda _, videos: videos,
    "torch format": lambda _, videos: videos.with_format("torch"),
    "threads": lambda _, videos: videos.decode(num_threads=2),
    "map of decoders": lambda _, videos: videos.map(decode, remove_columns="video"),
    "batched map of decoders": lambda _, videos: videos.map(lambda rows: {}, batched=True, batch_size=5),
    "filter": lambda _, videos: videos.filter(lambda row: len(row["video"]) > 1),
    "map": lambda names, _: names.map(read),
    "batched map": lambda names, _: names.map(read_batch, with_indices=True, batched=True, batch_size=5),
    "async map": lambda names, _: names.map(read_concurrently),
    "batched async map": lambda names, _: names.map(read_batch_concurrently, batched=True, batch_size=2),
    "shuffled after": lambda names, _: names.map(read).shuffle(0, buffer_size=100),
    "shuffled before": lambda _, videos: videos.shuffle(0, buffer_size=4).map(decode),
    "interleaved": lambda names, _: datasets.interleave_datasets(
        [
            names.shard(2, n).map(
                read, features=datasets.Features(names.features, shown=datasets.Value("int64"))
            )
            for n in range(2)
        ],
        stopping_strategy="all_exhausted_without_replacement",
    ),
    "chained": lambda _, videos: ChainDataset([videos]),
    "generated": lambda names, _: datasets.IterableDataset.from_generator(
        lambda rows: iter(rows),
        datasets.Features(video=datasets.Video(), n=datasets.Value("int64")),
        {"rows": list(names)},
    ),
}


@pytest.mark.parametrize("stream", STREAMS)
def test_bad_rows_are_skipped_logged_and_quarantined(names, videos, paths, tmp_path, stream):
    log, quarantine = tmp_path / "skips.jsonl", tmp_path / "quarantine.jsonl"
    rows = list(SkipErrors(STREAMS[stream](names, videos), max_tries=4, log=log, quarantine=quarantine))
    assert sorted(int(row["n"]) for row in rows) == GOOD
    assert all(row.get("shown", row["n"]) == row["n"] for row in rows)
    for file in (log, quarantine):
        assert sorted(json.loads(line)["source"] for line in file.read_text().splitlines()) == sorted(
            paths[n] for n in BAD
        )


def test_workers_share_the_shards_in_every_epoch(videos):
    dataset = SkipErrors(videos.map(decode, remove_columns="video"))
    for epoch in range(2):
        dataset.set_epoch(epoch)
        loader = DataLoader(dataset, 3, num_workers=2, multiprocessing_context="fork")
        assert sorted(number for batch in loader for number in batch["shown"].tolist()) == GOOD


@pytest.mark.parametrize("stream", ["features", "map", "batched map"])
def test_a_checkpoint_resumes_after_any_row(names, videos, stream):
    for stop in range(1, len(GOOD)):
        first, second = (SkipErrors(STREAMS[stream](names, videos).with_format(None)) for _ in range(2))
        seen = [row["n"] for row in itertools.islice(first, stop)]
        second.load_state_dict(first.state_dict())
        assert seen + [row["n"] for row in second] == GOOD


@pytest.mark.parametrize("name", ["_iter", "_init_state_dict"])
def test_a_hook_that_has_moved_is_a_setup_error(videos, monkeypatch, name):
    moved = types.ModuleType("moved")
    vars(moved).update(vars(datasets.iterable_dataset))
    moved.MappedExamplesIterable = type("Moved", (), {name: lambda _: {}})
    monkeypatch.setitem(sys.modules, "datasets.iterable_dataset", moved)
    with pytest.raises(iso.SetupError, match="streams have changed"):
        iter(SkipErrors(ChainDataset([videos])))


def test_the_limit_holds_and_a_stream_without_skipping_still_raises(videos):
    with pytest.raises(iso.TooManyFailuresError, match="2 samples in a row"):
        list(SkipErrors(videos, max_tries=2))
    with pytest.raises(iso.InvalidVideoError):
        list(videos)


@pytest.mark.parametrize("is_streamed", [False, True])
def test_rows_that_fail_in_the_collate_function(names, is_streamed):
    dataset = SkipErrors(names if is_streamed else datasets.Dataset.from_list(list(names)))
    batches = list(
        DataLoader(dataset, 4, collate_fn=dataset.collate(lambda rows: [read(row)["shown"] for row in rows]))
    )
    assert [len(batch) for batch in batches] == [4] * (2 if is_streamed else 3)
    assert set(itertools.chain(*batches)) == set(GOOD)
