"""`Client.map`: results in order, a few decoded ahead, within a budget of bytes."""

import collections
import math
import os
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError

from ..common.interruptions import raise_if_interruption
from ..errors import VideoError, bare
from ..results import Clip
from ..scheduling.admission import admitted
from ..scheduling.runtime import Runtime
from ..supervisor import IsCancelled, never
from .clips import read_clips
from .request import Prepared, ReadRequest

# It raises an error that stands in a request's place, and runs a user's own selection.
Select = Callable[[Prepared, IsCancelled], ReadRequest]


class _Postponed(Exception):
    """There is no room. Waiting would tie up a worker that the consumer may need, so the read steps back."""


class _Item:
    def __init__(
        self, runtime: Runtime, request: Prepared, select: Select, *, in_background: bool = True
    ) -> None:
        self._runtime, self._request, self._select = runtime, request, select
        self._key = object()
        self._is_running = self._is_dropped = self._is_awaited = False
        source = request.video.source if isinstance(request, ReadRequest) else None
        threads = runtime.admission.threads_for(source)
        try:
            self._future = threads.submit(self._run) if in_background else None
        except BaseException:
            self.drop()
            raise

    def _run(self, is_cancelled: IsCancelled) -> list[Clip] | None:
        self._is_running = True
        try:
            return None if self._is_dropped else self._read(is_cancelled)
        except _Postponed:
            return None
        finally:
            self._is_running = False
            if self._is_dropped:
                self.drop()

    def _read(self, is_cancelled: IsCancelled) -> list[Clip]:
        with admitted():
            self._request = self._select(self._request, is_cancelled)  # Kept, so that user code runs once.
            return read_clips(self._runtime, self._request, is_cancelled, self)

    def room(self) -> float:
        """Each worker may be at a read that has been given room, so they share what is left."""
        held = sum(self._runtime.prefetched.copy().values())
        return math.inf if self._is_awaited else (self._runtime.max_output - held) / self._runtime.workers

    def reserve(self, size: int, *, is_granted: bool) -> None:
        # There is no lock, because the garbage collector may close an iterator at any point.
        held = self._runtime.prefetched
        if not self._is_awaited:
            held[self._key] = size
        fits = self._is_awaited or sum(held.copy().values()) <= self._runtime.max_output
        if not is_granted and (self._is_dropped or not fits):
            held.pop(self._key, None)
            raise _Postponed

    def result(self) -> list[Clip] | VideoError:
        if self._runtime.pid != os.getpid():
            raise ValueError("this iterator was started before a fork, and its reads belong to the parent")
        self._is_awaited = True
        try:
            return (self._future and self._future.result()) or self._read(never)
        except VideoError as error:
            raise_if_interruption(error)
            return bare(error)
        except CancelledError as error:
            raise_if_interruption(error)
            raise ValueError("the client is closed") from None
        finally:
            self.drop()

    def drop(self) -> None:
        """A decode under way is left to finish: cancelling would cost the worker."""
        self._is_dropped = True
        if not self._is_running:
            self._runtime.prefetched.pop(self._key, None)


def in_order(
    runtime: Runtime, requests: Iterator[Prepared], select: Select, ahead: int
) -> Generator[list[Clip] | VideoError, None, None]:
    if not ahead:
        yield from (_Item(runtime, request, select, in_background=False).result() for request in requests)
        return
    items: collections.deque[_Item] = collections.deque()
    failure = None
    try:
        while True:
            try:
                while failure is None and len(items) < ahead and (request := next(requests, None)):
                    items.append(_Item(runtime, request, select))
            except Exception as error:  # noqa: BLE001  It is raised in its turn, after the results before it.
                raise_if_interruption(error)
                failure = error
            if not items:
                break
            yield items.popleft().result()
    finally:
        for item in items:
            item.drop()
    if failure:
        raise failure
