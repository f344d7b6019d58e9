"""Runs one expression against a real peer and against its drop-in, and compares all that comes back."""

import dataclasses
import importlib
import inspect
import io
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import torch

from ..corpus import FILES

WITH_AUDIO = str(FILES / "h264_bframes.mp4")
QUIET = dict.fromkeys(
    ["DO_NOT_TRACK", "HF_HUB_DISABLE_TELEMETRY", "HF_HUB_OFFLINE", "VLLM_NO_USAGE_STATS"], "1"
)


def paths(*names):
    return pytest.mark.parametrize("path", [str(FILES / name) for name in names], ids=names)


def old_torchvision_io():
    """Import 0.25's `io` from where setup.sh put it, without the `__init__` that needs its own torch."""
    package = sys.modules.setdefault("old_torchvision", types.ModuleType("old_torchvision"))
    package.__path__ = [str(Path(sys.prefix, "old", "torchvision"))]
    package.get_video_backend = lambda: "pyav"
    return importlib.import_module("old_torchvision.io")


def agree(call, real, ours, tolerance=0):
    """The results must match, or else whatever catches the peer's error must catch ours."""
    torch.manual_seed(0)
    try:
        expected = call(real)
    except Exception as error:  # noqa: BLE001
        torch.manual_seed(0)
        with pytest.raises(type(error)):
            call(ours)
    else:
        torch.manual_seed(0)
        assert_same(call(ours), expected, tolerance)


def assert_same(ours, theirs, tolerance=0, where="result"):
    """`tolerance` bounds the mean difference of two arrays."""
    assert type(ours).__name__ == type(theirs).__name__, where
    if hasattr(theirs, "asnumpy"):
        assert (ours.shape, ours.dtype, len(ours)) == (theirs.shape, theirs.dtype, len(theirs)), where
        assert_same(ours.asnumpy(), theirs.asnumpy(), tolerance, where)
    elif isinstance(theirs, torch.Tensor):
        assert_same(ours.numpy(), theirs.numpy(), tolerance, where)
    elif isinstance(theirs, np.ndarray):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), where
        is_times = theirs.dtype == np.float64
        difference = np.abs(ours.astype(np.float64) - theirs).sum() / max(theirs.size, 1)
        assert difference <= (1e-12 if is_times else tolerance), where
    elif dataclasses.is_dataclass(theirs):
        assert_same(vars(ours), vars(theirs), tolerance, where)
    elif isinstance(theirs, dict):
        assert list(ours) == list(theirs), where
        for key in theirs:
            assert_same(ours[key], theirs[key], tolerance, f"{where}[{key!r}]")
    elif isinstance(theirs, list | tuple):
        assert len(ours) == len(theirs), where
        for place, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, tolerance, f"{where}[{place}]")
    else:
        assert ours == (pytest.approx(theirs, abs=1e-9) if isinstance(theirs, float) else theirs), where


def expressions(text):
    """Parametrize by lines of code, which then name the tests."""
    return pytest.mark.parametrize("code", [line.strip() for line in text.strip().splitlines()])


def evaluate(code, **names):
    return eval(code, {"np": np, "torch": torch, "io": io, "Path": Path, "FILES": FILES, **names})


def signatures(value, like):
    """Return the parameters of a function, or of each public method that the class `like` has."""
    if inspect.isclass(like):
        names = [name for name in vars(like) if name[0] != "_" or name == "__init__"]
        methods = [name for name in names if inspect.isfunction(getattr(like, name))]
        return {name: signatures(getattr(value, name), None) for name in methods}
    return [(one.name, one.kind, repr(one.default)) for one in inspect.signature(value).parameters.values()]
