"""Counts records by status and cause, and the readable videos that the checks make doubtful."""

import collections
import re
from collections.abc import Iterator
from typing import NamedTuple

from ...corpus.columns import is_still
from ...corpus.records import STATUSES, ScanRecord

_NUMBER = re.compile(r"\b\d+(\.\d+)?\b")
_PLACE = re.compile(r",? url=.*|\S+://\S+")
_MOST_CAUSES_COUNTED = 1000
_MOST_CAUSES_SHOWN = 5
_OTHER = "other causes"
_LEAST_SHARES = {
    "black": (0.5, "black for half the frames or more"),
    "frozen": (0.5, "frozen for half the frames or more"),
    "borders": (0.2, "a fifth or more is borders"),
    "silent": (0.9, "silent for nine tenths of the time or more"),
}
_AUDIO = {"damaged": "damaged audio", "none": "no audio"}


class Group(NamedTuple):
    status: str
    videos: int
    causes: list[tuple[str, int]]


class Summary:
    def __init__(self) -> None:
        self.videos = self.bytes = 0
        self.seconds = 0.0  # Of the videos' own length.
        self.statuses: collections.Counter[str] = collections.Counter()
        self.flaws: collections.Counter[str] = collections.Counter()  # Of the videos that are ok.
        self.depths: set[str] = set()
        self._causes: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
        self._wordings: dict[str, str] = {}

    @property
    def bad(self) -> int:
        return self.videos - self.statuses["ok"]

    def add(self, record: ScanRecord) -> None:
        self.videos += 1
        self.bytes += record.size or 0
        self.seconds += (record.info and record.info.duration) or 0
        self.statuses[record.status] += 1
        self.depths.add(record.depth)
        if record.status == "ok":
            self.flaws.update(flaws_of(record))
        if record.error:
            self._causes[record.status][self._cause(record.error, record.status)] += 1

    def groups(self) -> list[Group]:
        known: list[str] = [status for status in STATUSES if self.statuses[status]]
        statuses = known + sorted(set(+self.statuses) - set(known))  # A later release may have more.
        return [Group(status, self.statuses[status], self._main_causes(status)) for status in statuses]

    def _cause(self, error: str, status: str) -> str:
        """Messages that differ only in numbers are one cause, unless the number is a server's answer."""
        wording = _PLACE.sub("", error)
        cause = wording if status == "unreadable" else _NUMBER.sub("N", wording)
        if cause not in self._wordings and len(self._wordings) >= _MOST_CAUSES_COUNTED:
            return _OTHER
        if self._wordings.setdefault(cause, wording) != wording:
            self._wordings[cause] = cause
        return cause

    def _main_causes(self, status: str) -> list[tuple[str, int]]:
        counts = self._causes[status]
        ranked = sorted(counts.keys() - {_OTHER}, key=lambda cause: (-counts[cause], cause))
        main = [(self._wordings[cause], counts[cause]) for cause in ranked[:_MOST_CAUSES_SHOWN]]
        rest = counts.total() - sum(count for _, count in main)
        return [*main, (_OTHER, rest)] if rest else main


def flaws_of(record: ScanRecord) -> Iterator[str]:
    checks = record.checks or {}
    if record.info and is_still(record.info.num_frames, record.info.container):
        yield "a still image"
    for column, (least, flaw) in _LEAST_SHARES.items():
        if (checks.get(column) or 0) >= least and not (column == "borders" and checks[column] == 1):
            yield flaw
    if (status := checks.get("audio_status")) in _AUDIO:
        yield _AUDIO[status]


def length_of_time(seconds: float) -> str:
    for unit, size in (("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds:.0f} s"
