"""The package as a newcomer gets it: outside the checkout, with no extras. It needs a package index."""

import json
import os
import re
import subprocess
import sys

import pytest

from ..support.processes import ROOT
from ..support.videos import encode


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def built_wheel(folder):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT, cwd=folder)
    (wheel,) = folder.glob("*.whl")
    return wheel


def git_url(_):
    """This installs the last commit, not the working tree."""
    return f"git+{ROOT.as_uri()}@{run('git', 'rev-parse', 'HEAD', cwd=ROOT).strip()}"


@pytest.mark.timeout(600)
@pytest.mark.parametrize("requirement", [built_wheel, git_url])
def test_an_install_runs_the_readme_and_the_command(tmp_path, requirement):
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    python, command = tmp_path / "venv/bin/python", tmp_path / "venv/bin/isolated-decode"
    run(python, "-m", "pip", "install", "--no-compile", requirement(tmp_path), cwd=tmp_path)
    encode(tmp_path / "talk.mp4", range(250))

    assert json.loads(run(command, "info", "--json", "talk.mp4", cwd=tmp_path))["num_frames"] == 250
    assert "seccomp" in run(command, "doctor", cwd=tmp_path)
    (site,) = tmp_path.glob("venv/lib/python*/site-packages")
    assert (site / "isolated_decode/py.typed").exists()
    assert not (site / "torch").exists()
    missing = subprocess.run(
        [python, "-c", "import isolated_decode.torch"], cwd=tmp_path, capture_output=True
    )
    assert re.search(rb"pip install .*\[torch\]", missing.stderr)

    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert example, "the README has no example"
    check = "import isolated_decode; print(isolated_decode.__file__)"
    assert run(python, "-c", f"{example[1]}\n{check}", cwd=tmp_path).splitlines()[-1].startswith(str(site))
