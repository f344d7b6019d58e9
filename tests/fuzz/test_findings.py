"""Replays what fuzzing has found. It needs no atheris."""

from pathlib import Path

import pytest

from .targets import TARGETS, load

_FINDINGS = sorted((Path(__file__).parent / "findings").iterdir())


@pytest.mark.parametrize("path", _FINDINGS, ids=lambda path: path.name)
def test_a_finding_stays_fixed(path):
    run, _ = load(path.name.partition("-")[0])
    run(path.read_bytes())  # A target raises at whatever its parser must not do.


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_still_takes_its_first_seed(name):
    run, seeds = load(name)
    run(next(iter(seeds())))
