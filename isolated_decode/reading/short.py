"""The parent's short path, for a few frames from a local video that is open.

Decoding such a read takes less than a millisecond, and `clips` would add half as much again, since it is
ready for views, damage, sound and fetching. This path keeps the ticket, the checks of the file, the deadline
and the checks of the reply. Where a read turns out to need any of the rest, `clips` reads again.
"""

import logging
import operator
import time
from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np

from isolated_decode_worker.wire.messages import FramesRead, Output, ReadFrames, VideoHandle

from ..common.machine import is_profiling
from ..errors import VideoError, name_source
from ..frames import Frames
from ..options import Options
from ..results import Clip
from ..scheduling.runtime import Runtime
from ..sources import FileSource, MemorySource
from ..supervisor import IsCancelled, Ticket
from .destination import Destination
from .exchange import explain, log
from .request import OpenVideo, ReadRequest

_MOST_BYTES, _MOST_FRAMES = 1 << 20, 64  # Beside more than this, the long path costs little.


def serves(video: OpenVideo, options: Options) -> bool:
    is_local = type(video.source) in (FileSource, MemorySource)
    return is_local and options.device == "cpu" and not (options.audio or options.is_random or video.spans)


def read(
    runtime: Runtime,
    video: OpenVideo,
    options: Options,
    wanted: Frames,
    is_apart: bool,
    is_cancelled: IsCancelled,
) -> Clip | None:
    """Only for a video that this path `serves`, and that an earlier read has worked out a format for."""
    info, form = video.described.info, video.latest_format
    frames = _rising(wanted, info.num_frames or 0)
    if (
        not frames
        or not form
        or form.options is not options
        or log.isEnabledFor(logging.DEBUG)
        or is_profiling()
    ):
        return None
    if len(frames) * form.frame_bytes > min(_MOST_BYTES, runtime.max_output):
        return None
    destination = Destination(
        ReadRequest(video, (), options, _small_array, True, is_apart), 0, form, len(frames)
    )
    numbers, pool, started = array("q", frames), runtime.pool_for("cpu"), time.perf_counter()
    outputs, timeout = [Output(numbers.tobytes(), form.picture)], options.timeout or runtime.limits.timeout
    source: Any = video.source
    try:
        with (
            (ticket := Ticket(is_cancelled)),
            source.open() as (descriptor, window),
            pool.lease(ticket, timeout, video.slot, runtime.admission.wait_limit(pool)) as lease,
        ):
            video.pool, video.slot, waiting_since = pool, lease.slot, started
            lease.wait_for_worker()
            runtime.seconds["wait"] += (started := time.perf_counter()) - waiting_since
            may_have_index = bool(runtime.index_cache or video.saved_index)
            handle = VideoHandle(window, video.stream, video.number, runtime.threads_now(), may_have_index)
            request = ReadFrames(handle, info.num_frames or 0, outputs, False, True, options.draft)
            reply = lease.ask(request, descriptor, destination.draw_in_order)
        if type(reply) is not FramesRead or reply.damaged:
            runtime.counts["requests"] -= 1
            return None
        runtime.counts["careful_reads" if reply.why_careful else "direct_reads"] += 1
    except VideoError as error:
        explain(error, list(frames))
        name_source(error, video.label, video.sighting)
        raise
    finally:
        runtime.seconds["decode"] += time.perf_counter() - started
        runtime.tell_ancestors()
    return Clip(
        data=destination.finished(),
        indices=np.frombuffer(numbers, np.int64),
        timestamps=np.frombuffer(bytearray(reply.timestamps)),
        damaged=np.zeros(len(frames), bool),
        info=info,
        box=form.box,
        flipped=form.is_flipped,
    )


def _rising(frames: Any, length: int) -> Sequence[int]:
    """Return a few frames that exist and rise, or none."""
    if type(frames) is int:
        return [frames] if 0 <= frames < length else ()
    if type(frames) is slice and {type(frames.start), type(frames.stop), type(frames.step)} == {int}:
        frames = range(length)[frames] if frames.step > 0 else ()
        return frames if len(frames) <= _MOST_FRAMES else ()
    if type(frames) is np.ndarray and frames.ndim == 1 and len(frames) <= _MOST_FRAMES:
        frames = frames.tolist()
    is_few = type(frames) is list and len(frames) <= _MOST_FRAMES and set(map(type, frames)) == {int}
    return frames if is_few and all(map(operator.lt, [-1, *frames], [*frames, length])) else ()


def _small_array(view: int, shape: tuple[int, ...], dtype: Any) -> Any:
    """malloc uses so little memory again by itself."""
    return np.empty(shape, dtype)
