"""Reading the samples of a loader's steps: ahead of the loop, and straight into their batches."""

import collections
import contextlib
import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from .. import Clip, VideoError, internal
from ..corpus.quarantine import Sightings
from ..options import OptionKeywords
from ._batch import Batch, use_on_this_stream
from ._dataset import ClipDataset
from ._draws import drawing, seed_of
from ._nesting import Nesting, Sample
from ._order import Step

_FEWEST_BATCHES_AHEAD = 2
_CLIPS_AHEAD_PER_WORKER = 2


class _Request(NamedTuple):
    step: Step
    batch: Batch
    place: int
    sightings: Sightings


class Fetching:
    """One loop over a loader. `seed` is that of its epoch."""

    def __init__(self, nesting: Nesting, seed: int, pinned_for: int | None) -> None:
        self._nesting, self._seed, self._pinned_for = nesting, seed, pinned_for
        self._client = nesting.client

    def batches(self, steps: Iterator[Step], prefetch: int | None) -> Iterator[tuple[Step, Sample]]:
        if (first := next(steps, None)) is None:
            return
        size = len(first.draws)
        busy = math.ceil(_CLIPS_AHEAD_PER_WORKER * internal.capacity_of(self._client).workers / size)
        ahead = (prefetch or max(busy, _FEWEST_BATCHES_AHEAD)) * size
        waiting: collections.deque[_Request] = collections.deque()

        def prepared() -> Iterator[internal.Prepared]:
            for step in itertools.chain([first], steps):
                batch = Batch(len(step.draws), self._pinned_for)
                for place in range(len(step.draws)):
                    waiting.append(request := _Request(step, batch, place, {}))
                    yield self._prepare(request)

        samples = []
        for result in internal.read_in_order(self._client, prepared(), ahead):
            request = waiting.popleft()
            samples.append(self._sample(request, result))
            if len(samples) == len(request.step.draws):
                yield request.step, request.batch.collate(samples)
                samples = []

    def _prepare(self, request: _Request) -> internal.Prepared:
        clips, index, around = self._nesting.locate(request.step.draws[request.place].sample)
        views, options = clips._reading.views, _options(clips, index, self._seed_of(request, 0))
        allocate: internal.Allocate | None = None
        if clips.transform is None:  # A transform's result can only be copied into its batch.
            axis, gpu = len(views) if clips._reading.has_view_axis else None, clips._reading.gpu
            slot = functools.partial(request.batch.allocate_on, gpu) if gpu else request.batch.allocate
            allocate = functools.partial(slot, request.place, axis)
        with contextlib.ExitStack() as screens:
            for skipping in around:
                screens.enter_context(skipping._screening(request.sightings))
            return internal.prepare_read(self._client, clips.sources[index], views, options, allocate)

    def _sample(self, request: _Request, result: list[Clip] | VideoError) -> Sample:
        attempt = -1

        def read(clips: ClipDataset, index: int, is_again: bool) -> Sample:
            nonlocal attempt
            attempt += not is_again
            seed = self._seed_of(request, attempt)
            found = self._read(clips, index, seed, is_again) if attempt or is_again else result
            if isinstance(found, VideoError):
                raise found
            for clip in found:
                use_on_this_stream(clip.data)
            with drawing(seed) if clips.transform else contextlib.nullcontext():
                return clips._sample(index, found)

        return self._nesting.sample(request.step.draws[request.place].sample, read, request.sightings)

    def _read(self, clips: ClipDataset, index: int, seed: int, is_again: bool) -> list[Clip]:
        # After a lost worker, the client's new one has gone on to other files. Its crash would prove nothing.
        with (
            internal.lone_client(self._client) if is_again else contextlib.nullcontext(self._client) as client
        ):
            return client.read_views(
                clips.sources[index], clips._reading.views, **_options(clips, index, seed)
            )

    def _seed_of(self, request: _Request, attempt: int) -> int:
        return seed_of(self._seed, *request.step.draws[request.place], attempt)


def _options(clips: ClipDataset, index: int, seed: int) -> OptionKeywords:
    """A dataset's own seed wins, so that it gives the same clips as it does in a DataLoader."""
    options = clips._reading.options_of(index)
    return options if options.get("seed") is not None else {**options, "seed": seed}
