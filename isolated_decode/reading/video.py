import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..limits import Limits
from ..results import VideoInfo
from ..sources import RangedSource, Source, Span, label_of
from ..supervisor import Pool, Slot
from ..views import SeededView
from .form import Form
from .placement import Placement

_numbers = itertools.count()


class Video:
    """One stream of a source, or a segment of one, and what workers have said about it.

    It holds no worker and no descriptor, so it outlives crashes and forks.
    """

    # Set by `Exchange.describe`:
    info: VideoInfo
    stream_info: VideoInfo  # A segment's `info` differs from it.
    lost_frames: bool
    margins: list[int]
    # Where in the stream a segment begins:
    first_frame, first_time = 0, 0.0
    # The bytes of `timestamps` and `keyframes`, set by `Exchange.list_frames`:
    listing: tuple[bytes, bytes] = b"", b""

    def __init__(self, source: Source, stream: int | None, spans: tuple[Span, ...] = ()) -> None:
        self.source, self.stream, self.spans = source, stream, spans
        self.label = source.label + "".join(map(label_of, spans))
        self.is_described = False
        # By the key of the bytes that it describes. It is opaque here: only workers parse it.
        self.saved_index: dict[str, bytes] = {}
        self.number = next(_numbers)  # A worker keeps it open under this number.
        self.pool: Pool | None = None
        self.slot: Slot | None = None  # Of the worker that served it last.
        self._form: Form | None = None

    def __len__(self) -> int:
        return self.info.num_frames or 0

    @property
    def fetches(self) -> bool:
        return isinstance(self.source, RangedSource)

    @property
    def is_listed(self) -> bool:
        return bool(self.listing[0])

    @property
    def timestamps(self) -> NDArray[np.float64]:
        return np.frombuffer(self.listing[0])

    @property
    def keyframes(self) -> NDArray[np.int64]:
        return np.frombuffer(self.listing[1], np.int64)

    @property
    def loss(self) -> str | None:
        """Why the frames found, however intact, are not all of the video's."""
        if not self.lost_frames:
            return None
        return "the file is cut off" if self.info.truncated else "frames are lost from the file"

    def form(self, view: SeededView, limits: Limits) -> Form:
        """All the reads of a reader have the same options, so the latest form is kept."""
        form, options = self._form, view.options
        if form is None or form.options is not options or options.is_random:
            placement = Placement(self.info, self.margins, options, view.seed)
            form = self._form = Form(self.info, placement, options, limits)
        return form

    def close_in_worker(self) -> None:
        if self.pool and self.slot:
            self.pool.close_video(self.number, self.slot)

    def __reduce__(self) -> tuple[Any, ...]:
        names = ["is_described", "info", "stream_info", "lost_frames", "margins", "saved_index"]
        names += ["first_frame", "first_time", "listing"] if self.spans else []
        state = {name: getattr(self, name) for name in names} if self.is_described else {}
        return Video, (self.source, self.stream, self.spans), state
