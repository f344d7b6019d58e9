"""Decides which of a scan's videos pass a condition, and which are the best of their copies.

A record speaks only for the file as it was scanned, so a video that has changed since passes nothing.
"""

import functools
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from .. import Client
from ..internal import capacity_of
from ..sources import Location, Storage, is_url
from .columns import COLUMNS, PASSES, Where
from .copies import Copies, Numbers
from .records import CHECKS, Fields, ScanRecord, fields_of, is_stale, location_in
from .scan_file import ScanFile, every_record, latest_records

_log = logging.getLogger(__package__)
STALE, _OVERRULED = -2, -3
IS_OK = "status = 'ok'"
_URLS_AT_ONCE, _RECORDS_AT_A_TIME = 16, 256


class _Need(NamedTuple):
    """Something that the condition asks about, and that not every scan records."""

    what: str
    advice: str
    is_met: Callable[[Fields], bool]
    lacking: list[int]  # The videos that are ok, but do not have it.


class Query:
    """Reads the scan files once, and keeps little of each video. A video's number is its record's place.

    With `ok_by_default`, only videos that are ok pass, unless the condition itself names the status.
    `needs` are columns that the scan must have, besides those of the condition.
    """

    def __init__(
        self,
        scans: Sequence[ScanFile],
        where: str | None,
        client: Client,
        *,
        unique: bool,
        ok_by_default: bool = False,
        needs: Iterable[str] = (),
    ) -> None:
        condition = Where(where)
        if ok_by_default and not condition.names_status:
            condition = Where(IS_OK, where)
        self._scans, self.rules = scans, condition.rules
        self._copies = Copies(client) if unique else None
        self._numbers: dict[bytes, int] = {}
        self._aliases: dict[bytes, int] = {}  # Of members, by their bare names and their ranges of bytes.
        self._needs = list(_needs_of([*condition.columns, *needs, *["sha256"] * unique]))
        self._are_ok = bytearray()
        overruled: list[int] = []
        pairs = condition.verdicts(self._read(capacity_of(client).storage, overruled), overruled)
        found = np.fromiter(itertools.chain.from_iterable(pairs), np.intp).reshape(-1, 2)
        self.verdicts = np.full(len(self._are_ok), STALE)
        """For each video, the first rule that it fails, or `PASSES` or `STALE`."""
        self.verdicts[found[:, 0]] = found[:, 1]
        self.verdicts[overruled] = _OVERRULED
        self._check_needs()

    def number_of(self, location: Location) -> int | None:
        """Return None for a video that the scan has not seen, under this name or through a link."""
        if (number := self._numbers.get(location.key, self._aliases.get(location.key))) is None:
            return self._resolved.get(location.resolved().key)
        return number

    @functools.cached_property
    def _resolved(self) -> dict[bytes, int]:
        resolved = {}
        for key, number in itertools.chain(self._aliases.items(), self._numbers.items()):
            file, null, part = key.partition(b"\0")
            resolved[Location(file.decode(errors="surrogatepass")).resolved().key + null + part] = number
        return resolved

    def best_of(self, videos: Numbers) -> Numbers:
        """Return those that are no lesser copy of another one among them."""
        return videos if self._copies is None else videos[self._copies.best(videos) == videos]

    def passing(self) -> Iterator[ScanRecord]:
        kept = self._kept
        return (record for number, record in self.numbered() if number in kept)

    def numbered(self) -> Iterator[tuple[int, ScanRecord]]:
        """Yield the videos that meet the condition, copies included."""
        for record in latest_records(self._scans):
            number = self._numbers.get(location_in(vars(record)).key)
            if number is not None and self.verdicts[number] == PASSES:
                yield number, record

    @functools.cached_property
    def _kept(self) -> set[int]:
        _warn_of_stale(int((self.verdicts == STALE).sum()))
        return set(self.best_of(np.flatnonzero(self.verdicts == PASSES)).tolist())

    def _read(self, storage: Storage, overruled: list[int]) -> Iterator[tuple[int, Fields]]:
        for number, (fields, has_changed) in enumerate(_with_staleness(every_record(self._scans), storage)):
            key, *aliases = location_in(fields).keys
            if (earlier := self._numbers.get(key)) is not None:
                overruled.append(earlier)
            self._numbers[key] = number
            self._aliases.update(dict.fromkeys(aliases, number))
            self._are_ok.append(is_ok := fields["status"] == "ok")
            for need in self._needs:
                if is_ok and not need.is_met(fields):
                    need.lacking.append(number)
            if self._copies:
                self._copies.add(fields)
            if not has_changed:
                yield number, fields

    def _check_needs(self) -> None:
        """A comparison with what was never checked is false, and would drop videos without a word."""
        are_ok = np.frombuffer(self._are_ok, bool) & (self.verdicts >= PASSES)
        for what, advice, _, lacking in self._needs:
            if count := int(are_ok[lacking].sum()):
                if count == are_ok.sum():
                    raise ValueError(f"the scan was made without {what}; scan again with {advice}")
                _log.warning("%d videos of the scan lack %s; scan again with %s", count, what, advice)


def unchanged_records(scans: Sequence[ScanFile]) -> Iterator[ScanRecord]:
    """Yield the last record of each video, unless its file has changed. No server is asked."""
    stale = 0
    for record in latest_records(scans):
        if is_stale(fields_of(record)):
            stale += 1
        else:
            yield record
    _warn_of_stale(stale)


def _warn_of_stale(count: int) -> None:
    if count:
        _log.warning("left out %d of the scan's videos, which have changed or gone since; scan again", count)


def _with_staleness(records: Iterator[Fields], storage: Storage) -> Iterable[tuple[Fields, bool]]:
    """Servers are asked about several videos at once."""
    ask = functools.partial(is_stale, storage=storage)
    threads = ThreadPoolExecutor(_URLS_AT_ONCE)
    try:
        while batch := list(itertools.islice(records, _RECORDS_AT_A_TIME)):
            has_urls = any(is_url(fields["source"]) for fields in batch)
            yield from zip(batch, threads.map(ask, batch) if has_urls else map(ask, batch), strict=True)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def _needs_of(columns: list[str]) -> Iterator[_Need]:
    def has_check(column: str) -> Callable[[Fields], bool]:
        return lambda fields: column in (fields.get("checks") or ())

    if "shots" in columns:
        yield _Need("shots", "--check picture", has_check("shots"), [])
        columns = [name for name in columns if name not in (*CHECKS["picture"], "silent")]
    for check, its_columns in CHECKS.items():
        if any(name.removeprefix("num_") in its_columns for name in columns):
            yield _Need(f"the check {check}", f"--check {check}", has_check(next(iter(its_columns))), [])
    if "measured" in columns:
        yield _Need("a measure", "iso.scan(measure=...)", lambda fields: fields["measure"] is not None, [])
    if "hdr" in columns or "interlaced" in columns:
        hdr = COLUMNS["hdr"].of
        yield _Need("hdr and interlaced", "--retry ok", lambda fields: hdr(fields) is not None, [])
