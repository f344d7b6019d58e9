"""The command line and environment of a worker."""

import importlib.util
import itertools
import os
import re
import sys

from ..errors import WorkerStartError

SERVER_MODULE = "isolated_decode_worker.server"
# The first byte on the channel. It proves that the program which was started is Python.
GREETING = b"\1"
_PROGRAM = (
    f"import os, sys; os.write(0, {GREETING!r}); sys.path.append(sys.argv[1]); "
    "from isolated_decode_worker.boot import main; sys.path.pop(); main(*sys.argv[2:])"
)
# An application that finds this set was started in place of a worker, and must not start itself again.
_WORKER_MARK = "ISOLATED_DECODE_WORKER"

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
# In huge pages, a new worker's heap takes a few faults and not thousands.
_MALLOC_SETTINGS["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1"


def command() -> list[str]:
    """No site packages, no working directory: the worker gets the very packages that this process would."""
    if getattr(sys, "frozen", False) or _program_name() in ("", "uwsgi") or _WORKER_MARK in os.environ:
        raise no_python()
    names = ("av", "msgpack", "isolated_decode_worker", SERVER_MODULE.partition(".")[0])
    roots = {name: _import_root(name) for name in names}
    packages = sorted(roots.items(), key=lambda package: _place_in_path(package[1]))
    arguments = [roots["isolated_decode_worker"], SERVER_MODULE, *itertools.chain(*packages)]
    return [sys.executable, "-S", "-P", "-c", _PROGRAM, *arguments]


def is_named_python() -> bool:
    return re.fullmatch(r"python[\d.]*[dt]*", _program_name()) is not None


def no_python(evidence: str = "") -> WorkerStartError:
    return WorkerStartError(
        f"workers need Python, and sys.executable ({sys.executable!r}) does not run as Python. A frozen "
        f"application cannot start workers. In uWSGI or another program that embeds Python, set it to the "
        f"path of a Python {sys.version_info.major}.{sys.version_info.minor} interpreter. {evidence}".strip()
    )


def environment() -> dict[str, str]:
    kept = {
        name: value
        for name, value in os.environ.items()
        if name in _KEPT_VARIABLES or name.startswith("CUDA_")
    }
    # The sandbox leaves CUDA no folder to cache in.
    return kept | _MALLOC_SETTINGS | {"CUDA_CACHE_DISABLE": "1", _WORKER_MARK: "1"}


def _program_name() -> str:
    return os.path.basename(sys.executable or "").lower()


def _place_in_path(folder: str) -> int:
    return sys.path.index(folder) if folder in sys.path else len(sys.path)


def _import_root(package: str) -> str:
    spec = importlib.util.find_spec(package)  # This does not import it.
    if spec is None or spec.origin is None:
        raise WorkerStartError(f"the package {package} is not installed, and workers need it")
    return os.path.dirname(os.path.dirname(os.path.abspath(spec.origin)))
