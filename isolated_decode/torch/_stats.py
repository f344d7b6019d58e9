"""Whether a loop waits for its `ClipLoader`, and what would help."""

import collections
import contextlib
import dataclasses
import heapq
import time
from collections.abc import Iterator, Mapping
from operator import itemgetter
from typing import Any, TypeVar

from .. import internal
from ..common.text import printable

_T = TypeVar("_T")
_STAGES = ("fetch", "wait", "open", "decode")
_SLOWEST_KEPT = 5
_NEGLIGIBLE_SHARE = 0.05


@dataclasses.dataclass(frozen=True, kw_only=True)
class LoaderStats:
    """What a `ClipLoader`'s loops have done. Printed, it says what to change."""

    batches: int
    samples: int
    replaced: int
    """The samples that stand in for one that failed."""
    elapsed: float
    """The seconds that the loops have run, your own steps included."""
    stalled: float
    """The seconds of those for which they waited for a batch."""
    seconds: dict[str, float] = dataclasses.field(hash=False)
    """Summed over all reads, which overlap: "fetch", "wait" for a worker, "open" and "decode".

    Then the parts of `stalled` that went to each loop's "first_batch" and, after it, to "replace" samples
    and to "transform" them."""
    slowest: tuple[tuple[str, float], ...]
    """The videos whose reads took longest, with their seconds. The wait for a worker is not counted."""
    workers: int

    @property
    def advice(self) -> str:
        if not self.batches:
            return "No batch has been loaded yet."
        share = self.stalled / self.elapsed
        waited = f"The loop waited for {share:.0%} of its time"
        if share < _NEGLIGIBLE_SHARE:
            return f"{waited}, so decoding is not the bottleneck."
        return f"{waited}, {self._cause_and_remedy()}."

    def _cause_and_remedy(self) -> str:
        seconds, in_workers = self.seconds, self.seconds["open"] + self.seconds["decode"]
        reading = seconds["fetch"] + in_workers
        if 2 * seconds["first_batch"] > self.stalled and self.batches > 1:
            return "mostly for each loop's first batch: call client.start() early, or make the epochs longer"
        if 2 * seconds["transform"] > self.stalled:
            return "mostly for the transform: use size=, crop= and flip= instead, or move it to the GPU"
        if 2 * seconds["replace"] > self.stalled:
            return "mostly to replace bad samples: leave them out with scan=, or give SkipErrors a quarantine"
        if self.samples > 10 * _SLOWEST_KEPT and 2 * sum(map(itemgetter(1), self.slowest)) > reading:
            name = printable(self.slowest[0][0])
            return f"mostly for a few videos: re-encode or leave out those in .slowest, such as {name}"
        if seconds["fetch"] > in_workers:
            return "mostly for storage: raise prefetch=, or copy the videos to a local disk"
        if 2 * in_workers < self.elapsed * self.workers:
            return "while the workers were mostly idle: raise prefetch="
        if seconds["open"] > seconds["decode"]:
            return "mostly to open videos: pass Client(index_cache=...), or remux them to MP4"
        return (
            f"mostly for decoding: use more than Client(workers={self.workers}) if there are free cores, "
            "or else store the videos smaller and with more keyframes"
        )

    def __str__(self) -> str:
        stages = ", ".join(f"{stage} {self.seconds[stage]:.1f} s" for stage in _STAGES)
        counts = f"{self.batches} batches, {self.samples} samples ({self.replaced} replaced)"
        return f"{counts}; stalled {self.stalled:.1f} of {self.elapsed:.1f} s; {stages}\n{self.advice}"


class Stopwatch:
    """Only the loop's thread adds things up. The threads that read leave their times in a queue."""

    def __init__(self) -> None:
        self._counts = dict.fromkeys(("batches", "samples", "replaced"), 0)
        self._elapsed = self._stalled = 0.0
        self._seconds = dict.fromkeys((*_STAGES, "first_batch", "replace", "transform"), 0.0)
        self._slowest: dict[str, float] = {}
        self._reads: collections.deque[tuple[str, Mapping[str, float]]] = collections.deque()
        self._is_first_batch = False

    def observer(self) -> internal.Observer:
        """Return what times the reads of a sample that is asked for now."""
        since = time.perf_counter()

        def observe(label: str, seconds: Mapping[str, float]) -> None:
            nonlocal since  # A read that was asked for ahead also waits in the client's queue.
            now = time.perf_counter()
            queued, since = max(now - since - sum(seconds.values()), 0), now
            self._reads.append((label, {**seconds, "wait": seconds["wait"] + queued}))

        return observe

    @contextlib.contextmanager
    def timing(self, part: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self._seconds[part] += 0 if self._is_first_batch else time.perf_counter() - start

    def timed(self, steps: Iterator[tuple[_T, dict[str, Any]]]) -> Iterator[tuple[_T, dict[str, Any]]]:
        asked, self._is_first_batch = time.perf_counter(), True
        for step, batch in steps:
            waited = time.perf_counter() - asked
            self._stalled, self._elapsed = self._stalled + waited, self._elapsed + waited
            self._seconds["first_batch"] += waited * self._is_first_batch
            self._counts["batches"] += 1
            self._is_first_batch = False
            self._take_reads()
            yield step, batch
            given, asked = asked + waited, time.perf_counter()
            self._elapsed += asked - given

    def count(self, sample: Mapping[str, Any]) -> None:
        self._counts["samples"] += 1
        self._counts["replaced"] += sample.get("replaced", False)

    def stats(self, workers: int) -> LoaderStats:
        return LoaderStats(
            **self._counts,
            elapsed=self._elapsed,
            stalled=self._stalled,
            seconds=dict(self._seconds),
            slowest=tuple(self._slowest.items()),
            workers=workers,
        )

    def _take_reads(self) -> None:
        slowest = dict(self._slowest)
        while self._reads:
            label, seconds = self._reads.popleft()
            for stage in _STAGES:
                self._seconds[stage] += seconds[stage]
            slowest[label] = max(
                slowest.get(label, 0), seconds["fetch"] + seconds["open"] + seconds["decode"]
            )
        self._slowest = dict(heapq.nlargest(_SLOWEST_KEPT, slowest.items(), key=itemgetter(1)))
