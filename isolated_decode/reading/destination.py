"""A result's memory, and the copy into it out of the arena.

That one copy drops row padding, turns the frame upright, flips it and gives it its layout. It also means
that no worker can change a result, and that a result holds no descriptor.

The memory is used again once a result and all its views are gone. The kernel clears fresh pages and faults
them in, which costs several times more than the copy into them.
"""

import collections
import functools
import math
import mmap
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from isolated_decode_worker.wire.messages import Rows

from ..common.interruptions import raise_if_interruption, suppress
from ..devices import as_tensor
from ..results import Indices
from ..supervisor import Sink
from .placement import OutputFormat
from .request import ReadRequest

_SMALLEST_BYTES, _MOST_BYTES_KEPT = 128 << 10, 256 << 20
# More than a few are kept only if they are small, as the frames of a loop are.
_FEW, _MOST_BYTES_IN_MANY = 4, 32 << 20
_HUGE_PAGE = 2 << 20
_MADV_FREE = getattr(mmap, "MADV_FREE", 8)  # conda's Python is built for an old glibc, which lacks the name.
# No lock: a finaliser may run at any point, and each operation on a deque is atomic.
_spare: collections.deque[mmap.mmap] = collections.deque(maxlen=64)
# The latest that is too large for those. The kernel may take its pages back whenever it is short of memory.
_large_spare: collections.deque[mmap.mmap] = collections.deque(maxlen=1)


class Destination:
    def __init__(self, request: ReadRequest, view: int, form: OutputFormat, count: int) -> None:
        self.form, self.picture, self._is_apart = form, form.picture, request.frames_apart
        allocate: Callable[[tuple[int, ...], Any], NDArray[Any]] = empty
        if request.allocate:
            allocate = functools.partial(request.allocate, view)
        if self._is_apart:
            self._result: Any = [allocate(form.frame_shape, form.dtype) for _ in range(count)]
            self._frames: Any = list(map(form.frame_as_stored, self._result))
        else:
            self._result = allocate(form.shape(count), form.dtype)
            self._frames = form.as_stored(self._result)

    def sinks(self, places: Indices | None = None, items: Indices | None = None) -> list[Sink]:
        """Return a sink for each plane. It draws frame `items[n]` at `places[n]`, or else all in order."""
        if places is None or items is None:
            return [self.draw_in_order]
        places_of = places_by_item(places, items)

        def scatter(rows: Rows, data: NDArray[np.uint8]) -> None:
            for item, pixels in enumerate(self._pixels(data), rows.item):
                for place in places_of[item]:
                    _copy(pixels, self._frames[place][rows.first : rows.first + rows.count])

        return [scatter]

    def draw_in_order(self, rows: Rows, data: NDArray[np.uint8]) -> None:
        frames, lines = slice(rows.item, rows.item + rows.items), slice(rows.first, rows.first + rows.count)
        if not self._is_apart and (target := self._frames[frames, lines]).flags.c_contiguous:
            target[...] = self._pixels(data)
            return
        for pixels, frame in zip(self._pixels(data), self._frames[frames], strict=True):
            _copy(pixels, frame[lines])

    def clear(self, places: Indices) -> None:
        for place in places.tolist():
            self._frames[place][...] = 0

    def finished(self) -> Any:
        if self.form.options.output != "torch":
            return self._result
        return list(map(as_tensor, self._result)) if self._is_apart else as_tensor(self._result)

    def _pixels(self, data: NDArray[np.uint8]) -> NDArray[Any]:
        return data.view(self.form.dtype).reshape(*data.shape[:2], -1, self.form.channels)


def places_by_item(places: Indices, items: Indices) -> list[list[int]]:
    places_of: list[list[int]] = [[] for _ in range(items.max(initial=-1) + 1)]
    for place, item in zip(places.tolist(), items.tolist(), strict=True):
        places_of[item].append(place)
    return places_of


def _copy(pixels: NDArray[Any], target: NDArray[Any]) -> None:
    if target.flags.c_contiguous:
        target[...] = pixels
        return
    # numpy would otherwise loop innermost over the three channels, which is several times slower.
    for channel in range(pixels.shape[2]):
        target[:, :, channel] = pixels[:, :, channel]


def empty(shape: Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _SMALLEST_BYTES:
        return np.empty(shape, dtype)
    memory = (_take_spare(size) if size <= _MOST_BYTES_KEPT else _take_large_spare(size)) or _fresh(size)
    base = np.frombuffer(memory, dtype, math.prod(shape))  # Every view and tensor keeps this alive.
    weakref.finalize(base, _keep_spare, memory).atexit = False
    return base.reshape(shape)


class Block:
    """Memory for `count` results, which lie one after another as far as they are alike."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._block: NDArray[Any] | None = None

    def empty(self, place: int, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        if self._block is None:
            self._block = empty((self._count, *shape), dtype)
        is_alike = (self._block.shape[1:], self._block.dtype) == (shape, dtype)
        return self._block[place, ...] if is_alike else empty(shape, dtype)


def _take_spare(size: int) -> mmap.mmap | None:
    with suppress(IndexError):
        for _ in range(len(_spare)):
            memory = _spare.pop()
            if size <= len(memory) <= size + max(size // 4, _unit(size)):
                return memory
            _spare.appendleft(memory)
    return None


def _take_large_spare(size: int) -> mmap.mmap | None:
    """Its pages serve a result of any size, so they are never held beside fresh ones."""
    with suppress(IndexError, OSError, SystemError, BufferError):  # SystemError: no mremap.
        memory = _large_spare.pop()
        if len(memory) != _whole_pages(size):
            memory.resize(_whole_pages(size))
        return memory
    return None


def _keep_spare(memory: mmap.mmap) -> None:
    if len(memory) > _MOST_BYTES_KEPT:
        with suppress(OSError):
            memory.madvise(_MADV_FREE)
            _large_spare.append(memory)
        return
    _spare.append(memory)
    with suppress(IndexError):
        while sum(map(len, _spare.copy())) > (
            _MOST_BYTES_KEPT if len(_spare) <= _FEW else _MOST_BYTES_IN_MANY
        ):
            _spare.popleft()


def _fresh(size: int) -> mmap.mmap:
    try:
        memory = mmap.mmap(-1, _whole_pages(size), flags=mmap.MAP_PRIVATE)
    except OSError as error:
        raise_if_interruption(error)
        raise MemoryError(f"no memory for a result of {size} bytes") from error
    with suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memory


def _whole_pages(size: int) -> int:
    return math.ceil(size / _unit(size)) * _unit(size)


def _unit(size: int) -> int:
    return _HUGE_PAGE if size >= _HUGE_PAGE // 2 else mmap.PAGESIZE
