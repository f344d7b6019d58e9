"""The GPU benchmark, as far as it runs without a GPU."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from ..corpus import PLAIN

# Whatever is installed, one peer cannot be imported and the other ends its process.
BROKEN_PEERS = {
    "torchcodec": "raise ImportError('no FFmpeg')",
    "PyNvVideoCodec": "import os; os._exit(7)",
}


@pytest.mark.slow
def test_the_benchmark_prints_every_row_despite_broken_peers(tmp_path):
    for name, source in BROKEN_PEERS.items():
        (tmp_path / f"{name}.py").write_text(source)
    tiny = ["--device", "cpu", "--seconds", "0.3", "--threads", "2", "--height", "72", "--footage", PLAIN]
    printed = subprocess.run(
        [sys.executable, "-m", "benchmarks.gpu", *tiny],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout

    def rows(workload, name):
        return re.findall(rf"^{workload} +{name} +(.*)$", printed, re.MULTILINE)

    for workload, frames in {"short clips": 16, "long files": 8, "every frame": 300}.items():
        for name in ("software", "ours(?!,)", "ours, reusing"):
            [row] = rows(workload, name)
            clip_rate, frame_rate, cpu_seconds, gpu_memory, pixel_error, _ = map(float, row.split())
            assert frame_rate == pytest.approx(clip_rate * frames, rel=0.05, abs=2)
            assert min(clip_rate, cpu_seconds) > 0
            assert gpu_memory == pixel_error == 0
        assert rows(workload, "torchcodec") == ["no result: ImportError: no FFmpeg"]
        assert rows(workload, "PyNvVideoCodec") == ["no result: its process died with exit code 7"]
        peer, software = rows(workload, "ratio")
        assert peer == "no peer to compare with"
        assert re.fullmatch(r"[\d.]+x software, per CPU core \(target 4: missed\)", software)
    assert float(rows("with a model", "ours")[0].split()[-1]) > 0
    assert "x the model's speed alone (target 0.95" in rows("with a model", "ratio")[1]
