"""Takes away from the worker everything that decoding does not need. See docs/security.md."""

import contextlib
import os
from collections.abc import Callable

from ..wire.messages import Setup
from . import kernel, landlock, lifeline, resources, seccomp

# For the driver's own host memory.
_GPU_ALLOWANCE = 1 << 30


class Sandbox:
    """It closes in two steps, because a GPU's driver starts between them.

    A layer counts only once it has been seen to work, since a kernel may accept it and do nothing.
    """

    def __init__(self, setup: Setup, lifeline_fd: int) -> None:
        self.layers: list[str] = []
        self.missing: list[str] = []  # "layer: reason"
        self._setup = setup
        self._lifeline_fd = lifeline_fd
        self._has_gpu = setup.device is not None

    def close_off_files(self) -> None:
        """Call it after the last import, and while there is one thread: Landlock binds only its caller."""
        resources.step_aside()
        self._add("lifeline", lambda: lifeline.attach(self._lifeline_fd))
        if (memory := self._setup.memory) is not None:
            self._add("memory", lambda: self._limit_memory(memory))
        if self._setup.sandbox:
            with contextlib.suppress(OSError):
                kernel.drop_capabilities()
            self._add("landlock", self._restrict_files)
        if "lifeline" not in self.layers:  # Only now, so that Landlock binds this thread too.
            lifeline.watch_from_a_thread(self._lifeline_fd)

    def close_off_system_calls(self) -> None:
        if self._setup.sandbox:
            self._add("seccomp", self._filter_system_calls)

    def _limit_memory(self, limit: int) -> None:
        resources.limit_memory(limit + _GPU_ALLOWANCE * self._has_gpu, self._setup.threads)
        # A GPU's driver reserves far more address space than any limit would leave it.
        resources.confirm_memory_limit(may_cap_address_space=not self._has_gpu)

    def _restrict_files(self) -> None:
        landlock.restrict(landlock.driver_grants() if self._has_gpu else {})
        kernel.require_denial(lambda: os.close(os.open("/", os.O_RDONLY)))

    def _filter_system_calls(self) -> None:
        install = seccomp.deny_what_no_driver_needs if self._has_gpu else seccomp.allow_only_decoding
        install(self._lifeline_fd)
        kernel.require_denial(lambda: os.kill(os.getpid(), 0))

    def _add(self, layer: str, apply: Callable[[], None]) -> None:
        try:
            apply()
        except OSError as error:
            self.missing.append(f"{layer}: {error.strerror or error}")
        else:
            self.layers.append(layer)
