"""The command line and environment of a worker."""

import importlib.util
import os
import sys

from ..errors import WorkerStartError

SERVER_MODULE = "isolated_decode_worker.server"

# Nothing else is passed on: a worker that a file has taken over could read it.
_KEPT_VARIABLES = (
    "LD_LIBRARY_PATH",
    "DYLD_LIBRARY_PATH",
    "PYTHONHOME",
    "PYTHONPYCACHEPREFIX",
    "PYTHONDONTWRITEBYTECODE",
)
# Keeps freed frames in the heap, where reusing them costs no page faults. An idle worker gives them back.
_MALLOC_SETTINGS = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(256 << 20)}


def command() -> list[str]:
    """No site packages, no working directory: the worker finds its imports where this process would."""
    if not sys.executable:
        raise WorkerStartError("sys.executable is empty, so there is no Python to run a worker with")
    packages = dict.fromkeys(("av", "msgpack", "isolated_decode_worker", SERVER_MODULE.partition(".")[0]))
    # Collecting garbage during the imports would only delay the first result after a crash.
    program = (
        f"import gc, sys; gc.disable(); sys.path += sys.argv[1:]; from {SERVER_MODULE} import main; main()"
    )
    return [sys.executable, "-S", "-P", "-c", program, *dict.fromkeys(map(_import_root, packages))]


def environment() -> dict[str, str]:
    kept = {
        name: value
        for name, value in os.environ.items()
        if name in _KEPT_VARIABLES or name.startswith("CUDA_")
    }
    return kept | _MALLOC_SETTINGS | {"CUDA_CACHE_DISABLE": "1"}  # The sandbox leaves no folder to cache in.


def _import_root(package: str) -> str:
    spec = importlib.util.find_spec(package)  # This does not import it.
    if spec is None or spec.origin is None:
        raise WorkerStartError(f"the package {package} is not installed, and workers need it")
    return os.path.dirname(os.path.dirname(os.path.abspath(spec.origin)))
