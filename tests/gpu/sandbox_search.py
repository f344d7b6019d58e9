"""Finds the system calls and the paths that a driver needs, and that the sandbox denies."""

import json
import os
from pathlib import Path
from unittest import mock

import isolated_decode as iso
from isolated_decode import internal
from isolated_decode.supervisor import launch
from isolated_decode_worker.sandbox import seccomp

LAYERS = ["seccomp", "landlock", "memory", "capabilities"]
DEEPEST_PATH, MOST_ENTRIES = 8, 500


def problem(sandbox="auto"):
    """Return why a new GPU worker cannot be used, or None."""
    with iso.Client(1, sandbox=sandbox) as client:
        try:
            internal.worker_report(client, "cuda")
        except iso.SetupError as error:
            return error
    return None


def works_without(parts):
    with (
        mock.patch.object(launch, "SERVER_MODULE", "tests.gpu.worker_with_less_sandbox"),
        mock.patch.dict(os.environ, CUDA_TEST_WITHOUT=json.dumps(parts)),
    ):
        # A layer that this system lacks is reported only once the driver has passed its test.
        return isinstance(problem(), iso.SandboxUnavailableError | None)


def needed(parts, others):
    """Return those `parts` that must go, given that it works without all of them and the `others`."""
    if len(parts) == 1:
        return parts
    first, second = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    for half in first, second:
        if works_without(others + half):
            return needed(half, others)
    first = needed(first, others + second)
    return first + needed(second, others + first)


def causes():
    """Yield ever closer answers, since the search may be cut short."""
    if not works_without(LAYERS):
        yield ["none of the layers that can be turned off"]
        return
    yield (found := needed(LAYERS, []))
    waiting = [layer for layer in found if layer in ("seccomp", "landlock")]
    while waiting:
        others = [part for part in found if part != waiting[0]]
        if (smaller := _parts_of(waiting.pop(0))) and works_without(others + smaller):
            smaller = needed(smaller, others)
            waiting += [part for part in smaller if part.startswith("/")]
            yield (found := others + smaller)


def _parts_of(part):
    if part == "seccomp":
        return sorted(seccomp.KEPT_FROM_GPU_WORKERS)
    folder = Path("/" if part == "landlock" else part)
    try:
        entries = sorted(str(path) for path in folder.iterdir() if not path.is_symlink())
    except OSError:
        return []
    # The worker holds a descriptor for each, and gets their names in one variable.
    return entries if len(folder.parts) <= DEEPEST_PATH and len(entries) <= MOST_ENTRIES else []
