"""What Accelerate expects of a loader that it has prepared. Only a program that uses it gets here."""

import importlib
from collections.abc import Callable, Generator, Iterator, Sized
from typing import Any

from ._order import Shard, Step

Batch = dict[str, Any]


def shard() -> Shard:
    state = importlib.import_module("accelerate.state").PartialState()
    return Shard(state.num_processes, state.process_index)


class _Loop:
    """`gather_for_metrics` and `accumulate` read these from the loop that is under way."""

    end_of_dataloader = False
    remainder = 0


def delivered(batches: Iterator[tuple[Step, Batch]], is_pinned: bool) -> Iterator[Batch]:
    state, utils = map(importlib.import_module, ("accelerate.state", "accelerate.utils"))
    loop = _Loop()
    state.GradientState()._add_dataloader(loop)
    try:
        for step, batch in batches:
            loop.end_of_dataloader, loop.remainder = step.is_last, step.unpadded
            yield utils.send_to_device(batch, state.PartialState().device, non_blocking=is_pinned)
    finally:
        state.GradientState()._remove_dataloader(loop)


class Relay:
    """A batch sampler and a collate function that make a DataLoader pass on a `ClipLoader`'s batches.

    `skip_first_batches` builds a plain DataLoader from those two, which would read one clip at a time and
    make other draws. Given empty lists of indices, it reads nothing, and the first list that it collates
    shows how many it skipped.
    """

    def __init__(self, loader: Sized, loop_from: Callable[[int], Generator[Batch, None, None]]) -> None:
        self._loader, self._loop_from = loader, loop_from
        self._number = 0
        self._loop: Generator[Batch, None, None] | None = None

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[list[int]]:
        try:
            for self._number in range(len(self)):  # noqa: B020
                yield []
            next(self._loop or self._loop_from(len(self)), None)  # That ends the epoch.
        finally:
            self._loop = None

    def collate(self, _: object) -> Batch:
        self._loop = self._loop or self._loop_from(self._number)
        return next(self._loop)
