"""A result's memory, and the copy into it out of the arena.

That one copy drops row padding, turns the frame upright and gives it its layout. It also means that no
worker can change a result, and that a result holds no descriptor.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isolated_decode_worker.wire.messages import Rows

from ..common.devices import as_tensor
from ..limits import check_size
from ..scheduling.runtime import Runtime
from ..selections import Indices
from ..supervisor import Sink
from .form import Form
from .request import ReadRequest

Reserve = Callable[[int], None]  # It gets a result's size before any memory is taken, and may raise.

_ADVICE = "ask for fewer frames or a smaller size, go through it with iso.open(source).chunks(n)"


class Destination:
    def __init__(self, runtime: Runtime, request: ReadRequest, count: int, reserve: Reserve | None) -> None:
        self._options, self._is_apart = request.options, request.frames_apart
        # All the reads of a reader have the same options, so its `Video` can keep what follows from them.
        form = request.video.form = request.video.form or Form(
            request.video.info, request.options, runtime.limits
        )
        if (size := count * form.frame_bytes) > runtime.max_output:
            what = f"{count:,} frames of {form.geometry.width}x{form.geometry.height} would take"
            check_size(what, size, "max_output", runtime.max_output, _ADVICE)
        if reserve:
            reserve(size)
        self._form, self.picture = form, form.picture
        if self._is_apart:
            self._result: Any = [request.allocate(form.frame_shape, form.dtype) for _ in range(count)]
            self._frames: Any = list(map(form.frame_as_stored, self._result))
        else:
            self._result = request.allocate(form.shape(count), form.dtype)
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
        if self._options.output != "torch":
            return self._result
        device = self._options.device
        return (
            [as_tensor(frame, device) for frame in self._result]
            if self._is_apart
            else as_tensor(self._result, device)
        )

    def _pixels(self, data: NDArray[np.uint8]) -> NDArray[Any]:
        return data.view(self._form.dtype).reshape(*data.shape[:2], self.picture.width, -1)


def _copy(pixels: NDArray[Any], target: NDArray[Any]) -> None:
    if target.flags.c_contiguous:
        target[...] = pixels
        return
    # numpy would otherwise loop innermost over the three channels, which is several times slower.
    for channel in range(pixels.shape[2]):
        target[:, :, channel] = pixels[:, :, channel]
