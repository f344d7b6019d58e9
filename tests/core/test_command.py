import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import typer
from PIL import Image, ImageSequence
from typer.testing import CliRunner

import isolated_decode as iso
from isolated_decode.cli import app

from ..corpus import FILES, PLAIN
from ..support.command import command
from ..support.processes import run_python
from ..support.videos import numbers


def invoke(*arguments, exit_code=0):
    """Like `command`, but in this process, which saves a second."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def test_the_commands_and_their_flags_are_pinned():
    """Scripts are written against these. Only add to `public_flags.txt`."""
    found = [
        f"{name} {' '.join(option.opts + option.secondary_opts)}"
        + ("" if option.required or option.default in (None, False) else f" = {option.default}")
        for name, subcommand in typer.main.get_command(app).commands.items()
        for option in subcommand.params
    ]
    assert found == Path(__file__).with_name("public_flags.txt").read_text().splitlines()


@pytest.mark.slow
def test_info_as_json_from_standard_input():
    with PLAIN.open("rb") as video:
        info = json.loads(command("info", "-", "--json", stdin=video).stdout)
    assert (info["num_frames"], info["fps"], info["audio"]) == (100, 25, None)


def test_info_shows_a_name_as_text(tmp_path):
    output = invoke("info", shutil.copy(PLAIN, tmp_path / "[red]\x1b[2J.mp4")).stdout
    assert r"[red]\x1b[2J.mp4" in output
    assert "100 at 25 fps" in output


@pytest.mark.slow
def test_a_bad_video_is_one_line_and_exit_code_1():
    result = command("info", FILES / "lfs_pointer.mp4", exit_code=1)
    assert re.fullmatch(r"InvalidVideoError: .*Git LFS pointer.*\n", result.stderr)


def test_a_missing_scan_file_is_one_line_and_exit_code_2():
    (line,) = invoke("report", "absent.jsonl", exit_code=2).stderr.splitlines()
    assert "absent.jsonl" in line


def test_frames_to_png_files(tmp_path):
    invoke("frames", PLAIN, "-o", tmp_path / "out", "--indices", "5,-1")
    files = sorted((tmp_path / "out").iterdir())
    assert [file.name for file in files] == ["frame_000005.png", "frame_000099.png"]
    assert numbers([np.array(Image.open(file)) for file in files]) == [5, 99]


@pytest.mark.slow
def test_frames_to_an_array_without_overwriting(tmp_path):
    path = tmp_path / "out.npy"
    invoke("frames", PLAIN, "-o", path, "--fps", "1", "--size", "64")
    assert "--force" in command("frames", PLAIN, "-o", path, exit_code=1).stderr
    assert np.load(path).shape == (4, 64, 96, 3)
    invoke("frames", PLAIN, "-o", path, "--indices", "10:13", "--force")
    assert numbers(np.load(path)) == [10, 11, 12]


def test_frames_to_a_contact_sheet(tmp_path):
    invoke("frames", PLAIN, "-o", tmp_path / "sheet.png", "-n", "4", "--size", "128")
    sheet = np.array(Image.open(tmp_path / "sheet.png"))
    cells = [sheet[top : top + 128, left : left + 192] for top in (4, 152) for left in (4, 200)]
    assert numbers(cells) == [0, 33, 66, 99]


def test_two_selections_are_a_usage_error(tmp_path):
    assert "only one" in invoke("frames", PLAIN, "-o", tmp_path, "-n", "2", "--keyframes", exit_code=2).stderr


@pytest.mark.slow
def test_doctor_through_the_installed_script():
    script = Path(sys.executable).with_name("isolated-decode")
    output = subprocess.run([script, "doctor"], capture_output=True, text=True, check=True).stdout
    assert all(word in output for word in ("FFmpeg", "seccomp", "CPUs", "memory", "GPU"))


def test_the_demo_crashes_a_worker_and_reads_on():
    output = run_python("import runpy; runpy.run_path('examples/demo.py', run_name='__main__')", PLAIN)
    assert "WorkerCrashedError" in output
    assert "The same pixels as before: True" in output


def test_the_version_and_help_without_pythons_types():
    assert invoke("--version").stdout == f"isolated-decode {iso.__version__}\n"
    for name in typer.main.get_command(app).commands:
        assert not re.search(r"<(bool|list|str|int|float|path)", invoke(name, "--help").stdout), name


def test_a_gif_is_a_file_and_no_other_kind_of_file_becomes_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    invoke("frames", PLAIN, "--indices", "0:30:10", "-o", "f.gif")
    with Image.open("f.gif") as gif:
        assert numbers(np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(gif)) == [0, 10, 20]
        assert gif.info["duration"] == 400
    for refused in ("f.mp4", "s3://bucket/f.png"):
        invoke("frames", PLAIN, "-o", refused, exit_code=2)
    assert [path.name for path in tmp_path.iterdir()] == ["f.gif"]


@pytest.mark.slow
def test_advice_names_the_commands_flags(tmp_path):
    said = command("frames", FILES / "zeroed_middle.mp4", "-o", tmp_path / "f.npy", exit_code=1).stderr
    assert said.endswith("; pass --on-damage mask or nearest to read on\n")
    said = invoke("scan", PLAIN, "-o", tmp_path / "scan.jsonl", "--max-pixels", 9).stdout
    assert ("--max-pixels" in said, "Limits(" in said) == (True, False)
