"""A stretch of a source, by time or by frame numbers."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

from ..common import arguments, times
from .secrets import masked_url

_BEYOND_ANY_VIDEO = 1 << 62


class Span(NamedTuple):
    kind: str  # "times" or "frames"
    start: Any
    end: Any

    def sendable(self) -> tuple[Any, ...]:
        """Return it as `wire.timeline.cut` takes it."""
        bounds = self.start, self.end
        if self.kind == "times":
            return self.kind, *map(times.with_allowance, bounds)
        return self.kind, *(n and max(-_BEYOND_ANY_VIDEO, min(n, _BEYOND_ANY_VIDEO)) for n in bounds)


def label_of(span: Span) -> str:
    form = "{:.10g}s" if span.kind == "times" else "{}"
    start, end = ("" if bound is None else form.format(bound) for bound in (span.start, span.end))
    return f"[{start}:{end}]"


@dataclass(frozen=True, repr=False)
class Segment:
    """The part of `source` from `start` to `end` seconds, or a slice of its `frames`, as a video of its own.

    It has the frames whose timestamps are in [start, end). Frame numbers and times count from the first of
    them, and its sound ends with the last. Where that would move an end by more than 0.1 s, because the
    picture stands still, the end stays at its time and the segment includes the frame that is on screen.
    """

    source: Any
    start: float = 0
    end: float | None = None
    _: KW_ONLY
    frames: slice | None = None

    def __post_init__(self) -> None:
        start = 0.0 if self.start is None else times.checked("start", self.start)
        vars(self).update(start=start, end=None if self.end is None else times.checked("end", self.end))
        if self.frames is None:
            return
        if self.start or self.end is not None:
            raise ValueError("pass start and end, or frames, not both")
        if not isinstance(self.frames, slice | range):
            raise TypeError(f"frames must be a slice such as slice(10, 50), not {type(self.frames).__name__}")
        if self.frames.step not in (None, 1):
            raise ValueError("a segment's frames cannot have a step; give that to the read")
        bounds = self.frames.start, self.frames.stop
        first, stop = (None if n is None else arguments.integer("a slice index", n) for n in bounds)
        vars(self).update(frames=slice(first, stop))

    @property
    def _span(self) -> Span:
        if self.frames is None:
            return Span("times", self.start, self.end)
        return Span("frames", self.frames.start, self.frames.stop)

    def __hash__(self) -> int:
        return hash((self.source, self._span))  # A slice has no hash before Python 3.12.

    def __repr__(self) -> str:
        part = f"start={self.start!r}, end={self.end!r}" if self.frames is None else f"frames={self.frames!r}"
        source = masked_url(self.source) if isinstance(self.source, str) else self.source
        return f"Segment(source={source!r}, {part})"
