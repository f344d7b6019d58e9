"""Is decoding the bottleneck? Clocks are stood in for, so nothing here is timed."""

import dataclasses
import itertools
import multiprocessing
import types

import pytest
import torch
from torch.utils.data import DataLoader

import isolated_decode as iso
from isolated_decode.default_client import default_client
from isolated_decode.torch import ClipDataset, ClipLoader, SkipErrors, _stats

from ..corpus import PLAIN
from ..support.slow import slow


@pytest.mark.parametrize("method", ["fork", slow("spawn"), slow("forkserver")])
@pytest.mark.slow
def test_a_client_counts_the_reads_of_dataloader_workers_that_have_ended(method):
    with iso.Client(1) as own, iso.Client(1) as other:
        clients = own, default_client(), other
        before = [client.stats(children=True) for client in clients]
        dataset = ClipDataset([PLAIN] * 3, 0, client=own) + ClipDataset([PLAIN] * 2, 0)
        own.read(PLAIN, 0)
        list(DataLoader(dataset, num_workers=2, multiprocessing_context=method))
        after = [client.stats(children=True) for client in clients]
        assert [new.requests - old.requests for old, new in zip(before, after, strict=True)] == [4, 2, 0]
        assert own.stats().requests == 1
        assert after[0].seconds["decode"] > own.stats().seconds["decode"]


def read_with_a_child(client, depth, counts):
    client.probe(PLAIN)
    if depth:
        (
            child := multiprocessing.get_context("fork").Process(
                target=read_with_a_child, args=(client, depth - 1, counts)
            )
        ).start()
        child.join()
    counts.put(client.stats(children=True).requests)


@pytest.mark.slow
def test_grandchildren_count_but_neither_parents_nor_siblings_do():
    counts = multiprocessing.get_context("fork").SimpleQueue()
    with iso.Client(1) as client:
        read_with_a_child(client, 2, counts)
        read_with_a_child(client, 1, counts)
    assert [counts.get() for _ in range(5)] == [1, 2, 3, 1, 5]
    counts.close()


def test_a_loader_counts_its_own_samples_and_reads(client, corpus):
    sources, _ = corpus.make(8, bad=[5])
    loader = ClipLoader(SkipErrors(ClipDataset(sources, 0, transform=torch.Tensor.float, client=client)), 3)
    assert str(loader.stats()).endswith("No batch has been loaded yet.")
    before = client.stats().seconds
    list(loader)
    stats, after = loader.stats(), client.stats().seconds
    assert (stats.batches, stats.samples, stats.replaced) == (3, 8, 1)
    for stage in ("fetch", "open", "decode"):
        assert stats.seconds[stage] == pytest.approx(after[stage] - before[stage])
    assert all(seconds > 0 for seconds in stats.seconds.values())
    names, seconds = zip(*stats.slowest, strict=True)
    assert (len({*names} & {*map(str, sources)}), list(seconds)) == (5, sorted(seconds, reverse=True))
    assert str(stats).startswith("3 batches, 8 samples (1 replaced); stalled")


def test_only_the_wait_for_a_batch_is_a_stall(client, monkeypatch):
    now = [0]
    monkeypatch.setattr(_stats, "time", types.SimpleNamespace(perf_counter=lambda: now[0]))

    def taking_a_second(video):
        now[0] += 1
        return video

    loader = ClipLoader(ClipDataset([PLAIN] * 4, 0, transform=taking_a_second, client=client))
    for _ in itertools.chain(loader, loader):
        now[0] += 9
    stats = loader.stats()
    assert (stats.stalled, stats.elapsed, stats.seconds["first_batch"], stats.seconds["transform"]) == (
        8,
        80,
        2,
        6,
    )
    assert stats.advice.startswith("The loop waited for 10% of its time, mostly for the transform")


@pytest.mark.parametrize(
    ("changes", "seconds", "advice"),
    [
        ({"stalled": 4}, {}, "decoding is not the bottleneck"),
        ({}, {}, "more than Client(workers=2)"),
        ({}, {"first_batch": 30}, "client.start()"),
        ({}, {"replace": 30}, "quarantine"),
        ({"slowest": (("a\n.mp4", 120),)}, {}, "such as a\\n.mp4"),
        ({}, {"fetch": 300}, "local disk"),
        ({"workers": 8}, {}, "idle: raise prefetch"),
        ({}, {"open": 150, "decode": 40}, "index_cache"),
    ],
)
def test_the_advice_names_the_main_cause(changes, seconds, advice):
    empty = _stats.Stopwatch().stats(2)
    busy = {"batches": 100, "samples": 800, "elapsed": 100, "stalled": 50}
    stats = dataclasses.replace(empty, **busy | changes, seconds=empty.seconds | {"decode": 190} | seconds)
    assert advice in str(stats).splitlines()[-1]


def test_reads_are_spans_in_torchs_profiler(client):
    dataset = ClipDataset([PLAIN] * 2, 0, client=client)
    with torch.autograd.profiler.profile(use_kineto=True) as profile:
        dataset[0], list(ClipLoader(dataset))
    counts = {event.key: event.count for event in profile.key_averages()}
    assert counts["isolated_decode.read"] >= 1
    assert counts["isolated_decode.wait_for_read"] >= 2
