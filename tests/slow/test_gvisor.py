"""gVisor, which Modal and Cloud Run use. It needs Debian's `runsc`, and is skipped without."""

import json
import shutil
import subprocess
import sys
import textwrap

import pytest

from ..support.processes import ROOT

_RUNSC = ["runsc", "--rootless", "--network=none", "--ignore-cgroups", "do"]
_PROGRAM = """
    import json, signal
    import isolated_decode as iso
    from isolated_decode.supervisor import launch
    from tests.corpus import HUGE, PLAIN
    from tests.support import faults, videos
    launch.SERVER_MODULE = faults.MODULE

    def failure(*fault):
        try:
            client.read(faults.with_fault(*fault), 0)
        except iso.WorkerError as error:
            return str(error)

    with iso.Client(1, threads=4, limits=iso.Limits(memory="512MiB", stall=2)) as client:
        print(json.dumps({
            "frames": videos.numbers(client.read(PLAIN, [3, 70]).data),
            "large": client.read(HUGE, [3], size=64).indices.tolist(),
            "layers": client.stats().sandbox,
            "greedy": failure("allocate_a_gigabyte"),
            "spinning": failure("spin"),
            "stopped": failure("raise_signal", signal.SIGSTOP),
        }))
"""


def test_the_layers_that_are_reported_hold():
    if not shutil.which("runsc") or subprocess.run([*_RUNSC, "true"], capture_output=True).returncode:
        pytest.skip("runsc does not run here")
    command = [*_RUNSC, sys.executable, "-c", textwrap.dedent(_PROGRAM)]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=100)
    assert ended.returncode == 0, ended.stderr
    found = json.loads(ended.stdout)
    assert (found["frames"], found["large"]) == ([3, 70], [3])
    assert {"lifeline", "memory", "seccomp"} <= set(found["layers"])
    assert "ran out of memory" in found["greedy"]
    assert "nothing held it up" in found["spinning"]
    assert "the machine held it up" in found["stopped"]
