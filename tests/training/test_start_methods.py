"""`iso.read` in a user's own Dataset."""

import json

import pytest

from ..support.processes import run_python

METHODS = ("fork", "spawn", "forkserver")
WITH_WORKERS = [f"{method} {persistent}" for method in METHODS for persistent in (False, True)]
CASES = ["None False", *WITH_WORKERS]


@pytest.fixture(scope="module")
def observed():
    return json.loads(run_python("from tests.training.start_methods import main; main()", *METHODS))


@pytest.mark.parametrize("case", CASES)
def test_a_client_and_a_reader_made_before_the_workers_give_the_right_frames(observed, case):
    for epoch in observed[case]["epochs"]:
        assert [sample["shown"] for sample in epoch] == [[index, index] for index in range(4)]


@pytest.mark.parametrize("case", CASES)
def test_an_error_keeps_its_type_and_the_files_name(observed, case):
    kind, message = observed[case]["error"]
    assert (kind, "absent.mp4: no such file" in message) == ("SourceNotFoundError", True)


@pytest.mark.parametrize("case", CASES)
def test_random_clips_differ_between_workers_and_epochs(observed, case):
    draws = [tuple(sample["drawn"]) for epoch in observed[case]["epochs"] for sample in epoch]
    assert len(set(draws)) == len(draws) >= 4


@pytest.mark.parametrize("persistent", [False, True])
def test_random_clips_follow_torchs_seed(observed, persistent):
    forked, spawned, served = (observed[f"{method} {persistent}"]["epochs"] for method in METHODS)
    assert (served, spawned) == (forked, forked[: len(spawned)])


@pytest.mark.parametrize("case", WITH_WORKERS)
def test_a_worker_does_not_copy_a_million_sources(observed, case):
    """As a list they take over 100 MB. A forked worker would copy it bit by bit, and the others at once."""
    assert observed[case]["growth"] < 5e6
    if not case.startswith("spawn"):  # There, torch's own memory hides it.
        assert observed[case]["private"] < 80e6
