"""A result on a GPU. Rows go from the arena to pinned memory, and from there a few frames at a time."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from isolated_decode_worker.wire.messages import PictureFormat, Rows

from ...results import Indices
from ...supervisor import Sink
from ..destination import places_by_item
from ..placement import OutputFormat
from ..request import ReadRequest
from .conversion import Conversion, is_convertible
from .side_stream import SideStream, side_stream

_MOST_BYTES_AT_A_TIME = 64 << 20  # Of the largest tensor on the way to the result.

_Step = Callable[[torch.Tensor], torch.Tensor]


class GpuDestination:
    """Like `Destination`. Frames that come as NV12 are converted here."""

    def __init__(self, request: ReadRequest, view: int, form: OutputFormat, count: int) -> None:
        self.form, self.picture, self._is_apart = form, form.picture, request.frames_apart
        self._stream = stream = side_stream(form.options.device)
        info, dtype = request.video.described.info, getattr(torch, form.dtype.name)
        with stream.current():
            empty = functools.partial(torch.empty, dtype=dtype, device=stream.device)
            if self._is_apart:
                self._results = [empty(form.frame_shape) for _ in range(count)]
            elif request.allocate:
                self._results = [request.allocate(view, form.shape(count), form.dtype)]
            else:
                self._results = [empty(form.shape(count))]
        # torch has few kernels for uint16, so the bits of rgb48 are moved as int16.
        bits = torch.uint8 if dtype == torch.uint8 else torch.int16
        shape = form.shape(1 if self._is_apart else count)
        self._frames = [
            frame for each in self._results for frame in each.view(bits).view(shape).permute(form.axes)
        ]

        def finished_pictures(rows: torch.Tensor) -> torch.Tensor:
            return _upright(torch.unflatten(rows.view(bits), 2, (-1, form.channels)), form)

        self._uploads = [_Upload(stream, _room(form.picture, count, form.frame_bytes), finished_pictures)]
        if is_convertible(info, form.picture):
            with stream.current():
                convert = Conversion(info, form.picture, stream.device)
            self.picture = dataclasses.replace(form.picture, nv12=convert.part)
            room = _room(self.picture, count, 4 * convert.floats_per_frame)
            self._uploads.append(
                _Upload(stream, room, lambda rows: _upright(convert(rows).int().to(bits), form))
            )

    def sinks(self, places: Indices | None = None, items: Indices | None = None) -> list[Sink]:
        self._flush()  # What an earlier message sent for these places must not come last.
        targets = [[frame] for frame in self._frames]
        if places is not None and items is not None:
            targets = [[self._frames[place] for place in same] for same in places_by_item(places, items)]
        return [functools.partial(upload.take, targets) for upload in self._uploads]

    def clear(self, places: Indices) -> None:
        self._flush()
        with self._stream.current():
            for place in places.tolist():
                self._frames[place].zero_()

    def finished(self) -> Any:
        self._flush()
        self._stream.hand_over(self._results)
        return self._results if self._is_apart else self._results[0]

    def _flush(self) -> None:
        for upload in self._uploads:
            upload.flush()


class _Upload:
    """Gathers the frames of one plane. A frame's rows come together, but frames come in any order."""

    def __init__(self, stream: SideStream, shape: tuple[int, int, int], pictures_of: _Step) -> None:
        self._stream, self._shape, self._pictures_of = stream, shape, pictures_of
        self._pinned: torch.Tensor | None = None
        self._targets: list[list[torch.Tensor]] = []  # For each frame that has been gathered.
        self._has_flushed = False

    def take(self, targets: list[list[torch.Tensor]], rows: Rows, data: NDArray[np.uint8]) -> None:
        length, height, _ = self._shape
        for item, lines in enumerate(data, rows.item):
            if self._pinned is None:
                self._pinned = self._stream.pinned(self._shape)
            self._pinned.numpy()[len(self._targets), rows.first : rows.first + rows.count] = lines
            if rows.first + rows.count == height:
                self._targets.append(targets[item])
                if len(self._targets) == length:
                    self.flush()

    def flush(self) -> None:
        pinned, targets, self._pinned, self._targets = self._pinned, self._targets, None, []
        if pinned is not None and targets:
            if self._has_flushed:  # Our last upload must be done, or pinned memory could pile up.
                self._stream.wait()
            self._has_flushed = True
            with self._stream.current():
                pictures = self._pictures_of(
                    pinned[: len(targets)].to(self._stream.device, non_blocking=True)
                )
                for picture, same in zip(pictures, targets, strict=True):
                    for target in same:
                        target.copy_(picture)


def _room(picture: PictureFormat, count: int, bytes_per_frame: int) -> tuple[int, int, int]:
    """Return the shape in which to gather the picture's last plane, if a frame takes so much on the GPU."""
    return max(min(_MOST_BYTES_AT_A_TIME // bytes_per_frame, count), 1), *picture.planes()[-1]


def _upright(pictures: torch.Tensor, form: OutputFormat) -> torch.Tensor:
    pictures = pictures.flip(2) if form.is_mirrored else pictures
    pictures = pictures.rot90(-form.turns, (1, 2)) if form.turns else pictures
    return pictures.flip(2) if form.is_flipped else pictures
