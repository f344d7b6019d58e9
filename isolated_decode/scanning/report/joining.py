"""Puts the rows of a user's own list through a sieve."""

import collections
import os
from typing import NamedTuple

import numpy as np

from ...corpus import lists
from ...corpus.query import Sieve
from ...corpus.remote import public
from ...corpus.where import PASSES
from ...sources import is_url, parse_label
from ..inputs import settled


class Joined(NamedTuple):
    rows: int
    removed: list[range]  # The extent of each row that does not pass.
    unseen: int
    failing: dict[str, int]  # A row counts for the first rule that it fails.
    copies: int


def join(sieve: Sieve, file: str, *, root: str, column: str | None, encoding: str | None) -> Joined:
    """A row with several videos must pass with each, and is a copy only if each is."""
    extents: list[range] = []
    row_of, numbers = [], []
    for row in lists.read_rows(file, root=root, path_column=column, label_column=False, encoding=encoding):
        if not extents or extents[-1] != row.extent:
            extents.append(row.extent)
        row_of.append(len(extents) - 1)
        numbers.append(_number_of(sieve, row.path))
    if not extents:
        raise lists.error_at(file, None, "it names no video")
    rows, videos = np.array(row_of, np.intp), np.array(numbers, np.intp)
    if not (is_seen := videos >= 0).any():
        advice = "is --root right, and does each row name a video, not a folder or an archive?"
        raise lists.error_at(file, None, f"the scan has seen none of its videos; {advice}")
    # What becomes of a row is the least of what becomes of its videos.
    unseen, passes = -1, len(sieve.rules)
    verdicts = np.where(sieve.verdicts[videos] == PASSES, passes, sieve.verdicts[videos])
    fates = np.full(len(extents), passes)
    np.minimum.at(fates, rows, np.where(is_seen, verdicts, unseen))
    # Only among the rows that are left, or a video could yield to a copy that the list does not keep.
    is_left = fates[rows] == passes
    is_kept = np.zeros(len(extents), bool)
    is_kept[rows[is_left & np.isin(videos, sieve.best_of(np.unique(videos[is_left])))]] = True
    counts = collections.Counter(fates.tolist())
    return Joined(
        rows=len(extents),
        removed=[extents[row] for row in np.flatnonzero(~is_kept).tolist()],
        unseen=counts[unseen],
        failing={rule: counts[sieve.rules.index(rule)] for rule in sieve.rules},
        copies=counts[passes] - int(is_kept.sum()),
    )


def _number_of(sieve: Sieve, path: str) -> int:
    """Return -1 for a video that the scan has not seen."""
    if (number := sieve.number_of(path)) is not None:
        return number
    inside = parse_label(path)
    file = public(settled(inside.archive if inside else path))
    for spell in (str, str if is_url(file) else os.path.realpath):
        name = inside._replace(archive=spell(file)).label if inside else spell(file)
        if (number := sieve.number_of(name)) is not None:
            return number
    return -1
