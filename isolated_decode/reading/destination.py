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

from ..common.devices import as_tensor
from ..supervisor import Sink
from ..timeline import Indices
from . import recycling
from .form import Form
from .request import ReadRequest


class Destination:
    def __init__(self, request: ReadRequest, view: int, form: Form, count: int) -> None:
        self.form, self._is_apart = form, request.frames_apart
        allocate: Callable[[tuple[int, ...], Any], NDArray[Any]] = recycling.empty
        if request.allocate:
            allocate = functools.partial(request.allocate, view)
        if self._is_apart:
            self._result: Any = [allocate(form.frame_shape, form.dtype) for _ in range(count)]
            self._frames: Any = list(map(form.frame_as_stored, self._result))
        else:
            self._result = allocate(form.shape(count), form.dtype)
            self._frames = form.as_stored(self._result)

    def sink(self, places: Indices, items: Indices) -> Sink:
        """Return a sink that draws the output's frame `items[n]` at `places[n]`."""
        places_of: dict[int, list[int]] = {}
        for place, item in zip(places.tolist(), items.tolist(), strict=True):
            places_of.setdefault(item, []).append(place)

        def scatter(rows: Rows, data: NDArray[np.uint8]) -> None:
            for item, pixels in enumerate(self._pixels(data), rows.item):
                for place in places_of[item]:
                    _copy(pixels, self._frames[place][rows.first : rows.first + rows.count])

        return scatter

    def draw_in_order(self, rows: Rows, data: NDArray[np.uint8]) -> None:
        """The sink for an output whose frames are those of the result."""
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
        device = self.form.options.device
        return (
            [as_tensor(frame, device) for frame in self._result]
            if self._is_apart
            else as_tensor(self._result, device)
        )

    def _pixels(self, data: NDArray[np.uint8]) -> NDArray[Any]:
        return data.view(self.form.dtype).reshape(*data.shape[:2], -1, self.form.channels)


def _copy(pixels: NDArray[Any], target: NDArray[Any]) -> None:
    if target.flags.c_contiguous:
        target[...] = pixels
        return
    # numpy would otherwise loop innermost over the three channels, which is several times slower.
    for channel in range(pixels.shape[2]):
        target[:, :, channel] = pixels[:, :, channel]
