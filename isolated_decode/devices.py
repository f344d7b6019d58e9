"""The `device` option, as far as it concerns the parent. Only a CUDA tensor needs CUDA in this process."""

import functools
import os
import re
import sys
from typing import Any

from numpy.typing import NDArray

from .common.interruptions import raise_if_interruption
from .common.machine import in_dataloader_worker
from .errors import DeviceUnavailableError
from .extras import import_extra

_DEVICE = re.compile(r"cpu|cuda(?::(\d{1,4}))?")


def checked(device: Any) -> str:
    """Return "cpu" or "cuda:N". A torch.device is welcome."""
    if not (match := _DEVICE.fullmatch(str(device))):
        raise ValueError(f'device must be "cpu", "cuda" or "cuda:N", not {device!r}')
    if match[0] != "cuda":
        return match[0]
    torch = sys.modules.get("torch")
    current = torch.cuda.current_device() if torch and torch.cuda.is_initialized() else 0
    # A DataLoader worker does not inherit the current device, and gets 0 if it starts CUDA itself.
    return f"cuda:{_device_of_rank() if not current and in_dataloader_worker() else current}"


def _device_of_rank() -> int:
    """A launcher may also show each rank only its own GPU, which is then number 0."""
    rank = os.environ.get("LOCAL_RANK", "")
    return int(rank) if rank.isdecimal() and 0 < int(rank) < _count_visible() else 0


@functools.cache
def _count_visible() -> int:
    """torch asks NVML each time, which is slow, but needs no CUDA in this process."""
    return int(sys.modules["torch"].cuda.device_count())


def ordinal(device: str) -> int | None:
    return None if device == "cpu" else int(device.removeprefix("cuda:"))


def check_can_hold_tensors(device: str) -> None:
    torch = import_extra("torch", "torch", 'output="torch"')
    if device == "cpu":
        return
    try:
        torch.cuda.init()
        if (ordinal(device) or 0) >= torch.cuda.device_count():
            raise RuntimeError(f"it sees {torch.cuda.device_count()} devices")
    except (RuntimeError, AssertionError) as error:
        raise_if_interruption(error)
        raise DeviceUnavailableError(
            f'torch cannot put a tensor on {device} in this process ({error}); output="numpy" needs no CUDA '
            "here, and works in forked DataLoader workers too"
        ) from error


def as_tensor(data: NDArray[Any], device: str = "cpu") -> Any:
    return import_extra("torch", "torch", 'output="torch"').from_numpy(data).to(device)
