"""Which kind of array the readers return. As in decord, each thread has its own setting."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from ...extras import import_extra
from ._arguments import require
from .ndarray import NDArray, cpu, gpu

__all__ = ["bridge_in", "bridge_out", "reset_bridge", "set_bridge", "use_torch"]


class _Setting(threading.local):
    name = "native"


_current = _Setting()


def set_bridge(new_bridge: str) -> None:
    require(new_bridge in ("native", "torch"), f"the bridges are 'native' and 'torch', not {new_bridge!r}")
    _current.name = new_bridge


def reset_bridge() -> None:
    set_bridge("native")


@contextlib.contextmanager
def use_torch() -> Iterator[None]:
    previous = _current.name
    set_bridge("torch")
    try:
        yield
    finally:
        set_bridge(previous)


def bridge_out(native_arr: NDArray) -> Any:
    if _current.name == "native":
        return native_arr
    torch = import_extra("torch", "torch", "the torch bridge")
    return torch.from_numpy(native_arr._data).to(native_arr.ctx._device)


def bridge_in(arr: Any) -> Any:
    if _current.name == "native":
        return arr
    return NDArray(arr.numpy(force=True), gpu(arr.device.index) if arr.is_cuda else cpu())
