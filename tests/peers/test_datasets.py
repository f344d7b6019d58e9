"""One unreadable file does not stop torchvision's own datasets from being built."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ..corpus import FILES

PROGRAM = Path(__file__).with_name("build_datasets.py")
pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("datasets")
    files = {"a.avi": "missing_moov.mp4", "b.avi": "h264_bframes.mp4", "c.avi": "html_error.mp4"}
    (folder / "train" / "wave").mkdir(parents=True)
    for name, original in files.items():
        shutil.copy(FILES / original, folder / "train" / "wave" / name)
    (folder / "lists").mkdir()
    (folder / "lists" / "trainlist01.txt").write_text("".join(f"wave/{name} 1\n" for name in files))
    (folder / "lists" / "wave_test_split1.txt").write_text("".join(f"{name} 1\n" for name in files))
    return folder


@pytest.fixture(scope="module")
def old_torchvision(tmp_path_factory):
    """Return a folder with 0.25 in it, less the one module that needs its own torch."""
    site = tmp_path_factory.mktemp("site")
    shutil.copytree(Path(sys.prefix, "old", "torchvision"), site / "torchvision")
    (site / "torchvision" / "_meta_registrations.py").write_text("")
    return site


@pytest.mark.parametrize(("start_method", "early"), [("fork", "1"), ("spawn", "")])
@pytest.mark.parametrize("version", ["0.25", "0.29"])
def test_a_bad_file_gives_no_clips(folder, old_torchvision, version, start_method, early):
    environment = {**os.environ, "EARLY": early}
    if version == "0.25":
        environment["PYTHONPATH"] = os.pathsep.join([str(old_torchvision), os.environ.get("PYTHONPATH", ".")])
    command = [sys.executable, PROGRAM, folder, start_method]
    result = subprocess.run(command, env=environment, text=True, stdout=subprocess.PIPE, check=True)
    assert result.stdout.split() == [version, "10", "10", "10", "5"]
