"""The real Lightning, Accelerate and torchdata."""

import itertools
import json
import os
import socket
import subprocess
import sys

import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset, WeightedRandomSampler

import isolated_decode as iso
from isolated_decode.torch import Buckets, ClipDataset, ClipLoader, SkipErrors

from ..support.processes import ROOT
from ..support.videos import numbers
from ..training.clips import Corpus, augmented, contents
from ..training.conftest import videos  # noqa: F401  It is a fixture.

os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")

import accelerate
import lightning
from lightning.pytorch.callbacks import ModelCheckpoint
from torchdata.stateful_dataloader import StatefulDataLoader
from torchdata.stateful_dataloader.sampler import StatefulDistributedSampler

pytestmark = [pytest.mark.timeout(600), pytest.mark.filterwarnings("error:epoch .* goes on after")]
BAD = 4


@pytest.fixture(scope="module")
def sources(videos, tmp_path_factory):  # noqa: F811
    return Corpus(videos, tmp_path_factory.mktemp("corpus")).make(11, bad=[BAD])[0]


@pytest.fixture
def dataset(sources, client):
    return augmented(sources, client)


def on_two_ranks(program, folder, sources):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = ["--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *address]
    command = [*torchrun, "-m", "tests.slow.trainers", program, folder, *sources]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "goes on after" not in done.stderr
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), []

    def training_step(self, batch, _):
        self.seen.append([self.current_epoch, contents(batch)])
        return self.weight.sum()

    def validation_step(self, batch, _):
        pass

    def predict_step(self, batch, _):
        return contents(batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def trainer(*callbacks, **arguments):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    return lightning.Trainer(
        accelerator="cpu",
        callbacks=list(callbacks),
        enable_checkpointing=bool(callbacks),
        **quiet,
        **arguments,
    )


@pytest.mark.filterwarnings("error:.*(many workers|not resumable)")
@pytest.mark.parametrize("limit", [{"max_epochs": 3}, {"max_steps": 9}], ids=str)
@pytest.mark.parametrize(
    ("saving", "is_validated"),
    [
        ({"every_n_train_steps": 1}, False),
        ({}, False),
        ({}, True),
        ({"save_on_train_epoch_end": False}, True),
    ],
    ids=["each step", "each epoch", "each validated epoch", "each validation"],
)
@pytest.mark.parametrize(
    "order",
    [
        {"batch_size": 4, "shuffle": True},
        {"batch_size": 4, "sampler": WeightedRandomSampler([1] * 11, 11)},
        {"batch_sampler": [[0, 1], [BAD], [5, 6, 7]]},
    ],
    ids=["shuffle", "sampler", "batch_sampler"],
)
def test_lightning_resumes_from_every_checkpoint(dataset, tmp_path, order, saving, is_validated, limit):
    def fit(*callbacks, checkpoint=None):
        validation = ClipLoader(dataset, sampler=[0]) if is_validated else None
        trainer(*callbacks, **limit).fit(
            model := Model(), ClipLoader(dataset, **order), validation, ckpt_path=checkpoint
        )
        return model.seen

    unbroken = fit(
        ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, auto_insert_metric_name=False, **saving)
    )
    assert [epoch for epoch, _ in unbroken] == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    assert len({json.dumps(batch) for _, batch in unbroken}) == 9
    for step in (2, 3, 4, 6) if "every_n_train_steps" in saving else (3, 6):
        resumed = fit(checkpoint=tmp_path / f"{step}.ckpt")
        if "max_steps" in limit and not saving:  # Lightning then names one epoch too many to any sampler.
            batches = [json.dumps(batch) for _, batch in unbroken[:step] + resumed]
            assert len(set(batches)) == len(batches) == 9
        else:
            assert resumed == unbroken[step:]


def test_lightning_predicts_with_the_loaders_own_arguments(dataset):
    def loader():
        return ClipLoader(dataset, 2, seed=3, rank=1, world_size=2)

    assert trainer().predict(Model(), loader()) == [contents(batch) for batch in loader()]


def test_lightning_on_two_ranks_divides_the_samples_once_and_resumes(sources, tmp_path):
    ranks = on_two_ranks("with_lightning", tmp_path, [sources[index == BAD or index] for index in range(11)])
    for order in ("shuffle", "sampler"):
        for unbroken, resumed in (rank[order] for rank in ranks):
            assert (len(unbroken), resumed) == (9, unbroken[4:])
        epochs = [
            [index for rank in ranks for at, batch in rank[order][0] if at == epoch for index, _, _ in batch]
            for epoch in range(3)
        ]
        assert [(len(indices), set(indices)) for indices in epochs] == [(12, set(range(11)))] * 3
        assert epochs[0] != epochs[1] != epochs[2]


