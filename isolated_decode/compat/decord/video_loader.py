import random
from collections.abc import Sequence
from typing import Any, Self

from .._errors import bad_argument
from ._arguments import require
from .bridge import bridge_out
from .ndarray import DECORDContext, array
from .video_reader import VideoReader

__all__ = ["VideoLoader"]

_IN_ORDER, _FILES_INTERLEAVED, _SHUFFLED = range(3)


class VideoLoader:
    """decord's VideoLoader: yields (frames, [video, frame] for each), with `shape` (count, height, width, 3).

    `interval` frames are left out between those of a batch, and `skip` between batches. `shuffle` is 0 for
    none, 1 to interleave the files at random, each in order, or 2 for any order. `prefetch` has no effect.
    """

    def __init__(
        self,
        uris: Sequence[Any],
        ctx: DECORDContext | Sequence[DECORDContext],
        shape: Sequence[int],
        interval: int,
        skip: int,
        shuffle: int,
        prefetch: int = 0,
    ) -> None:
        require(isinstance(uris, list | tuple) and len(uris) > 0, "uris must be a list of at least one video")
        require(
            isinstance(shape, list | tuple) and len(shape) == 4 and shape[0] > 0 and shape[3] == 3,
            f"shape must be (count, height, width, 3), not {shape!r}",
        )
        if shuffle not in (_IN_ORDER, _FILES_INTERLEAVED, _SHUFFLED):
            raise bad_argument(f"Invalid shuffle mode: {shuffle}; the modes are 0, 1 and 2", "DECORDError")
        count, height, width, _ = shape
        device = ctx[0] if isinstance(ctx, Sequence) else ctx
        names = (uri.strip() if isinstance(uri, str) else uri for uri in uris)
        self._readers = [VideoReader(name, device, width, height) for name in names]
        self._shuffle = shuffle
        step = max(interval, 0) + 1
        span = (count - 1) * step + 1
        # decord keeps this many frames at the end of each video out of every batch.
        unused = 1 if shuffle == _FILES_INTERLEAVED else 2
        self._batches = [
            (video, range(start, start + span, step))
            for video, reader in enumerate(self._readers)
            for start in range(0, len(reader) - unused - span + 1, span + max(skip, 0))
        ]
        self.reset()

    def __len__(self) -> int:
        return len(self._batches)

    def reset(self) -> None:
        """Start again, in a new order."""
        order = self._batches if self._shuffle == _IN_ORDER else random.sample(self._batches, len(self))
        if self._shuffle == _FILES_INTERLEAVED:
            left: list[list[range]] = [[] for _ in self._readers]
            for video, frames in reversed(self._batches):
                left[video].append(frames)
            order = [(video, left[video].pop()) for video, _ in order]
        self._remaining = iter(order)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> tuple[Any, Any]:
        video, frames = next(self._remaining)
        return self._readers[video].get_batch(frames), bridge_out(array([[video, frame] for frame in frames]))

    next = __next__
