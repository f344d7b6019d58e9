"""Whole programs: a user's own Dataset under each start method, two ranks, and the example."""

import functools
import json
import os
import re
import socket
import subprocess
import sys

import pytest

from ..support.processes import ROOT
from .clips import Corpus

METHODS = ("fork", "spawn", "forkserver")
WITH_WORKERS = [f"{method} {kept}" for method in METHODS for kept in (False, True)]
CASES = ["None False", *WITH_WORKERS]

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]  # The first test waits for a whole program.


@pytest.fixture(scope="module")
def ranks_folder(videos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    sources, labels = Corpus(videos, folder).make(16, bad=range(1, 16, 2))
    (folder / "train.csv").write_text("".join(map("{0.name} {1}\n".format, sources, labels)))
    return folder


def run(*arguments):
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
    result = subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True, timeout=250
    )
    assert result.returncode == 0, result.stderr
    return result


@functools.cache
def observations(*methods):
    return json.loads(run("-c", "from tests.training.start_methods import main; main()", *methods).stdout)


def observed(case):
    """Forking is quick. With the other methods, new processes spend seconds importing torch."""
    return observations(*(METHODS[:1] if case.startswith(("None ", "fork ")) else METHODS[1:]))[case]


@pytest.mark.parametrize("case", CASES)
def test_a_client_and_a_reader_made_before_the_workers_give_the_right_frames(case):
    for epoch in observed(case)["epochs"]:
        assert [sample["shown"] for sample in epoch] == [[index, index] for index in range(4)]


@pytest.mark.parametrize("case", CASES)
def test_an_error_keeps_its_type_and_the_files_name(case):
    kind, message = observed(case)["error"]
    assert (kind, "absent.mp4: no such file" in message) == ("SourceNotFoundError", True)


@pytest.mark.parametrize("case", CASES)
def test_random_clips_differ_between_workers_and_epochs(case):
    draws = [tuple(sample["drawn"]) for epoch in observed(case)["epochs"] for sample in epoch]
    assert len(set(draws)) == len(draws) >= 4


@pytest.mark.parametrize("persistent", [False, True])
def test_random_clips_follow_torchs_seed(persistent):
    forked, spawned, served = (observed(f"{method} {persistent}")["epochs"] for method in METHODS)
    assert (served, spawned) == (forked, forked[: len(spawned)])


@pytest.mark.parametrize("case", WITH_WORKERS)
def test_a_worker_does_not_copy_a_million_sources(case):
    """As a list they take over 100 MB. A forked worker would copy it bit by bit, and the others at once."""
    assert observed(case)["growth"] < 5e6
    if not case.startswith("spawn"):  # There, torch's own memory hides it.
        assert observed(case)["private"] < 80e6


def test_ranks_stay_in_step_when_one_gets_all_the_bad_files(ranks_folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = ["--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", *address]
    run(*torchrun, "-m", "tests.training.two_ranks", ranks_folder)
    ranks = [json.loads((ranks_folder / f"{rank}.json").read_text()) for rank in range(2)]
    assert ranks[0][0] == [[4, [first, first + 2]] for first in range(0, 16, 4)]
    for from_dataloader, from_clip_loader in ranks:
        assert from_dataloader == from_clip_loader
        assert [clips for clips, _ in from_dataloader] == [4] * 4
    # The eight bad sources are two links to each of these files, and two to one that is absent.
    records = map(json.loads, (ranks_folder / "quarantine.jsonl").read_text().splitlines())
    files = sorted(os.path.basename(os.path.realpath(record["source"])) for record in records)
    assert files == ["empty.mp4", "html_error.mp4", "missing_moov.mp4"]


def test_the_example_learns_despite_broken_files():
    result = run("examples/train.py")
    losses = [float(loss) for loss in re.findall(r"loss ([\d.]+)", result.stdout)]
    assert losses[-1] < losses[0] / 2
    assert result.stderr.count("skipped sample") == 3
