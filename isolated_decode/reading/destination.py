"""A result's memory, and the copy into it out of the arena.

That one copy drops row padding, turns the frame upright and gives it its layout. It also means that no
worker can change a result, and that a result holds no descriptor.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isolated_decode_worker.wire.messages import PIXEL_BYTES, PictureFormat, Rows

from ..common.devices import as_tensor
from ..errors import LimitExceededError, advising
from ..geometry import Geometry
from ..limits import check_size
from ..scheduling.runtime import Runtime
from ..selections import Indices
from ..supervisor import Sink
from .request import ReadRequest

Reserve = Callable[[int], None]  # It gets a result's size before any memory is taken, and may raise.

_ADVICE = "ask for fewer frames or a smaller size, go through it with iso.open(source).chunks(n)"
_WIDEST_FRAME = 1 << 18  # A row must fit in a slot of the arena.


class Destination:
    def __init__(self, runtime: Runtime, request: ReadRequest, count: int, reserve: Reserve | None) -> None:
        self._options = options = request.options
        geometry = Geometry(request.video.info, options.size, options.crop)
        rows, columns = geometry.stored_rows, geometry.stored_columns
        if rows.scaled * columns.scaled > runtime.limits.max_pixels or columns.scaled > _WIDEST_FRAME:
            error = LimitExceededError(
                f"frames of {columns.scaled}x{rows.scaled} are too large", limit="max_pixels"
            )
            raise advising(error, "ask for a smaller size, or raise Limits(max_pixels=...)")
        size = count * geometry.height * geometry.width * PIXEL_BYTES[options.pixel_format]
        what = f"{count:,} frames of {geometry.width}x{geometry.height} would take"
        check_size(what, size, "max_output", runtime.max_output, _ADVICE)
        if reserve:
            reserve(size)

        self.picture = PictureFormat(
            columns.scaled, rows.scaled, columns.start, rows.start, columns.length, rows.length,
            options.pixel_format, options.interpolation if geometry.is_resized else None,
            options.bicubic_chroma,
        )  # fmt: skip
        self._is_apart = request.frames_apart
        channels = 1 if options.pixel_format == "gray" else 3
        lengths = {
            "T": 1 if self._is_apart else count,
            "H": geometry.height,
            "W": geometry.width,
            "C": channels,
        }
        shape, axes = (
            tuple(map(lengths.__getitem__, options.layout)),
            tuple(map(options.layout.index, "THWC")),
        )
        self._dtype = np.uint16 if options.pixel_format == "rgb48" else np.uint8
        self._arrays = [request.allocate(shape, self._dtype) for _ in range(count if self._is_apart else 1)]
        as_stored = [geometry.as_stored(array.transpose(axes)) for array in self._arrays]
        self._frames: Any = [array[0] for array in as_stored] if self._is_apart else as_stored[0]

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
        options, arrays = self._options, self._arrays
        if self._is_apart:
            arrays = [array.squeeze(options.layout.index("T")) for array in arrays]
        results = (
            [as_tensor(array, options.device) for array in arrays] if options.output == "torch" else arrays
        )
        return results if self._is_apart else results[0]

    def _pixels(self, data: NDArray[np.uint8]) -> NDArray[Any]:
        return data.view(self._dtype).reshape(*data.shape[:2], self.picture.width, -1)


def _copy(pixels: NDArray[Any], target: NDArray[Any]) -> None:
    if target.flags.c_contiguous:
        target[...] = pixels
        return
    # numpy would otherwise loop innermost over the three channels, which is several times slower.
    for channel in range(pixels.shape[2]):
        target[:, :, channel] = pixels[:, :, channel]
