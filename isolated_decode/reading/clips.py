"""One read of frames, from the request to a Clip."""

import itertools
import operator
from typing import cast

import numpy as np
from numpy.typing import NDArray

from isolated_decode_worker.wire.messages import FramesRead, Output

from ..common.text import frame_ranges
from ..errors import DamagedVideoError, advising
from ..frames import Plain, needs_times, resolve
from ..results import Clip
from ..scheduling.runtime import Runtime
from ..selections import Indices, nearest
from ..supervisor import IsCancelled, Sink, Ticket, never
from .destination import Destination, Reserve
from .exchange import Exchange, exchanging
from .request import ReadRequest
from .video import Video

_ADVICE = 'pass on_damage="mask" or "nearest" to read on'


def read_clip(
    runtime: Runtime, request: ReadRequest, is_cancelled: IsCancelled = never, reserve: Reserve | None = None
) -> Clip:
    """Take a request through its steps. `Client._select` has already run any selection of the user's own."""
    video, frames = request.video, cast(Plain, request.frames)
    try:
        with (
            (ticket := Ticket(is_cancelled)),
            exchanging(runtime, ticket, video, request.options) as exchange,
        ):
            if not request.more_to_come and isinstance(frames, np.ndarray):
                exchange.expect(frames.tolist(), draft=request.options.draft)
            exchange.describe(keeps_index=runtime.retries > 0)
            if needs_times(frames):
                exchange.list_frames()
            chosen = resolve(frames, video)
            destination = Destination(runtime, request, len(chosen), reserve)
            return _fill(exchange, request, destination, np.array(chosen, np.int64))
    except Exception:
        if not request.more_to_come:
            video.close_in_worker()
        raise


def check_whole(video: Video) -> None:
    if video.loss:
        raise advising(DamagedVideoError(video.loss, indices=[]), _ADVICE)


def _fill(exchange: Exchange, request: ReadRequest, destination: Destination, indices: Indices) -> Clip:
    """Read the frames, and deal with damage as `on_damage` says."""
    video, on_damage = request.video, request.options.on_damage
    reply, timestamps = _read(exchange, request, destination, indices, None)
    damaged, fallback_reason = np.zeros(len(indices), bool), reply.fallback_reason
    if reply.damaged:
        is_damaged, cause = _marked(np.zeros(len(video), bool), reply), reply.cause or ""
        damaged, asked = is_damaged[indices], indices.copy()
        if on_damage == "raise" and damaged.any():
            raise advising(_damage_error(indices[damaged], cause), _ADVICE)
        # A stand-in is judged only when it is read, so it may need a stand-in itself.
        while on_damage == "nearest" and (places := np.flatnonzero(is_damaged[indices])).size:
            if is_damaged.all():
                raise _damage_error(asked[damaged], cause, "; and so is every other frame")
            indices[places], damaged[places] = nearest(np.flatnonzero(~is_damaged), asked[places]), True
            reply, timestamps[places] = _read(exchange, request, destination, indices[places], places)
            is_damaged, fallback_reason = _marked(is_damaged, reply), fallback_reason or reply.fallback_reason
    if on_damage == "raise" and request.frames is None:
        check_whole(video)
    return Clip(
        data=destination.finished(),
        indices=indices,
        timestamps=timestamps,
        damaged=damaged,
        info=video.info,
        decoder="software" if request.options.device == "cpu" or fallback_reason else "nvdec",
        fallback_reason=fallback_reason,
    )


def _read(
    exchange: Exchange,
    request: ReadRequest,
    destination: Destination,
    frames: Indices,
    places: Indices | None,
) -> tuple[FramesRead, NDArray[np.float64]]:
    """Draw these frames at these places, or else in order. Return the reply and the frames' timestamps."""
    rising, items = frames, None
    sink: Sink = destination.draw_in_order
    if places is not None or not all(itertools.starmap(operator.lt, itertools.pairwise(frames.tolist()))):
        rising, items = np.unique(frames, return_inverse=True)
        sink = destination.sink(np.arange(len(frames)) if places is None else places, items)
    salvage, outputs = request.options.on_damage == "mask", [Output(rising.tobytes(), destination.picture)]
    reply = exchange.read_frames(
        outputs, sink, salvage=salvage, more_to_come=request.more_to_come, draft=request.options.draft
    )
    if reply.missing and salvage:
        destination.clear(np.flatnonzero(np.isin(frames, np.frombuffer(reply.missing, np.int64))))
    timestamps = np.frombuffer(reply.timestamps)
    return reply, timestamps.copy() if items is None else timestamps[items]


def _marked(is_damaged: NDArray[np.bool_], reply: FramesRead) -> NDArray[np.bool_]:
    for start, stop in np.frombuffer(reply.damaged, np.int64).reshape(-1, 2).tolist():
        is_damaged[start:stop] = True
    return is_damaged


def _damage_error(frames: Indices, cause: str, ending: str = "") -> DamagedVideoError:
    listed = np.unique(frames).tolist()
    which = f"frame {listed[0]} is" if len(listed) == 1 else f"frames {frame_ranges(listed)} are"
    return DamagedVideoError(f"{which} damaged ({cause}){ending}", indices=listed)
