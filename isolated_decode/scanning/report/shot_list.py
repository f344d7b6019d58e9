"""The list of shots that `report --shots` writes: a row for each shot that passes, with a list's cells."""

import collections
import itertools
import logging
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, Any

import numpy as np

from ... import Client
from ...corpus import lists
from ...corpus.columns import PASSES, SHOT_COLUMNS, Where
from ...corpus.lists.names import FORMULA, SHOT_HEADER, names_a_time, plain
from ...corpus.query import STALE, Query
from ...corpus.records import Fields, ScanRecord, fields_of, location_in
from ...corpus.scan_file import ScanFile
from ...corpus.shots import Shots
from ...sources import Location
from .tables import csv_writer

_log = logging.getLogger(__package__)


class ShotList:
    """Shots are cut to their rows' spans and to `longest` seconds first, and judged then."""

    def __init__(
        self,
        scans: Sequence[ScanFile],
        where: str | None,
        client: Client,
        *,
        unique: bool,
        longest: float,
        rows: Iterable[lists.Row] | None = None,
    ) -> None:
        condition = Where(where, table=SHOT_COLUMNS)
        only_ok = not condition.names_status
        needs = ["shots", *condition.columns]
        self._query = query = Query(scans, None, client, unique=unique, ok_by_default=only_ok, needs=needs)
        self._longest = longest
        self._header: list[str] = []
        self._rows = None if rows is None else self._by_video(rows)
        owners = array("q")

        def numbered() -> Iterator[tuple[int, Fields]]:
            for place, (video, fields, _) in enumerate(self._candidates()):
                owners.append(video)
                yield place, fields

        verdicts = np.fromiter((verdict for _, verdict in condition.verdicts(numbered(), [])), np.intp)
        videos, passes = np.array(owners, np.intp), verdicts == PASSES
        # Only among the videos that keep a shot, or one could yield to a copy that keeps none.
        best = query.best_of(np.unique(videos[passes]))
        self._videos, self._is_kept = set(best.tolist()), passes & np.isin(videos, best)
        rules = [] if where is None else condition.rules
        self.counts = [
            (len(videos), f"shots in {len(np.unique(videos)):,} videos"),
            *((int((verdicts == place).sum()), f"removed by {rule}") for place, rule in enumerate(rules)),
            *[(int((passes & ~self._is_kept).sum()), "removed by --unique")] * unique,
            (int(self._is_kept.sum()), "kept"),
        ]
        if left_out := int((query.verdicts > PASSES).sum() + (query.verdicts == STALE).sum()):
            _log.warning("left out %d of the scan's videos, which are not ok or have changed since", left_out)

    def records(self) -> Iterator[ScanRecord]:
        """Yield those of the videos that keep a shot."""
        return (record for video, record in self._query.numbered() if video in self._videos)

    def write(self, file: IO[bytes]) -> None:
        taken = set(map(plain, SHOT_HEADER))
        carried = {
            place: f"list_{name}" if plain(name) in taken or names_a_time(name) else name
            for place, name in enumerate(self._header)
            if name
        }
        with csv_writer(file) as write_row:
            write_row([*SHOT_HEADER, *map(_inert, carried.values())])
            for _, fields, row in itertools.compress(self._candidates(), self._is_kept):
                location = location_in(fields)
                # The scan has no signatures of URLs, but the list may.
                path = row.path if row and location.is_remote else location.label
                cells = collections.defaultdict(str, enumerate(row.cells if row else ()))
                own = [SHOT_COLUMNS[name].of(fields) for name in SHOT_HEADER[1:]]
                write_row([path, *own, *(_inert(cells[place]) for place in carried)])

    def _by_video(self, rows: Iterable[lists.Row]) -> dict[int, list[lists.Row]]:
        found, unseen = collections.defaultdict(list), 0
        for row in rows:
            if len(row.cells) > len(self._header):
                self._header = _names_in(row)
            if (video := self._query.number_of(Location.named(row.path))) is None:
                unseen += 1
            else:
                found[video].append(row)
        if not found:
            raise ValueError("the scan has seen none of the list's videos; is --root right?")
        if unseen:
            _log.warning("left out %d of the list's rows, whose videos the scan has not seen", unseen)
        return dict(found)

    def _candidates(self) -> Iterator[tuple[int, Fields, lists.Row | None]]:
        for video, record in self._query.numbered():
            rows: Sequence[lists.Row | None] = [None] if self._rows is None else self._rows.get(video, [])
            if rows:
                shots = Shots(fields := fields_of(record))
                for row in rows:
                    for shot in shots.within(row.span if row else None, self._longest):
                        yield video, fields | {"shot": shot}, row


def rows_to_join(file: str, segments: str | None, **arguments: Any) -> Iterator[lists.Row]:
    """`segments` names the columns of each row's start and end, or is "none"."""
    read: Callable[..., Iterator[lists.Row]] = lists.read_rows
    if segments is None:
        first = next(read(file, label_column=False, **arguments), None)
        if times := [name for name in (first.header if first else ()) if names_a_time(name)]:
            raise ValueError(
                f"it is unclear whether the rows of {file} describe whole videos; to cut the shots to "
                f"them, pass --segments {','.join([*times, 'END'][:2])}, or if the files are cut already, "
                "--segments none"
            )
    elif segments != "none":
        if len(names := segments.split(",")) != 2:
            raise ValueError("--segments takes two columns, such as start,end, or the word none")
        for side, name in zip(("start", "end"), map(str.strip, names), strict=True):
            argument = f"{side}_frame_column" if "frame" in plain(name) else f"{side}_column"
            arguments[argument] = int(name) if name.isdecimal() else name
    # With a kept column, a caption that an unquoted comma has split is refused.
    return read(file, label_column=False, keep=[0], **arguments)


def _names_in(row: lists.Row) -> list[str]:
    """Return a name for each column but the path. Without a header, one other column is the label."""
    names = row.header or ["label" if len(row.cells) == 2 else f"column_{n}" for n in range(len(row.cells))]
    return ["" if place == row.path_at else name for place, name in enumerate(names)]


def _inert(cell: str) -> str:
    """A spreadsheet would run some text. The reader of lists takes this apostrophe off again."""
    return f"'{cell}" if FORMULA.match(cell) else cell
