"""`make test-gpu`, as far as the stand-in can answer it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from ..gpu import questions, sandbox_search
from .test_surroundings import needs_landlock

pytestmark = [pytest.mark.slow, needs_landlock]


def test_each_answer_is_written_down_and_a_failure_stops_no_other(driver_folder, tmp_path):
    options = "--only sandbox frames leaks --files prores.mov --codecs libx264 --copies 2 --results"
    run = subprocess.run(
        [sys.executable, "-m", "tests.gpu.questions", *options.split(), tmp_path / "results"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"LD_LIBRARY_PATH": str(driver_folder)},
        stdout=subprocess.PIPE,
        text=True,
    )
    assert (run.returncode, run.stdout) == (1, (tmp_path / "results").read_text())
    sandbox, frames, leaks = run.stdout.strip().split("\n\n")
    assert "Yes, with" in sandbox
    assert "libx264: WRONG: the pixels differ" in frames  # The stand-in decodes nothing.
    assert "prores.mov: software: NVDEC, prores: no hardware decoder" in frames
    assert "reuse_gpu_decoders=False: of 2 copies, 0 show red" in leaks
    assert [each.splitlines()[-1] for each in (sandbox, frames, leaks)] == ["Good.", "FAILED.", "Good."]


def test_a_question_that_hangs_is_stopped(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["questions"])
    said = []
    assert not questions.ask(questions.frames, 0, said.append)
    assert said[-1] == "FAILED: it was stopped after 0 s."


@pytest.mark.timeout(300)
def test_the_denied_call_and_path_are_found(driver_folder, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(driver_folder))
    monkeypatch.setenv("CUDA_STAND_IN_READS", "/etc/passwd")
    monkeypatch.setenv("CUDA_STAND_IN_SETS_PRIORITY", "1")
    first, *_, last = sandbox_search.causes()
    assert (first, last) == (["seccomp", "landlock"], ["setpriority", "/etc/passwd"])
