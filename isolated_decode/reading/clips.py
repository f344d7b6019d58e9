"""One read, from the `frames` argument to a Clip."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..common.devices import as_tensor
from ..common.text import frame_ranges
from ..errors import DamagedVideoError
from ..options import Options
from ..results import Clip
from ..scheduling.prefetch import Reserve
from ..selections import Indices, nearest
from . import recycling
from .destination import Allocate, Canvas
from .frames import Plain, resolve
from .video import Session, Video

_OTHER_CHOICES = 'pass on_damage="mask" or "nearest" to read on'


def read_clip(
    session: Session,
    frames: Plain,
    *,
    more_to_come: bool,
    reserve: Reserve | None = None,
    allocate: Allocate = recycling.empty,
) -> Clip:
    on_damage = session.options.on_damage
    if not more_to_come and isinstance(frames, np.ndarray):
        session.expect(frames.tolist())
    chosen = resolve(frames, session)
    canvas = Canvas(session.info, session.options, len(chosen), session.runtime, reserve, allocate)
    indices = np.array(chosen, np.int64)
    timestamps = np.zeros(len(indices))
    known_damage, fallback_reason = _KnownDamage(), None

    def fill(places: Indices) -> None:
        nonlocal fallback_reason
        wanted, items = indices[places], np.arange(len(places))
        if (wanted[1:] <= wanted[:-1]).any():
            wanted, items = np.unique(wanted, return_inverse=True)
            sink = canvas.sink(places, items)
        else:
            sink = canvas.draw_in_order if len(places) == len(indices) else canvas.sink(places, items)
        reply = session.read_frames(wanted, canvas.picture, sink, more_to_come=more_to_come)
        fallback_reason = fallback_reason or reply.fallback_reason
        timestamps[places] = np.frombuffer(reply.timestamps)[items]
        known_damage.add(np.frombuffer(reply.damaged, np.int64), reply.cause, len(session))

    fill(np.arange(len(indices)))
    damaged = known_damage.covers(indices)
    if on_damage == "raise":
        if damaged.any():
            raise known_damage.error(indices[damaged])
        if frames is None:
            check_whole(session.video)
    elif on_damage == "nearest":
        asked = indices.copy()
        # A stand-in is judged only when it is read, so it may need a stand-in itself.
        while (places := np.flatnonzero(known_damage.covers(indices))).size:
            if not (sound := known_damage.other_frames()).size:
                raise known_damage.error(asked[damaged], "and so is every other frame")
            indices[places] = nearest(sound, asked[places])
            damaged[places] = True
            fill(places)
    return Clip(
        data=as_output(canvas.finished(), session.options),
        indices=indices,
        timestamps=timestamps,
        damaged=damaged,
        info=session.info,
        decoder="software" if session.options.device == "cpu" or fallback_reason else "nvdec",
        fallback_reason=fallback_reason,
    )


def check_whole(video: Video) -> None:
    if video.loss:
        raise DamagedVideoError(f"{video.loss}; {_OTHER_CHOICES}", indices=[])


def as_output(data: NDArray[Any], options: Options) -> Any:
    return as_tensor(data, options.device) if options.output == "torch" else data


class _KnownDamage:
    def __init__(self) -> None:
        self._is_damaged: NDArray[np.bool_] | None = None
        self._cause = ""

    def add(self, bounds: Indices, cause: str | None, num_frames: int) -> None:
        for start, stop in bounds.reshape(-1, 2).tolist():
            if self._is_damaged is None:
                self._is_damaged, self._cause = np.zeros(num_frames, bool), cause or ""
            self._is_damaged[start:stop] = True

    def covers(self, frames: Indices) -> NDArray[np.bool_]:
        return np.zeros(len(frames), bool) if self._is_damaged is None else self._is_damaged[frames]

    def other_frames(self) -> Indices:
        assert self._is_damaged is not None
        return np.flatnonzero(~self._is_damaged)

    def error(self, frames: Indices, ending: str = _OTHER_CHOICES) -> DamagedVideoError:
        listed = np.unique(frames).tolist()
        which = f"frame {listed[0]} is" if len(listed) == 1 else f"frames {frame_ranges(listed)} are"
        return DamagedVideoError(f"{which} damaged ({self._cause}); {ending}", indices=listed)
