"""`compat.install()` puts this folder on PYTHONPATH, so each child interpreter runs this as it starts."""

import importlib.machinery
import importlib.util
import os
import sys

_FOLDER = os.path.dirname(__file__)


def _run(spec: "importlib.machinery.ModuleSpec | None") -> None:
    if spec and spec.loader:
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


def _redirect_imports() -> None:
    # Not through its package, which would load numpy before the program has set OMP_NUM_THREADS.
    name = "isolated_decode.compat._redirect"
    _run(importlib.util.spec_from_file_location(name, os.path.join(os.path.dirname(_FOLDER), "_redirect.py")))
    sys.modules[name].redirect_imports()


def _run_the_one_that_this_hides() -> None:
    later = sys.path[sys.path.index(_FOLDER) + 1 :]
    _run(importlib.machinery.PathFinder.find_spec("sitecustomize", later))


if sys.version_info >= (3, 11):  # noqa: UP036  A child may be any Python.
    _redirect_imports()
_run_the_one_that_this_hides()
