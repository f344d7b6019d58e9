"""Takes away from the worker everything that decoding does not need. See docs/threat-model.md."""

import contextlib
from collections.abc import Callable

from ..wire.messages import Setup
from . import kernel, landlock, lifeline, resources, seccomp

# For the driver's own host memory.
_GPU_ALLOWANCE = 1 << 30


class Sandbox:
    """It closes in two steps, because a GPU's driver starts between them."""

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
        if self._setup.memory is not None:
            limit = self._setup.memory + _GPU_ALLOWANCE * self._has_gpu
            self._add("memory", lambda: resources.limit_memory(limit, self._setup.threads))
        if self._setup.sandbox:
            with contextlib.suppress(OSError):
                kernel.drop_capabilities()
            self._add(
                "landlock", lambda: landlock.restrict(landlock.driver_grants() if self._has_gpu else {})
            )

    def close_off_system_calls(self) -> None:
        if self._setup.sandbox:
            install = seccomp.deny_what_no_driver_needs if self._has_gpu else seccomp.allow_only_decoding
            self._add("seccomp", lambda: install(self._lifeline_fd))

    def _add(self, layer: str, apply: Callable[[], None]) -> None:
        try:
            apply()
        except OSError as error:
            self.missing.append(f"{layer}: {error.strerror or error}")
        else:
            self.layers.append(layer)
