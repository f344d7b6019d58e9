"""Decides which of a scan's videos pass a condition, and which are the best of their copies."""

import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .columns import COLUMNS
from .copies import Copies, Numbers
from .entries import Entry, key_of
from .records import CHECKS, Fields, ScanRecord, from_fields, label_of
from .scan_file import ScanFile, every_record, latest_records
from .where import PASSES, Where

_log = logging.getLogger(__package__)
_OUTDATED = -2


class _Need(NamedTuple):
    """Something that the condition asks about, and that not every scan records."""

    what: str
    advice: str
    is_met: Callable[[Fields], bool]
    lacking: list[int]  # The videos that are ok, but do not have it.


class Sieve:
    """Reads the scan files once, and keeps little of each video. A video's number is its record's place."""

    def __init__(self, scans: Sequence[ScanFile], where: str | None, *, unique: bool) -> None:
        self._scans, condition = scans, Where("true" if where is None else where)
        self.rules = condition.rules
        self._copies = Copies() if unique else None
        self._numbers: dict[bytes, int] = {}
        self._members: dict[str, int] = {}  # By the names that `report --list` prints.
        self._needs = list(_needs_of(condition.columns + ["sha256"] * unique))
        self._are_ok = bytearray()
        outdated: list[int] = []
        pairs = condition.verdicts(self._read(outdated), outdated)
        found = np.fromiter(itertools.chain.from_iterable(pairs), np.intp).reshape(-1, 2)
        self.verdicts = np.full(len(self._are_ok), _OUTDATED)
        """For each video, the first rule that it fails, or `PASSES`."""
        self.verdicts[found[:, 0]] = found[:, 1]
        self._check_needs()

    def number_of(self, name: str) -> int | None:
        """`name` is an absolute path, a URL or the name of a video in an archive."""
        return self._numbers.get(Entry(name).key, self._members.get(name))

    def best_of(self, videos: Numbers) -> Numbers:
        """Return those that are no lesser copy of another one among them."""
        return videos if self._copies is None else videos[self._copies.best(videos) == videos]

    def passing(self) -> Iterator[ScanRecord]:
        kept = set(self.best_of(np.flatnonzero(self.verdicts == PASSES)).tolist())
        return (
            record
            for record in latest_records(self._scans)
            if self._numbers.get(key_of(vars(record))) in kept
        )

    def _read(self, outdated: list[int]) -> Iterator[tuple[int, Fields]]:
        for number, fields in enumerate(every_record(self._scans)):
            if (earlier := self._numbers.get(key := key_of(fields))) is not None:
                outdated.append(earlier)
            self._numbers[key] = number
            if b"\0" in key:
                self._members[label_of(from_fields({**fields, "info": None}))] = number
            self._are_ok.append(is_ok := fields["status"] == "ok")
            for need in self._needs:
                if is_ok and not need.is_met(fields):
                    need.lacking.append(number)
            if self._copies:
                self._copies.add(fields)
            yield number, fields

    def _check_needs(self) -> None:
        """A comparison with what was never checked is false, and would drop videos without a word."""
        are_ok = np.frombuffer(self._are_ok, bool) & (self.verdicts != _OUTDATED)
        for what, advice, _, lacking in self._needs:
            if count := int(are_ok[lacking].sum()):
                if count == are_ok.sum():
                    raise ValueError(f"the scan was made without {what}; scan again with {advice}")
                _log.warning("%d videos of the scan lack %s; scan again with %s", count, what, advice)


def _needs_of(columns: list[str]) -> Iterator[_Need]:
    def has_check(column: str) -> Callable[[Fields], bool]:
        return lambda fields: column in (fields.get("checks") or ())

    for check, its_columns in CHECKS.items():
        if any(name.removeprefix("num_") in its_columns for name in columns):
            yield _Need(f"the check {check}", f"--check {check}", has_check(next(iter(its_columns))), [])
    if "measured" in columns:
        yield _Need("a measure", "iso.scan(measure=...)", lambda fields: fields["measure"] is not None, [])
    if "hdr" in columns or "interlaced" in columns:  # Version 0.1 recorded neither.
        hdr = COLUMNS["hdr"].of
        yield _Need("hdr and interlaced", "--retry ok", lambda fields: hdr(fields) is not None, [])
