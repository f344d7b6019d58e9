"""One read of frames, from the request to a Clip for each of its views."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np

from isolated_decode_worker.wire.messages import FramesRead, Output
from isolated_decode_worker.wire.timeline import nearest_place

from ..common.text import frame_ranges
from ..errors import (
    DamagedVideoError,
    FrameOutOfRangeError,
    LimitExceededError,
    VideoError,
    WorkerError,
    advising,
    bare,
    explaining,
)
from ..frames import Plain, needs_keyframes, needs_times, sendable
from ..limits import check_size
from ..results import Clip, Indices
from ..scheduling.runtime import Runtime
from ..selections import as_indices, chosen
from ..supervisor import IsCancelled, Sink, Ticket, never
from .audio import audio_of_clip
from .destination import Destination
from .exchange import Exchange, exchanging, named
from .request import Description, Prepared, ReadRequest

if TYPE_CHECKING:
    from .gpu.destination import GpuDestination

Reserve = Callable[[int], None]  # It gets a result's size before any memory is taken, and may raise.

_DAMAGE_ADVICE = 'pass on_damage="mask" or "nearest" to read on'
_SIZE_ADVICE = "ask for fewer frames or a smaller size, go through it with iso.open(source).chunks(n)"


class _Unfinished:
    """One view's clip, while its frames are being read."""

    def __init__(self, destination: "Destination | GpuDestination", indices: Indices) -> None:
        self.destination, self.indices = destination, indices
        self.timestamps = np.empty(len(indices))
        self.damaged = np.zeros(len(indices), bool)


def read_clips(
    runtime: Runtime, request: ReadRequest, is_cancelled: IsCancelled = never, reserve: Reserve | None = None
) -> list[Clip]:
    """Take a request through its steps. `reader.select` has already run any selection of the user's own."""
    video = request.video
    try:
        with (
            (ticket := Ticket(is_cancelled)),
            exchanging(runtime, ticket, video, request.options) as exchange,
        ):
            clips = _allocate(runtime, request, _choose(runtime, exchange, request), reserve)
            exchange.trace.views = [(c.indices, v.seed) for c, v in zip(clips, request.views, strict=True)]
            fallback_reason = _fill(exchange, request, clips)
            return [_finish(runtime, exchange, clip, fallback_reason) for clip in clips]
    except Exception:
        if not request.more_to_come:
            video.close_in_worker()
        raise


def check_and_read(
    runtime: Runtime,
    exchange: Exchange,
    reads: list[Prepared],
    check: Literal["packets", "decode"],
    *,
    watch: bool,
) -> tuple[FramesRead, list[Clip | VideoError]]:
    """Check the whole video. On the way, each read of one view gets its clip or its error."""
    started = [_started(runtime, exchange, read) for read in reads]
    reply = _read(
        exchange,
        [(clip, None) for clip in started if isinstance(clip, _Unfinished)],
        check=check,
        watch=watch,
    )

    def finished(clip: _Unfinished) -> Clip | VideoError:
        is_damaged = np.searchsorted(np.frombuffer(reply.damaged, np.int64), clip.indices, "right") % 2 == 1
        if is_damaged.any():
            return _damage_error(clip.indices[is_damaged], reply.cause or "")
        return _finish(runtime, exchange, clip, reply.fallback_reason)

    return reply, [finished(clip) if isinstance(clip, _Unfinished) else clip for clip in started]


def _started(runtime: Runtime, exchange: Exchange, read: Prepared) -> _Unfinished | VideoError:
    if isinstance(read, VideoError):
        return read
    try:
        return _allocate(runtime, read, _choose(runtime, exchange, read), None)[0]
    except (FrameOutOfRangeError, LimitExceededError) as error:
        return bare(error)


def check_whole(video: Description) -> None:
    if video.loss:
        raise advising(DamagedVideoError(video.loss, indices=[]), _DAMAGE_ADVICE)


def _choose(runtime: Runtime, exchange: Exchange, request: ReadRequest) -> list[Sequence[int]]:
    """Open the video, and turn each view's selection into frame numbers."""
    video, views = request.video, request.views
    is_unopened = video.description is None and not video.spans
    if is_unopened and all(isinstance(view.frames, np.ndarray) for view in views):
        numbers = [frame for view in views for frame in cast(Indices, view.frames).tolist()]
        exchange.expect(numbers, draft=request.options.draft)
    known, frames = exchange.describe(keeps_index=runtime.retries > 0), []
    for view in views:
        wanted = cast(Plain, view.frames)
        if view.options.audio or needs_times(wanted):
            known = exchange.list_frames(keyframes=needs_keyframes(wanted))
        frames.append(chosen(sendable(wanted, view.seed), known))
    return frames


