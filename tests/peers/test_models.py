"""Each library gives under `isolated-decode run` what it gives alone, and a `VideoError` for a bad video."""

import functools
import json
import math
import os
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ..corpus import FILES
from ..support.processes import ROOT
from ..support.videos import encode
from .side_by_side import QUIET, WITH_AUDIO, assert_same

CALLS = Path(__file__).with_name("model_calls.py")
RUN = ("-m", "isolated_decode", "run")
pytestmark = pytest.mark.timeout(900)


def waves(count, height, width):
    """Return smooth, moving pictures, which every good filter scales alike."""
    rows, columns, channels = np.ogrid[:height, :width, :3]
    return [
        (128 + 50 * np.sin(columns / 60 + channels / 3 + number / 3) + 50 * np.cos(rows / 45)).astype(
            np.uint8
        )
        for number in range(count)
    ]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder, output = tmp_path_factory.mktemp("videos"), tmp_path_factory.mktemp("results") / "pickle"
    small, turn = waves(50, 180, 320), [0, 65536, 0, -65536, 0, 0, 0, 0, 1 << 30]
    encode(folder / "plain.mp4", small)
    encode(folder / "large.mp4", waves(24, 560, 1008), options={"preset": "ultrafast"})
    encode(folder / "turned.mp4", small, matrix=turn)
    encode(folder / "deep.mp4", small, pix_fmt="yuv420p10le")
    encode(folder / "still.mp4", small[:1])
    shutil.copy(WITH_AUDIO, folder / "sound.mp4")
    shutil.copy(FILES / "zeroed_middle.mp4", folder / "damaged.mp4")
    (folder / "page.mp4").write_text("<html>Not found</html>")

    @functools.cache
    def results(library, *launcher):
        command = [sys.executable, *launcher, CALLS, library, folder, output]
        subprocess.run(command, check=True, env=os.environ | QUIET)
        return pickle.loads(output.read_bytes())

    return results


def is_about_a_bad_video(case):
    return case.endswith(("damaged", "page", "still"))


@pytest.mark.parametrize("library", ["qwen", "transformers"])
def test_results_are_the_same_bit_for_bit(results, library):
    theirs, ours = results(library), results(library, *RUN)
    for case in theirs:
        if not is_about_a_bad_video(case):
            assert not isinstance(ours[case], set), case
            assert_same(ours[case], theirs[case], where=case)


@pytest.mark.parametrize("options", [(), ("--resize",)])
@pytest.mark.parametrize("library", ["qwen", "transformers"])
def test_a_bad_video_is_an_error_that_can_be_skipped(results, library, options):
    ours = results(library, *RUN, *options)
    kinds = {
        "damaged": {"DamagedVideoError"},
        "page": {"InvalidVideoError"},
        "still": {"VideoError", "ValueError"},
    }
    for case in filter(is_about_a_bad_video, ours):
        assert ours[case] >= kinds[case.split()[-1]], case


def test_qwen_gets_its_own_size_from_the_worker(results):
    theirs, ours = results("qwen"), results("qwen", *RUN, "--resize")
    for case in ("plain", "large", "turned", "deep", "range", "many", "given size", "own size", "messages"):
        assert_same(ours[case], theirs[case], tolerance=1.5, where=case)
    assert not np.array_equal(ours["large"][0][0], theirs["large"][0][0])


@pytest.mark.parametrize(
    ("processor", "is_scaled_in_worker"),
    [("Qwen2VL", True), ("Qwen3VL", True), ("VideoMAE", True), ("SmolVLM", False)],
)
def test_a_processor_gets_its_own_size_from_the_worker(results, processor, is_scaled_in_worker):
    theirs, ours = (
        results("transformers", *run)[f"processor {processor}"] for run in ((), (*RUN, "--resize"))
    )
    assert_same(ours, theirs, tolerance=1.5 / 255 / 0.22)  # The values are divided by their deviation.
    pixels = next(name for name in theirs if name.startswith("pixel_values"))
    assert np.array_equal(ours[pixels], theirs[pixels]) != is_scaled_in_worker


@pytest.mark.parametrize("server", ["sglang", "vllm"])
def test_a_server_gets_the_same_sound(results, server):
    theirs, ours = results(server), results(server, *RUN)
    for case in theirs:
        if isinstance(theirs[case], set):
            assert ours[case] >= theirs[case] >= {"ValueError"}, case
        elif case == "resampled":  # vLLM's PyAV backend forgets the samples that the resampler still holds.
            length = len(theirs[case][0])
            assert 0 <= len(ours[case][0]) - length < 64
            assert_same((ours[case][0][:length], ours[case][1]), theirs[case], tolerance=1e-4)
        else:
            assert_same(ours[case], theirs[case], tolerance=1e-4, where=case)


def test_the_trainer_example_takes_every_step_through_a_list_with_bad_files(tmp_path):
    encode(tmp_path / "good.mp4")
    encode(tmp_path / "short.mp4", range(2))
    shutil.copy(FILES / "zeroed_middle.mp4", tmp_path / "damaged.mp4")
    (tmp_path / "page.mp4").write_text("<html>Not found</html>")
    names = ["good"] * 13 + ["page", "damaged", "short"]
    rows = (json.dumps({"video": f"{name}.mp4", "text": "Stripes."}) for name in names)
    (tmp_path / "list.jsonl").write_text("\n".join(rows))
    command = [sys.executable, *RUN, "--resize", ROOT / "examples/video_language.py", tmp_path / "list.jsonl"]
    environment = os.environ | QUIET | {"HF_HOME": str(tmp_path)}
    printed = subprocess.run(command, check=True, env=environment, stdout=subprocess.PIPE, text=True).stdout
    steps, loss = re.search(r"(\d+) steps, with a mean loss of (.*)", printed).groups()
    assert int(steps) == 8
    assert float(loss) < math.log(261) - 0.5
    skipped = (tmp_path / "skipped.jsonl").read_text()
    assert {name for name in names if f"{name}.mp4" in skipped} == {"page", "damaged", "short"}
