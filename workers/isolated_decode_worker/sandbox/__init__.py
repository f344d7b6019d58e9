"""Takes away from the worker everything that decoding does not need. See docs/sandbox.md."""

import functools
from collections.abc import Callable

from ..wire.messages import Setup
from . import landlock, lifeline, resources, seccomp


def lock_down(setup: Setup, lifeline_fd: int) -> tuple[list[str], list[str]]:
    """Return the layers now in force, and "layer: reason" for each one that this system lacks.

    Call it while there is one thread, and after the last import: no file opens afterwards.
    """
    resources.step_aside()
    steps: dict[str, Callable[[], None]] = {"lifeline": functools.partial(lifeline.attach, lifeline_fd)}
    if setup.memory is not None:
        steps["memory"] = functools.partial(resources.limit_memory, setup.memory, setup.threads)
    if setup.sandbox:
        steps["landlock"] = landlock.deny_everything
        steps["seccomp"] = functools.partial(seccomp.install, lifeline_fd)
    layers, missing = [], []
    for name, step in steps.items():
        try:
            step()
        except OSError as error:
            missing.append(f"{name}: {error.strerror or error}")
        else:
            layers.append(name)
    return layers, missing