def _allocate(
    runtime: Runtime, request: ReadRequest, wanted: list[Sequence[int]], reserve: Reserve | None
) -> list[_Unfinished]:
    forms = [request.video.output_format(view, runtime.limits) for view in request.views]
    size = sum(form.frame_bytes * len(frames) for form, frames in zip(forms, wanted, strict=True))
    if size > runtime.max_output:
        largest = max(forms, key=operator.attrgetter("frame_bytes"))
        what = f"{sum(map(len, wanted)):,} frames of {largest.width}x{largest.height} would take"
        check_size(what, size, "max_output", runtime.max_output, _SIZE_ADVICE)
    if reserve:
        reserve(size)
    kind: type[Destination | GpuDestination] = Destination
    if request.options.gives_cuda_tensors:
        from .gpu import destination  # It imports torch.

        kind = destination.GpuDestination
    return [
        _Unfinished(kind(request, view, forms[view], len(frames)), as_indices(frames))
        for view, frames in enumerate(wanted)
    ]


def _fill(exchange: Exchange, request: ReadRequest, clips: list[_Unfinished]) -> str | None:
    """Read the frames, and deal with damage as `on_damage` says. Return any reason for not using the GPU."""
    video, on_damage = request.video.described, request.options.on_damage
    manner = {
        "salvage": on_damage == "mask",
        "more_to_come": request.more_to_come,
        "draft": request.options.draft,
    }
    reply = _read(exchange, [(clip, None) for clip in clips], **manner)
    fallback_reason = reply.fallback_reason
    if reply.damaged:
        is_damaged, cause = np.zeros(len(video), bool), reply.cause or ""
        asked = [clip.indices.copy() for clip in clips]
        while True:
            for start, stop in np.frombuffer(reply.damaged, np.int64).reshape(-1, 2).tolist():
                is_damaged[start:stop] = True
            stricken = [np.flatnonzero(is_damaged[clip.indices]) for clip in clips]
            for clip, places in zip(clips, stricken, strict=True):
                clip.damaged[places] = True
            if on_damage == "mask" or not any(map(len, stricken)):
                break
            lost = np.concatenate([frames[clip.damaged] for frames, clip in zip(asked, clips, strict=True)])
            if on_damage == "raise":
                raise advising(_damage_error(lost, cause), _DAMAGE_ADVICE)
            if is_damaged.all():
                raise _damage_error(lost, cause, "; and so is every other frame")
            # A stand-in is judged only when it is read, so it may need a stand-in itself.
            intact = np.flatnonzero(~is_damaged).data
            for clip, frames, places in zip(clips, asked, stricken, strict=True):
                clip.indices[places] = [intact[nearest_place(intact, n)] for n in frames[places].tolist()]
            reply = _read(exchange, list(zip(clips, stricken, strict=True)), **manner)
            fallback_reason = fallback_reason or reply.fallback_reason
    if video.lost_frames and on_damage == "raise" and any(view.frames is None for view in request.views):
        check_whole(video)
    return fallback_reason


def _read(exchange: Exchange, parts: list[tuple[_Unfinished, Indices | None]], **manner: Any) -> FramesRead:
    """Draw the frames that belong at these places of each clip, or at all of them."""
    outputs, sinks, orders = [], list[Sink](), list[Indices | None]()
    for clip, places in parts:
        frames, items = clip.indices if places is None else clip.indices[places], None
        if places is None and all(itertools.starmap(operator.lt, itertools.pairwise(frames.tolist()))):
            sinks += clip.destination.sinks()
        else:
            frames, items = np.unique(frames, return_inverse=True)
            sinks += clip.destination.sinks(np.arange(len(items)) if places is None else places, items)
        outputs.append(Output(frames.tobytes(), clip.destination.picture))
        orders.append(items)
    sink = sinks[0] if len(sinks) == 1 else lambda rows, data: sinks[rows.plane](rows, data)
    try:
        reply = exchange.read_frames(outputs, sink, **manner)
    except WorkerError as error:
        if error.source is None and (asked := exchange.trace.frames()):
            explaining(error, f"it was asked for {named(asked)}").indices = asked
        raise
    timestamps, at = np.frombuffer(reply.timestamps), 0
    for (clip, places), output, items in zip(parts, outputs, orders, strict=True):
        rising = timestamps[at : (at := at + len(output.frames) // 8)]
        clip.timestamps[... if places is None else places] = rising if items is None else rising[items]
        if reply.missing and manner.get("salvage"):
            clip.destination.clear(
                np.flatnonzero(np.isin(clip.indices, np.frombuffer(reply.missing, np.int64)))
            )
    return reply


def _finish(runtime: Runtime, exchange: Exchange, clip: _Unfinished, fallback_reason: str | None) -> Clip:
    form, options = clip.destination.form, clip.destination.form.options
    return Clip(
        data=clip.destination.finished(),
        indices=clip.indices,
        timestamps=clip.timestamps,
        damaged=clip.damaged,
        info=exchange.video.described.info,
        decoder="software" if options.device == "cpu" or fallback_reason else "nvdec",
        fallback_reason=fallback_reason,
        box=form.box,
        flipped=form.is_flipped,
        audio=audio_of_clip(runtime, exchange, clip.indices, options) if options.audio else None,
    )


def _damage_error(frames: Indices, cause: str, ending: str = "") -> DamagedVideoError:
    listed = np.unique(frames).tolist()
    which = f"frame {listed[0]} is" if len(listed) == 1 else f"frames {frame_ranges(listed)} are"
    return DamagedVideoError(f"{which} damaged ({cause}){ending}", indices=listed)
