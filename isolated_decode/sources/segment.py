"""A stretch of time in a source."""

from dataclasses import dataclass
from typing import Any

from ..common import times

Span = tuple[float, float | None]


@dataclass(frozen=True)
class Segment:
    """The frames of `source` whose timestamps are in [start, end), as a video of their own.

    Frame numbers and times count from the first of them.
    """

    source: Any
    start: float = 0
    end: float | None = None

    def __post_init__(self) -> None:
        start = 0.0 if self.start is None else times.checked("start", self.start)
        vars(self).update(start=start, end=None if self.end is None else times.checked("end", self.end))


def label_of(span: Span) -> str:
    start, end = (f"{time:.10g}s" if time is not None else "" for time in span)
    return f"[{start}:{end}]"
