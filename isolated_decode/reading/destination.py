"""A result's memory, and the copy into it out of the arena.

That one copy drops row padding, turns the frame upright, flips it and gives it its layout. It also means
that no worker can change a result, and that a result holds no descriptor.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isolated_decode_worker.wire.messages import Rows

from ..devices import as_tensor
from ..results import Indices
from ..supervisor import Sink
from . import recycling
from .placement import OutputFormat
from .request import ReadRequest


class Destination:
    def __init__(self, request: ReadRequest, view: int, form: OutputFormat, count: int) -> None:
        self.form, self.picture, self._is_apart = form, form.picture, request.frames_apart
        allocate: Callable[[tuple[int, ...], Any], NDArray[Any]] = recycling.empty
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
            return [self._draw_in_order]
        places_of = places_by_item(places, items)

        def scatter(rows: Rows, data: NDArray[np.uint8]) -> None:
            for item, pixels in enumerate(self._pixels(data), rows.item):
                for place in places_of[item]:
                    _copy(pixels, self._frames[place][rows.first : rows.first + rows.count])

        return [scatter]

    def _draw_in_order(self, rows: Rows, data: NDArray[np.uint8]) -> None:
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
