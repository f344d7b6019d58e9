"""Long lists that DataLoader workers can read without copying them.

Reading an item of a Python list writes to its reference count, so each forked worker slowly copies the whole
list, and a spawned one gets a copy at once. Here the items are pickled into one block that all workers share.
"""

import array
import operator
import pickle
from collections.abc import Iterable, KeysView, Mapping, Sequence, Set
from typing import Any, cast

import numpy as np
import torch

from ..sources import OnDemand, unwrapped
from ._sharing import SharedFile

_SMALLEST_SHARED_BYTES = 1 << 20  # Less is not worth a descriptor: a run may have thousands of datasets.
_OFFSET_BYTES = 8


def packed(name: str, items: Any) -> Sequence[Any]:
    is_iterable = isinstance(items, Iterable) or _is_indexed(items)
    is_unordered = isinstance(items, Set) and not isinstance(items, KeysView)
    if not is_iterable or is_unordered or isinstance(items, str | bytes | bytearray | Mapping):
        raise TypeError(
            f"{name} must be a list, or another iterable with an order, not {type(items).__name__}"
        )
    is_array = isinstance(items, torch.Tensor) or (isinstance(items, np.ndarray) and items.dtype != object)
    # A sequence of whole videos may fetch each on demand, so it must not be walked through.
    if is_array or (_is_indexed(items) and len(items) and _is_bulky(items[0])):
        return cast(Sequence[Any], items)
    return PackedList(items)


class PackedList(Sequence[Any]):
    def __init__(self, items: Iterable[Any]) -> None:
        block, ends = bytearray(), array.array("q", [0])
        self._bulky: dict[int, Any] = {}
        for place, item in enumerate(items):
            if type(item) not in (str, int) and _is_bulky(item):
                self._bulky[place] = item
            else:
                block += pickle.dumps(item)
            ends.append(len(block))
        self._length, self._table = len(ends) - 1, len(block)
        block += ends.tobytes()
        self._block = SharedFile(block) if len(block) >= _SMALLEST_SHARED_BYTES else bytes(block)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[place] for place in range(self._length)[index]]
        place = position(index, self._length)
        if place in self._bulky:
            return self._bulky[place]
        entry = self._table + place * _OFFSET_BYTES
        start, end = array.array("q", self._block[entry : entry + 2 * _OFFSET_BYTES])
        return pickle.loads(self._block[start:end])


def position(index: Any, length: int) -> int:
    whole = operator.index(index)
    if not -length <= whole < length:
        raise IndexError(f"there is no sample {whole}; the dataset has {length}")
    return whole % length


def _is_indexed(items: Any) -> bool:
    """By position, that is. A pandas column is indexed by its labels."""
    return hasattr(items, "__getitem__") and hasattr(items, "__len__") and not hasattr(items, "iloc")


def _is_bulky(item: Any) -> bool:
    """These keep their data apart from their reference count, and would be slow or impossible to pickle."""
    whole, _ = unwrapped(item)
    is_buffer = isinstance(whole, bytes | bytearray | memoryview | np.ndarray | torch.Tensor)
    return is_buffer or hasattr(whole, "read") or isinstance(whole, OnDemand)