def test_accelerate_on_two_ranks_counts_each_sample_once_and_resumes(sources, dataset, tmp_path):
    indices = [dataset[index]["index"] for index in range(11)]
    for found in on_two_ranks("with_accelerate", tmp_path, sources):
        assert found["gathered"] == [indices] * 4
        assert (found["gathered after a skip"], found["afterwards"]) == ([indices[4:8], indices[8:]], 18)
        assert found["synced"] == [False, True, True]
        broken_off, following = found["unbroken"]
        assert (
            found["loaded"] == found["loaded and skipped"] == found["skipped"] == [broken_off[1:], following]
        )
        assert found["all skipped"] == [[], following]


def test_accelerate_keeps_the_loader_and_moves_its_batches(dataset, monkeypatch):
    accelerator, loader = accelerate.Accelerator(cpu=True), ClipLoader(dataset, 8)
    unprepared = accelerate.skip_first_batches(loader, 1)
    assert [batch["index"].tolist() for batch in unprepared] == [[8, 9, 10]]
    assert accelerator.prepare(loader) is loader
    monkeypatch.setattr(accelerate.PartialState(), "device", torch.device("meta"))
    assert [(batch["video"].is_meta, len(batch["video"])) for batch in loader] == [(True, 8), (True, 3)]


class Counted(IterableDataset):
    def __init__(self, sources):
        self.sources, self.done = sources, 0

    def __iter__(self):
        for source in self.sources[self.done :]:
            self.done += 1
            try:
                yield numbers(iso.read(source, 0).data)[0]
            except iso.VideoError as error:
                yield error

    def state_dict(self):
        return {"done": self.done}

    def load_state_dict(self, state):
        self.done = state["done"]


def rest_and_resumed(make_loader, describe, stop):
    batches = iter(loader := make_loader())
    list(itertools.islice(batches, stop))
    (resumed := make_loader()).load_state_dict(loader.state_dict())
    return list(map(describe, batches)), list(map(describe, resumed))


@pytest.mark.parametrize(("seed", "is_nested"), [(5, False), (None, False), (None, True)])
@pytest.mark.parametrize("workers", [0, 2])
def test_a_stateful_dataloader_resumes_with_the_same_clips(sources, workers, seed, is_nested):
    dataset = augmented(sources, seed=seed)
    if is_nested:
        dataset = SkipErrors(torch.utils.data.Subset(dataset + dataset, range(len(dataset))))
    rest, resumed = rest_and_resumed(
        lambda: StatefulDataLoader(dataset, 2, shuffle=True, num_workers=workers), contents, 1
    )
    assert (len(rest), resumed) == (5, rest)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_stateful_dataloader_finds_an_iterable_datasets_state(sources, workers, caplog):
    def make_loader():
        return StatefulDataLoader(SkipErrors(Counted(sources)), 5, num_workers=workers)

    assert rest_and_resumed(make_loader, torch.Tensor.tolist, 1) == ([[0, 100, 200, 300, 400]],) * 2
    assert "fast-forwarding" not in caplog.text


def bucketed(sources, make_loader, **arguments):
    buckets = Buckets([(128, 192)], [2, 3], fps=10, batch_size=3)
    parts = [iso.Segment(source, 0, 0.2 + index % 2 / 10) for index, source in enumerate(sources)]
    dataset = SkipErrors(ClipDataset(parts, buckets))
    return make_loader(dataset, batch_sampler=buckets.sampler(dataset), **arguments)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_stateful_dataloader_resumes_buckets(sources, workers):
    rest, resumed = rest_and_resumed(
        lambda: bucketed(sources, StatefulDataLoader, num_workers=workers), contents, 1
    )
    assert (len(rest), resumed) == (3, rest)


@pytest.mark.parametrize("make_loader", [DataLoader, ClipLoader])
def test_lightning_tells_buckets_the_epoch(sources, tmp_path, make_loader):
    def fit(*callbacks, checkpoint=None):
        trainer(*callbacks, max_epochs=3).fit(
            model := Model(), bucketed(sources, make_loader), ckpt_path=checkpoint
        )
        return [[index for index, _, _ in batch] for _, batch in model.seen]

    unbroken = fit(ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, auto_insert_metric_name=False))
    assert unbroken[:4] != unbroken[4:8] != unbroken[8:]
    assert fit(checkpoint=tmp_path / "4.ckpt") == unbroken[4:]


def test_a_trainers_wrappers_do_not_hide_the_part_that_a_sampler_draws_from(dataset):
    part = [BAD, 9]
    wrapped = lightning.fabric.utilities.distributed.DistributedSamplerWrapper(part, 1, 0)
    for loader in (
        DataLoader(dataset, sampler=wrapped),
        accelerate.Accelerator(cpu=True).prepare(DataLoader(dataset, sampler=part)),
    ):
        assert [batch["index"].item() for batch in loader] == [9, 9]
    skipped = accelerate.skip_first_batches(ClipLoader(dataset, 4), 1)
    assert next(iter(skipped))["replaced"].tolist() == [True, False, False, False]


def test_torchdatas_sampler_resumes_in_a_clip_loader(dataset):
    def make_loader():
        return ClipLoader(dataset, 2, sampler=StatefulDistributedSampler(dataset, 2, 1))

    rest, resumed = rest_and_resumed(make_loader, contents, 1)
    assert (len(rest), resumed) == (2, rest)
