"""How a corpus is spread over duration, size, frame rate, codecs and what the checks measure."""

import bisect
import collections
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from ...corpus.records import ScanRecord

_MOST_BARS = 8
_SECONDS = {
    1: "1 s", 2: "2 s", 5: "5 s", 10: "10 s", 30: "30 s", 60: "1 min", 300: "5 min", 1200: "20 min",
    3600: "1 h",
}  # fmt: skip
_BYTES = {
    10**4: "10 kB", 10**5: "100 kB", 10**6: "1 MB", 10**7: "10 MB", 10**8: "100 MB", 10**9: "1 GB",
    10**10: "10 GB",
}  # fmt: skip
_PERCENT = {1: "1%", 10: "10%", 50: "50%", 90: "90%"}
_SHARES = {"silent": "Silent time", "black": "Black frames", "frozen": "Frozen frames", "borders": "Borders"}


class Bar(NamedTuple):
    label: str
    ok: int
    bad: int

    @property
    def videos(self) -> int:
        return self.ok + self.bad


class _Plot:
    """Counts by category, and shows the commonest."""

    def __init__(self, title: str) -> None:
        self.title = title
        self._all: collections.Counter[str] = collections.Counter()
        self._ok: collections.Counter[str] = collections.Counter()

    def count(self, label: str, is_ok: bool) -> None:
        self._all[label] += 1
        self._ok[label] += is_ok

    def bars(self) -> list[Bar]:
        ranked = [label for label, _ in self._all.most_common()]
        bars = [self._bar(label, [label]) for label in ranked[:_MOST_BARS]]
        return [*bars, self._bar("other", ranked[_MOST_BARS:])] if ranked[_MOST_BARS:] else bars

    def _bar(self, name: str, labels: Sequence[str]) -> Bar:
        ok = sum(self._ok[label] for label in labels)
        return Bar(name, ok, sum(self._all[label] for label in labels) - ok)


class _Histogram(_Plot):
    def __init__(self, title: str, edges: dict[int, str]) -> None:
        super().__init__(title)
        self._edges, names = list(edges), list(edges.values())
        between = (f"{low} to {high}" for low, high in itertools.pairwise(names))
        self._labels = [f"under {names[0]}", *between, f"{names[-1]} or more"]

    def place(self, value: float, is_ok: bool) -> None:
        self.count(self._labels[bisect.bisect_right(self._edges, value)], is_ok)

    def bars(self) -> list[Bar]:
        used = [place for place, label in enumerate(self._labels) if self._all[label]]
        return [self._bar(label, [label]) for label in (self._labels[used[0] : used[-1] + 1] if used else ())]


class Plots:
    def __init__(self) -> None:
        self._duration = _Histogram("Duration", _SECONDS)
        self._file_size = _Histogram("File size", _BYTES)
        self._frame_size = _Plot("Frame size")
        self._rate = _Plot("Frame rate")
        self._codec = _Plot("Codec")
        self._audio = _Plot("Audio")
        self._shares = {column: _Histogram(title, _PERCENT) for column, title in _SHARES.items()}
        self._cuts = _Plot("Cuts")

    def add(self, record: ScanRecord) -> None:
        is_ok = record.status == "ok"
        if record.size is not None:
            self._file_size.place(record.size, is_ok)
        if info := record.info:
            self._frame_size.count(f"{info.width}x{info.height}", is_ok)
            self._codec.count(info.codec, is_ok)
            audio = info.audio
            self._audio.count(
                f"{audio.codec}, {(audio.sample_rate or 0) / 1000:g} kHz" if audio else "none", is_ok
            )
            if info.duration is not None:
                self._duration.place(info.duration, is_ok)
            if info.fps is not None:
                self._rate.count(f"{round(info.fps, 2):g} fps", is_ok)
        checks = record.checks or {}
        for column, histogram in self._shares.items():
            if checks.get(column) is not None:
                histogram.place(100 * checks[column], is_ok)
        if (cuts := checks.get("cuts")) is not None:
            self._cuts.count(str(len(cuts)), is_ok)

    def by_title(self) -> dict[str, list[Bar]]:
        plots = (self._duration, self._file_size, self._frame_size, self._rate, self._codec, self._audio)
        of_checks = (plot for plot in (*self._shares.values(), self._cuts) if plot.bars())
        return {plot.title: plot.bars() for plot in (*plots, *of_checks)}
