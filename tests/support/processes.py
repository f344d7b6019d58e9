import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]


def wait_for(condition, seconds=20):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)
    return value


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def start_python(program, *arguments, **popen):
    command = [sys.executable, "-c", textwrap.dedent(program), *map(str, arguments)]
    return subprocess.Popen(command, cwd=ROOT, text=True, stdout=subprocess.PIPE, **popen)


def run_python(program, *arguments, **popen):
    """Run a program to its end, and return what it printed."""
    with start_python(program, *arguments, stderr=subprocess.PIPE, **popen) as process:
        try:
            output, errors = process.communicate(timeout=100)
        finally:
            process.kill()
    assert process.returncode == 0, errors
    return output.strip()


def wait_until_decoding(client):
    """Return the pid of a worker once it holds a video's descriptor."""

    def holder():
        for pid in client.stats().worker_pids:
            try:
                targets = [str(link.readlink()) for link in Path(f"/proc/{pid}/fd").iterdir()]
            except OSError:
                continue
            if any(target.endswith(".mp4") or "isolated-decode-input" in target for target in targets):
                return pid
        return None

    return wait_for(holder)
