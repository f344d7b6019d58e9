import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..results import VideoInfo
from ..sources import Source
from ..supervisor import Pool, Slot
from .form import Form

_numbers = itertools.count()


class Video:
    """One stream of a source, and what workers have said about it.

    It holds no worker and no descriptor, so it outlives crashes and forks.
    """

    # Set by `Exchange.describe`:
    info: VideoInfo
    lost_frames: bool
    # Set by `Exchange.list_frames`:
    timestamps: NDArray[np.float64]
    keyframes: NDArray[np.int64]

    def __init__(self, source: Source, stream: int | None) -> None:
        self.source, self.stream = source, stream
        self.is_described = self.is_listed = False
        # By the key of the bytes that it describes. It is opaque here: only workers parse it.
        self.saved_index: dict[str, bytes] = {}
        self.number = next(_numbers)  # A worker keeps it open under this number.
        self.form: Form | None = None
        self.pool: Pool | None = None
        self.slot: Slot | None = None  # Of the worker that served it last.

    def __len__(self) -> int:
        return self.info.num_frames or 0

    @property
    def loss(self) -> str | None:
        """Why the frames found, however intact, are not all of the video's."""
        if not self.lost_frames:
            return None
        return "the file is cut off" if self.info.truncated else "frames are lost from the file"

    def close_in_worker(self) -> None:
        if self.pool and self.slot:
            self.pool.close_video(self.number, self.slot)

    def __reduce__(self) -> tuple[Any, ...]:
        names = ("is_described", "info", "lost_frames", "saved_index") if self.is_described else ()
        return Video, (self.source, self.stream), {name: getattr(self, name) for name in names}
