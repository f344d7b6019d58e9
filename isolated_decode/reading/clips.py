"""One read of frames, from the request to a Clip for each of its views."""

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, cast

import numpy as np

from isolated_decode_worker.wire.messages import FirstRead, FramesRead, Output
from isolated_decode_worker.wire.selections import Selection
from isolated_decode_worker.wire.timeline import nearest_place

from ..common.text import frame_ranges
from ..errors import (
    DamagedVideoError,
    FrameOutOfRangeError,
    LimitExceededError,
    VideoError,
    advising,
    bare,
)
from ..extras import importing
from ..frames import Plain, needs_keyframes, needs_times, sendable
from ..limits import check_size, output_limit
from ..results import Clip, Indices
from ..scheduling.runtime import Runtime
from ..selections import as_indices, chosen
from ..supervisor import IsCancelled, Sink, Ticket, never
from .audio import audio_of_clip
from .destination import Destination
from .exchange import Exchange, exchanging
from .placement import OutputFormat, geometry_of
from .request import Description, Prepared, ReadRequest

if TYPE_CHECKING:
    from .gpu.destination import GpuDestination


class Budget(Protocol):
    """Bounds the memory of results that nobody has asked for yet."""

    def room(self) -> float:
        """Return how many bytes a read may have without asking."""

    def reserve(self, size: int, *, is_granted: bool) -> None:
        """Take note of a result before any memory is taken. Unless it is within the room, this may raise."""


_DAMAGE_ADVICE = 'pass on_damage="mask" or "nearest" to read on'
_SIZE_ADVICE = "ask for fewer frames or a smaller size, go through it with iso.open(source).chunks(n)"


class _Unfinished:
    """One view's clip, while its frames are being read."""

    def __init__(self, destination: "Destination | GpuDestination", indices: Indices) -> None:
        self.destination, self.indices = destination, indices
        self.timestamps = np.empty(len(indices))
        self.damaged = np.zeros(len(indices), bool)


def read_clips(
    runtime: Runtime, request: ReadRequest, is_cancelled: IsCancelled = never, budget: Budget | None = None
) -> list[Clip]:
    """Return a clip for each view. `reader.select` has already run any selection of the user's own."""
    video = request.video
    try:
        with (
            (ticket := Ticket(is_cancelled)),
            exchanging(runtime, ticket, video, request.options) as exchange,
        ):
            selections = [sendable(cast(Plain, view.frames), view.seed) for view in request.views]
            if video.description is None:
                room = min(budget.room(), runtime.max_output) if budget else runtime.max_output
                read = _first_read(runtime, request, selections, room)
                exchange.describe(keeps_index=runtime.retries > 0, read=read)
            clips = _allocate(runtime, exchange, request, selections, budget)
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
        (view,) = read.views
        return _allocate(runtime, exchange, read, [sendable(cast(Plain, view.frames), view.seed)], None)[0]
    except (FrameOutOfRangeError, LimitExceededError) as error:
        return bare(error)


def check_whole(video: Description) -> None:
    """Refuse to give all the frames of a video that has lost some."""
    if video.loss:
        raise advising(DamagedVideoError(video.loss, indices=[]), _DAMAGE_ADVICE)


def _first_read(
    runtime: Runtime, request: ReadRequest, selections: list[Selection], room: float
) -> FirstRead | None:
    """Return the read to send with `Describe`, or None if working it out takes torch or the user's code."""
    views, lists, keyframes, shared = [], False, False, request.options
    for (frames, options, seed), selection in zip(request.views, selections, strict=True):
        if callable(options.size) or callable(options.crop) or shared.gives_cuda_tensors:
            return None
        views.append((selection, geometry_of(options, seed, runtime.limits)))
        lists |= bool(options.audio) or needs_times(cast(Plain, frames))
        keyframes |= needs_keyframes(cast(Plain, frames))
    spans = [span.sendable() for span in request.video.spans] or None
    return FirstRead(
        views, room, shared.on_damage == "mask", shared.draft, lists or bool(spans), keyframes, spans
    )


def _allocate(
    runtime: Runtime,
    exchange: Exchange,
    request: ReadRequest,
    selections: list[Selection],
    budget: Budget | None,
) -> list[_Unfinished]:
    """Turn each view's selection into frame numbers, and take the memory for them."""
    known = exchange.describe()
    for frames, options, _ in request.views:
        if options.audio or needs_times(cast(Plain, frames)):
            known = exchange.list_frames(keyframes=needs_keyframes(cast(Plain, frames)))
    forms = [request.video.output_format(view, runtime.limits) for view in request.views]
    wanted: list[Sequence[int]] = []
    check = functools.partial(_checked_size, runtime, request, forms, wanted)
    for selection in selections:
        wanted.append(chosen(selection, known, check))
    size = check()
    if budget:
        budget.reserve(size, is_granted=exchange.is_reading)
    kind: type[Destination | GpuDestination] = Destination
    if request.options.gives_cuda_tensors:
        with importing:
            from .gpu import destination  # It imports torch.

        kind = destination.GpuDestination
    return [
        _Unfinished(kind(request, view, forms[view], len(frames)), as_indices(frames))
        for view, frames in enumerate(wanted)
    ]


def _checked_size(
    runtime: Runtime,
    request: ReadRequest,
    forms: list[OutputFormat],
    wanted: list[Sequence[int]],
    more: int = 0,
) -> int:
    """Return the bytes of the views that are chosen so far, and of `more` frames of the next one."""
    counts = [*map(len, wanted), more]
    size = sum(form.frame_bytes * count for form, count in zip(forms, counts, strict=False))
    if size > runtime.max_output:
        largest = max(forms[: len(counts)], key=operator.attrgetter("frame_bytes"))
        what = f"{sum(counts):,} frames of {largest.width}x{largest.height} would take"
        limit = output_limit(runtime.limits, runtime.max_output, size, request.options.may_fill_memory)
        check_size(what, size, "max_output", limit, _SIZE_ADVICE)
    return size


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
            # Damage shows only in frames that are read, so a replacement may prove damaged too.
            intact = np.flatnonzero(~is_damaged).data
            for clip, frames, places in zip(clips, asked, stricken, strict=True):
                clip.indices[places] = [intact[nearest_place(intact, n)] for n in frames[places].tolist()]
            reply = _read(exchange, list(zip(clips, stricken, strict=True)), **manner)
            fallback_reason = fallback_reason or reply.fallback_reason
    if video.lost_frames and on_damage == "raise" and any(view.frames is None for view in request.views):
        check_whole(video)
    return fallback_reason


def _read(exchange: Exchange, parts: list[tuple[_Unfinished, Indices | None]], **manner: Any) -> FramesRead:
    """Read frames into these positions of each clip. None stands for all of its positions."""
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
    reply = exchange.read_frames(outputs, sink, **manner)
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
