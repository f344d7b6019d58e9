"""Going on after a bad video in other libraries' streams. Neither library is imported here.

WebDataset has hooks for a decoder and for errors. A stream of Hugging Face's `datasets` is a chain of
generators, and an error ends every one that it passes through. So the error has to be caught in the stage
that reads the video: the one that decodes features, or one that runs the function of a `map` or a `filter`.
Neither keeps anything from row to row, so it can be started again on what is left of its input. The rows that
it had taken and not yet given out are first tried one at a time, which finds the bad ones in a batch.

`datasets` has no hook for this, and builds its stages anew for each worker and epoch. `install` therefore
wraps the methods of those two classes. They behave as before in any stream that no `SkipErrors` loops over.
"""

import collections
import contextlib
import copy
import functools
import inspect
import logging
import operator
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, Unpack

import torch

from .. import Client, SetupError, VideoError
from ..common.interruptions import suppress
from ..common.text import printable
from ..corpus.lists import VIDEO_EXTENSIONS
from ..options import OptionKeywords
from ._failures import Failures, StreamFailures, tries_of
from ._reading import FramesOrViews, Reading
from ._replacements import layers_of

_log = logging.getLogger(__package__)
_PLACE_KEYS = ("previous_state", "previous_state_example_idx", "num_examples_since_previous_state")
_STAGE_ATTRIBUTES = ("ex_iterable", "function", "batch_size", "drop_last_batch", "_state_dict")
Iterate = Callable[[Any], Iterator[Any]]
_current: ContextVar[Failures | None] = ContextVar("failures", default=None)
# A shuffled or interleaved stream runs its stages on other threads, but sets their state up on the loop's.
_by_stage: "weakref.WeakKeyDictionary[Any, Failures | None]" = weakref.WeakKeyDictionary()


class WebDatasetDecoder:
    """A decoder for `WebDataset.decode`: members with a video's extension become tensors.

    `frames`, `transform`, `client` and the options are those of `ClipDataset`, except that `audio` is
    refused. With `seed`, a video's draws depend on its content. Other members are left to the other decoders.
    """

    def __init__(
        self,
        frames: FramesOrViews,
        *,
        transform: Callable[[torch.Tensor], Any] | None = None,
        client: Client | None = None,
        **options: Unpack[OptionKeywords],
    ) -> None:
        self._reading = Reading(frames, transform, client, options)
        if self._reading.buckets:
            raise TypeError("Buckets need a ClipDataset, which knows its videos in advance")
        if self._reading.has_audio:
            raise ValueError("a member becomes one tensor of frames, so audio cannot be read with it")

    def __call__(self, key: str, data: bytes) -> Any:
        return self._reading.video_of(data) if f".{key.lower()}".endswith(VIDEO_EXTENSIONS) else None


def skip_bad_videos(error: Exception) -> bool:
    """A WebDataset error handler that logs and skips a sample whose video is bad, and raises all else.

    `warn_and_continue` would also skip every sample of a machine on which no worker can start.
    """
    is_wrapped = type(error).__name__ == "DecodingError" and error.__cause__ is not None
    cause = error.__cause__ if is_wrapped else error
    if not isinstance(cause, VideoError):
        raise cause or error
    member = "{key}.{k} in {url}".format_map(vars(error)) if is_wrapped else "a sample"
    _log.warning("skipped %s: %s: %s", printable(member), type(cause).__name__, printable(str(cause)))
    return True


@contextlib.contextmanager
def skipping(failures: Failures) -> Iterator[None]:
    """A stream that starts inside this block skips its bad rows. No quarantined video is read in it."""
    token = _current.set(failures)
    try:
        with failures.screening():
            yield
    finally:
        _current.reset(token)


def install(dataset: object) -> None:
    """The stream may also lie inside `dataset`, as it does in a `ChainDataset`."""
    if module := sys.modules.get("datasets.iterable_dataset"):
        try:
            _wrap_stages(module)
        except (AttributeError, KeyError, TypeError) as error:
            if any(isinstance(layer, module.IterableDataset) for layer in layers_of(dataset)):
                raise _moved(repr(error)) from error


def _moved(cause: str) -> SetupError:
    version = sys.modules["datasets"].__version__
    return SetupError(
        f"SkipErrors cannot skip rows in datasets {version}, whose streams have changed: {cause}"
    )


@functools.cache
def _wrap_stages(module: Any) -> None:
    """Every private name is looked up first, so that either all is wrapped or nothing."""
    mapping, decoding = module.MappedExamplesIterable, module.FormattedExamplesIterable
    map_rows, decode_rows, tables_of = mapping._iter, decoding.__iter__, decoding.iter_arrow.fget
    set_ups = {kind: kind._init_state_dict for kind in (mapping, decoding)}
    stage = mapping(module.ExamplesIterable(list, {}), dict)
    operator.itemgetter(*_PLACE_KEYS)(stage._init_state_dict())
    operator.attrgetter(*_STAGE_ATTRIBUTES)(stage)
    for kind, set_up in set_ups.items():
        kind._init_state_dict = functools.partialmethod(_set_up, set_up)
    mapping._iter = functools.partialmethod(_rows, map_rows)
    decoding.__iter__ = functools.partialmethod(_rows, decode_rows)

    def tables_or_none(stage: Any) -> Any:
        """Given tables, a stream with a format would decode them outside any stage."""
        has_videos = _current.get() and stage.formatting and "Video(" in repr(stage.features)
        return None if has_videos and not stage.formatting.is_table else tables_of(stage)

    decoding.iter_arrow = property(tables_or_none)


