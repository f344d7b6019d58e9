"""A worker that goes without the parts of its sandbox that `sandbox_search` names."""

import json
import os

from isolated_decode_worker.sandbox import Sandbox, kernel, landlock, seccomp
from isolated_decode_worker.server import main  # noqa: F401

_parts = json.loads(os.environ["CUDA_TEST_WITHOUT"])  # A worker inherits only such names.
_LAYERS = {
    "seccomp": (Sandbox, "_filter_system_calls"),
    "landlock": (Sandbox, "_restrict_files"),
    "memory": (Sandbox, "_limit_memory"),
    "capabilities": (kernel, "drop_capabilities"),
}
_install, _grants = seccomp.install, landlock.driver_grants


def _install_less(numbers, rules, **verdicts):
    kept = ({name: value for name, value in each.items() if name not in _parts} for each in (numbers, rules))
    _install(*kept, **verdicts)


for _layer in _LAYERS.keys() & _parts:
    setattr(*_LAYERS[_layer], lambda *_: None)
seccomp.install, kernel.require_denial = _install_less, lambda attempt: None
# Of a file that is no folder, Landlock accepts only the rights to run, write, read, truncate and control it.
landlock.driver_grants = lambda: (
    _grants() | {path: -1 if os.path.isdir(path) else 0xC007 for path in _parts if path.startswith("/")}
)
