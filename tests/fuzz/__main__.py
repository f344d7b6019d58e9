"""python -m tests.fuzz [seconds for each target] [target ...]

An input that fails is saved in `findings/`, from where the tests replay it. `mutations` is a target too.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from .targets import TARGETS, load

FINDINGS = Path(__file__).parent / "findings"
_MUTATIONS_PER_SECOND = 50


def fuzz(name, seconds, corpus):
    """libFuzzer never returns, so each target needs a process."""
    import atheris

    with atheris.instrument_imports(include=["isolated_decode", "isolated_decode_worker"]):
        run, seeds = load(name)
    for number, seed in enumerate(seeds()):
        Path(corpus, str(number)).write_bytes(seed)
    options = [f"-max_total_time={seconds}", "-timeout=10", "-max_len=8192", "-print_final_stats=1"]
    atheris.Setup([name, corpus, *options, f"-artifact_prefix={FINDINGS}/{name}-"], run)
    atheris.Fuzz()


def passes(name, seconds):
    if name == "mutations":
        from . import mutations

        return not mutations.main(seconds * _MUTATIONS_PER_SECOND)
    with tempfile.TemporaryDirectory() as folder:
        corpus = tempfile.mkdtemp(dir=folder)
        program = f"from tests.fuzz.__main__ import fuzz; fuzz({name!r}, {seconds}, {corpus!r})"
        result = subprocess.run(
            [sys.executable, "-c", program],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            env={**os.environ, "TMPDIR": folder},  # libFuzzer exits without tidying up.
        )
    if result.returncode:
        print(f"{name}: failed\n{result.stdout[-3000:]}", flush=True)
    else:
        runs, edges = re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", result.stdout).groups()
        print(f"{name}: {int(runs):,} inputs, {edges} edges covered, no fault", flush=True)
    return not result.returncode


if __name__ == "__main__":
    seconds = int(sys.argv[1]) if sys.argv[1:] else 60
    outcomes = [passes(name, seconds) for name in sys.argv[2:] or [*TARGETS, "mutations"]]
    sys.exit(not all(outcomes))
