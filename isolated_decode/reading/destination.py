"""A result's array, and the copy into it out of the arena.

That one copy drops row padding, turns the frame upright and gives it its layout. It also means that no
worker can change a result, and that a result holds no descriptor.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isolated_decode_worker.wire.messages import PIXEL_BYTES, PictureFormat, Rows

from ..errors import LimitExceededError
from ..geometry import Geometry
from ..limits import check_size
from ..options import Options
from ..results import VideoInfo
from ..scheduling.prefetch import Reserve
from ..scheduling.runtime import Runtime
from ..selections import Indices
from ..supervisor.lease import RowsSink
from . import recycling

# Like np.empty: from a shape and a dtype to a contiguous array. It is called again for each retry.
Allocate = Callable[[tuple[int, ...], Any], NDArray[Any]]

_ADVICE = "ask for fewer frames or a smaller size, go through it with iso.open(source).chunks(n)"
_WIDEST_FRAME = 1 << 18  # A row must fit in a slot of the arena.


def frame_bytes(info: VideoInfo, options: Options) -> int:
    return _frame_bytes(Geometry(info, options.size, options.crop), options)


def _frame_bytes(geometry: Geometry, options: Options) -> int:
    return geometry.height * geometry.width * PIXEL_BYTES[options.pixel_format]


class Canvas:
    def __init__(
        self,
        info: VideoInfo,
        options: Options,
        count: int,
        runtime: Runtime,
        reserve: Reserve | None,
        allocate: Allocate = recycling.empty,
    ) -> None:
        geometry = Geometry(info, options.size, options.crop)
        rows, columns = geometry.stored_rows, geometry.stored_columns
        if (
            rows.scaled * columns.scaled > (runtime.pool.setup.max_pixels or math.inf)
            or columns.scaled > _WIDEST_FRAME
        ):
            message = f"frames of {columns.scaled}x{rows.scaled} are too large; ask for a smaller size"
            raise LimitExceededError(f"{message}, or raise Limits(max_pixels=...)", limit="max_pixels")
        size = count * _frame_bytes(geometry, options)
        what = f"{count:,} frames of {geometry.width}x{geometry.height} would take"
        check_size(what, size, "max_output", runtime.max_output, _ADVICE)
        if reserve:
            reserve(size)

        self.picture = PictureFormat(
            columns.scaled, rows.scaled, columns.start, rows.start, columns.length, rows.length,
            options.pixel_format, options.interpolation if geometry.is_resized else None,
            options.bicubic_chroma,
        )  # fmt: skip
        channels = 1 if options.pixel_format == "gray" else 3
        lengths = {"T": count, "H": geometry.height, "W": geometry.width, "C": channels}
        dtype = np.uint16 if options.pixel_format == "rgb48" else np.uint8
        self.data: NDArray[Any] = allocate(tuple(lengths[axis] for axis in options.layout), dtype)
        self._frames = self.data.transpose([options.layout.index(axis) for axis in "THWC"])
        self._as_stored = geometry.as_stored(self._frames)
        self._is_drawn = bytearray(count)

    def sink(self, places: Indices, items: Indices) -> RowsSink:
        """Return a sink that draws the request's frame `items[n]` at `places[n]`."""
        places_of: dict[int, list[int]] = {}
        for place, item in zip(places.tolist(), items.tolist(), strict=True):
            places_of.setdefault(item, []).append(place)

        def scatter(rows: Rows, data: NDArray[np.uint8]) -> None:
            for at in range(rows.items):
                for place in places_of[rows.item + at]:
                    self._draw(place, rows.first, data[at : at + 1])

        return scatter

    def draw_in_order(self, rows: Rows, data: NDArray[np.uint8]) -> None:
        """The sink for a request whose frames are those of the result."""
        self._draw(rows.item, rows.first, data)

    def _draw(self, place: int, first_row: int, data: NDArray[np.uint8]) -> None:
        frames, rows, _ = data.shape
        pixels = data.view(self.data.dtype).reshape(frames, rows, self.picture.width, -1)
        _copy(pixels, self._as_stored[place : place + frames, first_row : first_row + rows])
        self._is_drawn[place : place + frames] = b"\1" * frames

    def finished(self) -> NDArray[Any]:
        """Return the array, with zeros where there was no picture."""
        if 0 in self._is_drawn:
            self._frames[~np.frombuffer(self._is_drawn, bool)] = 0
        return self.data


def _copy(pixels: NDArray[Any], target: NDArray[Any]) -> None:
    if target.flags.c_contiguous:
        target[...] = pixels
        return
    # numpy would otherwise loop innermost over the three channels, which is several times slower.
    for frame, source in zip(target, pixels, strict=True):
        for channel in range(source.shape[2]):
            frame[:, :, channel] = source[:, :, channel]
