"""decord's devices and its array."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

__all__ = ["DECORDContext", "NDArray", "array", "cpu", "empty", "gpu"]

_CPU, _GPU = 1, 2


@dataclass(frozen=True)
class DECORDContext:
    device_type: int
    device_id: int

    def __repr__(self) -> str:
        return f"{'gpu' if self.device_type == _GPU else 'cpu'}({self.device_id})"

    @property
    def _device(self) -> str:
        """Its name in torch and in the core."""
        return f"cuda:{self.device_id}" if self.device_type == _GPU else "cpu"


def cpu(dev_id: int = 0) -> DECORDContext:
    return DECORDContext(_CPU, dev_id)


def gpu(dev_id: int = 0) -> DECORDContext:
    return DECORDContext(_GPU, dev_id)


_HOST = cpu()


class NDArray:
    """A result. Its memory is the host's; `ctx` is where the torch bridge puts it."""

    def __init__(self, data: np.ndarray[Any, Any], ctx: DECORDContext = _HOST) -> None:
        self._data = data
        self.ctx = self.context = ctx

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._data.shape)

    @property
    def dtype(self) -> str:
        return str(self._data.dtype)

    def __len__(self) -> int:
        """The number of elements, as in decord."""
        return self._data.size

    def asnumpy(self) -> np.ndarray[Any, Any]:
        """Return a copy."""
        return self._data.copy()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.array(self._data, dtype) if copy else np.asarray(self._data, dtype)

    def to_dlpack(self) -> Any:
        return self._data.__dlpack__()

    def same_as(self, other: object) -> bool:
        return other is self

    def copyfrom(self, source_array: ArrayLike) -> Self:
        source = np.asarray(source_array, self._data.dtype)
        if source.shape != self.shape:
            raise ValueError(f"an array of shape {source.shape} does not match this one of {self.shape}")
        self._data[...] = source
        return self

    def copyto(self, target: "NDArray | DECORDContext") -> "NDArray":
        if isinstance(target, DECORDContext):
            return array(self, target)
        if not isinstance(target, NDArray):
            raise ValueError(f"the target must be an NDArray or a context, not {type(target).__name__}")
        return target.copyfrom(self)

    def __setitem__(self, in_slice: slice, value: ArrayLike) -> None:
        if not isinstance(in_slice, slice) or in_slice != slice(None):
            raise ValueError("an NDArray can only be set whole, as array[:] = values")
        self.copyfrom(value)

    def __repr__(self) -> str:
        return f"<decord.NDArray shape={self.shape}, {self.ctx}>\n{self._data!r}"

    def __str__(self) -> str:
        return str(self._data)


def array(arr: ArrayLike, ctx: DECORDContext = _HOST) -> NDArray:
    return NDArray(np.array(arr, order="C"), ctx)


def empty(shape: tuple[int, ...], dtype: DTypeLike = "float32", ctx: DECORDContext = _HOST) -> NDArray:
    return NDArray(np.empty(shape, dtype), ctx)
