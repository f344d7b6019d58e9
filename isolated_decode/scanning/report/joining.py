"""Decides which rows of a user's own list pass a query."""

import collections
from typing import NamedTuple

import numpy as np

from ...corpus import lists
from ...corpus.columns import PASSES
from ...corpus.query import STALE, Query
from ...sources import Location


class Joined(NamedTuple):
    rows: int
    removed: list[range]  # The extent of each row that does not pass.
    unseen: int
    stale: int
    failing: dict[str, int]  # A row counts for the first rule that it fails.
    copies: int


def join(query: Query, file: str, *, root: str, column: str | None, encoding: str | None) -> Joined:
    """A row with several videos must pass with each, and is a copy only if each is."""
    extents: list[range] = []
    row_of, numbers = [], []
    for row in lists.read_rows(file, root=root, path_column=column, label_column=False, encoding=encoding):
        if not extents or extents[-1] != row.extent:
            extents.append(row.extent)
        row_of.append(len(extents) - 1)
        number = query.number_of(Location.named(row.path))
        numbers.append(-1 if number is None else number)
    if not extents:
        raise lists.error_at(file, None, "it names no video")
    rows, videos = np.array(row_of, np.intp), np.array(numbers, np.intp)
    if not (is_seen := videos >= 0).any():
        advice = "is --root right, and does each row name a video, not a folder or an archive?"
        raise lists.error_at(file, None, f"the scan has seen none of its videos; {advice}")
    # What becomes of a row is the least of what becomes of its videos.
    unseen, passes = STALE - 1, len(query.rules)
    verdicts = np.where(query.verdicts[videos] == PASSES, passes, query.verdicts[videos])
    fates = np.full(len(extents), passes)
    np.minimum.at(fates, rows, np.where(is_seen, verdicts, unseen))
    # Only among the rows that are left, or a video could yield to a copy that the list does not keep.
    is_left = fates[rows] == passes
    is_kept = np.zeros(len(extents), bool)
    is_kept[rows[is_left & np.isin(videos, query.best_of(np.unique(videos[is_left])))]] = True
    counts = collections.Counter(fates.tolist())
    return Joined(
        rows=len(extents),
        removed=[extents[row] for row in np.flatnonzero(~is_kept).tolist()],
        unseen=counts[unseen],
        stale=counts[STALE],
        failing={rule: counts[query.rules.index(rule)] for rule in query.rules},
        copies=counts[passes] - int(is_kept.sum()),
    )