def _set_up(stage: Any, set_up: Callable[[Any], Any]) -> Any:
    _by_stage[stage] = _current.get()
    return set_up(stage)


class _Input:
    """A stage's input. It outlives the stage's generator, and keeps the items that are still in the works."""

    def __init__(self, source: Any, items: Iterable[Any] | None = None) -> None:
        self._source, self._items = source, None if items is None else iter(items)
        self.pending: collections.deque[Any] = collections.deque()
        self.taken, self.gives_tables, self.has_failed = 0, False, False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    def __iter__(self) -> Iterator[Any]:
        self._items = self._items or iter(self._source)
        return self

    def _iter_arrow(self) -> Iterator[Any]:
        self._items, self.gives_tables = self._items or self._source._iter_arrow(), True
        return self

    def __next__(self) -> Any:
        assert self._items is not None
        try:
            self.pending.append(item := next(self._items))
        except VideoError:
            self.has_failed = True
            raise
        self.taken += 1
        return item

    def pending_rows(self) -> list[Any]:
        items, self.pending = list(self.pending), collections.deque()
        if self.gives_tables:
            return [(key, table.slice(row, 1)) for key, table in items for row in range(len(table))]
        return items


def _rows(stage: Any, iterate: Iterate) -> Iterator[Any]:
    failures = _current.get() or _by_stage.get(stage)
    return iterate(stage) if failures is None else _good_rows(stage, iterate, failures)


def _last_index(key: Any) -> int:
    """A map's output has as its key the index of the row that it came from, or those of the batch."""
    if not isinstance(last := key[-1] if isinstance(key, list) else key, int):
        raise _moved("an asynchronous map does not say which rows it has finished")
    return last


def _close(loop: Any, tasks: list[Any]) -> None:
    """An asynchronous map makes an event loop whenever it starts, and never closes it."""
    import asyncio

    with suppress(RuntimeError):  # The loop is the program's own, and is running.
        for task in tasks:
            task.cancel()
        if tasks:
            loop.run_until_complete(asyncio.gather(*tasks, return_exceptions=True))
        loop.close()


def _good_rows(stage: Any, iterate: Iterate, failures: Failures) -> Iterator[Any]:
    is_concurrent = inspect.iscoroutinefunction(getattr(stage, "function", None))
    count, source = StreamFailures(failures), _Input(stage.ex_iterable)
    # A map's place: the rows that it has taken, and those given out since it saved its input's state.
    state = (stage._state_dict or {}) if hasattr(stage, "function") else {}
    start = state.get("previous_state_example_idx", 0)
    repeated = state.get("num_examples_since_previous_state", 0)  # A resumed map gives these again.

    def run(inputs: _Input, **changes: Any) -> Iterator[Any]:
        vars(twin := copy.copy(stage)).update(changes, ex_iterable=inputs, _owned_loops_and_tasks=[])
        rows = iterate(twin)
        try:
            while True:
                with skipping(failures):
                    if (row := next(rows, None)) is None:
                        return
                yield row
        finally:
            for loop, tasks in twin._owned_loops_and_tasks:
                _close(loop, tasks)

    def retried(rows: list[Any], first: VideoError) -> Iterator[Any]:
        for index, row in enumerate(rows, start + source.taken - len(rows)):
            place = {**state, "previous_state": None, "previous_state_example_idx": index}
            alone = {"_state_dict": state and place, "batch_size": 1, "drop_last_batch": False}
            try:
                yield from list(run(_Input(stage.ex_iterable, [row]), **alone))
            except VideoError as error:
                count.bad(tries_of(first, error))

    while True:
        try:
            for row in run(source):
                unfinished = start + source.taken - 1 - _last_index(row[0]) if is_concurrent else 0
                while len(source.pending) > unfinished:
                    source.pending.popleft()
                repeated = 0
                count.good()
                yield row
            return
        except VideoError as error:
            if source.has_failed:  # A generator further in has ended.
                raise
            first = error
        for number, row in enumerate(retried(source.pending_rows(), first)):
            count.good()
            if state and state["previous_state"] is not None:
                state["num_examples_since_previous_state"] += 1
            if number >= repeated:
                yield row
        repeated = 0
        if state:
            place = {
                "num_examples_since_previous_state": 0,
                "previous_state_example_idx": start + source.taken,
            }
            state.update(place, previous_state=None)
