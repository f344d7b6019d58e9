"""Groups the copies of each video, without comparing all pairs.

Fingerprints are sorted in several random orders that tend to put similar ones side by side, and only
neighbours are compared. So the work grows as n log n, even if all the videos show the same scene.
The videos whose fingerprints match are then decoded and compared, and only those that pass are copies.
"""

import collections
import logging
from array import array
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import Client, VideoError
from ..common.interruptions import raise_if_interruption
from ..internal import capacity_of
from ..sources import Location
from . import fingerprints
from .records import Fields, checks_in, location_in

Numbers = NDArray[np.intp]

_log = logging.getLogger(__package__)
_ORDERS, _BITS, _NEIGHBOURS = 16, 32, 2
_VIDEOS_PER_COMPARISON = 16  # In each order and step, which makes two comparisons for each video in all.
_MOST_GROUPS_IN_A_CHAIN = 16
_MOST_CLOSE_LOOKS = 8  # For each video. A thousand talks may share one picture.
_AT_A_TIME = 1024
_NONE = bytes(fingerprints.LAYOUT.itemsize)


class Copies:
    """Videos are numbered in the order in which they are added."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._locations: list[Location] = []
        self._prints = bytearray()
        self._first_with: dict[str, int] = {}  # By SHA-256.
        self._same_bytes = array("q")  # For each video, the first one that has its bytes.
        self._merits = array("d")

    def add(self, fields: Fields) -> None:
        checks, info, number = checks_in(fields), fields.get("info") or {}, len(self._same_bytes)
        digest = checks.get("sha256")
        self._same_bytes.append(self._first_with.setdefault(digest, number) if digest else number)
        self._prints += fingerprints.unpacked(checks.get("fingerprint")) or _NONE
        self._locations.append(location_in(fields))
        pixels = (info.get("width") or 0) * (info.get("height") or 0)
        self._merits.extend((fields.get("size") or 0, pixels, fields["status"] == "ok"))

    def best(self, among: Numbers) -> Numbers:
        """Return each video's best copy: one that is ok, with the most pixels, and then the most bytes."""
        if not len(among):
            return among
        ranking = np.lexsort(-np.frombuffer(self._merits).reshape(-1, 3)[among].T)
        ranked = among[ranking]
        _, firsts, kinds = np.unique(
            np.array(self._same_bytes)[ranked], return_index=True, return_inverse=True
        )
        prints = np.frombuffer(self._prints, fingerprints.LAYOUT)
        distinct = np.sort(firsts[prints["version"][ranked[firsts]] != 0])
        leaders = np.arange(len(ranked))
        suspects = _leaders(prints, ranked[distinct])
        leaders[distinct] = distinct[self._confirmed(suspects, ranked[distinct])]
        best = np.empty_like(among)
        best[ranking] = ranked[leaders[firsts[kinds]]]
        return best

    def _confirmed(self, suspects: Numbers, videos: Numbers) -> Numbers:
        """Split each group of `_leaders` into those that are the same when they are decoded."""
        groups: dict[int, list[int]] = collections.defaultdict(list)
        for place in np.flatnonzero(suspects != np.arange(len(videos))).tolist():
            groups[int(suspects[place])].append(place)
        leaders, failures = np.arange(len(videos)), list[str]()
        seconds = np.frombuffer(self._prints, fingerprints.LAYOUT)["seconds"][videos]

        def are_copies(*places: int) -> bool:
            try:
                return fingerprints.are_copies(self._client, *(self._locations[videos[at]] for at in places))
            except VideoError as error:
                raise_if_interruption(error)
                failures.append(str(error))
                return False

        def split(first: int) -> None:
            kept = [first]
            for place in groups[first]:
                nearest = np.argsort(np.abs(seconds[kept] - seconds[place]), kind="stable")[
                    :_MOST_CLOSE_LOOKS
                ]
                leaders[place] = next((kept[at] for at in nearest if are_copies(kept[at], place)), place)
                if leaders[place] == place:
                    kept.append(place)

        threads = ThreadPoolExecutor(capacity_of(self._client).workers)
        try:
            list(threads.map(split, groups))
        finally:  # Ctrl-C does not wait for a long comparison.
            threads.shutdown(wait=False, cancel_futures=True)
        if failures:
            _log.warning(
                "%d likely copies could not be compared, and are kept: %s", len(failures), failures[0]
            )
        return leaders


def _leaders(prints: NDArray[Any], videos: Numbers) -> Numbers:
    """Return for each video the place of the first that it is a copy of, which may be its own."""
    leaders = np.arange(len(videos))
    if len(videos) < 2:
        return leaders
    chains = leaders.copy()
    for these, those in _likely_pairs(prints, videos, chains):
        alike = _alike(prints, videos[these], videos[those])
        _link(chains, these[alike], those[alike])
    # The ends of a chain need not be alike, so each video must be like the very one that it yields to.
    waiting = np.flatnonzero(np.bincount(chains)[chains] > 1)
    for _ in range(_MOST_GROUPS_IN_A_CHAIN):
        _, firsts, which = np.unique(chains[waiting], return_index=True, return_inverse=True)
        heads = waiting[firsts[which]]
        settled = (heads == waiting) | _alike(prints, videos[waiting], videos[heads])
        leaders[waiting[settled]] = heads[settled]
        waiting = waiting[~settled]
    return leaders


def _likely_pairs(
    prints: NDArray[Any], videos: Numbers, chains: Numbers
) -> Iterator[tuple[Numbers, Numbers]]:
    """Yield, for each order, the nearest of the neighbours that are not in one chain yet."""
    keys, sketches = _projections(prints, videos)
    most = max(len(videos) // _VIDEOS_PER_COMPARISON, _AT_A_TIME)
    for key in keys.T:
        order = np.argsort(key)
        in_order = sketches.take(order, axis=0)
        for step in range(1, _NEIGHBOURS + 1):
            chain, offsets = chains[order], in_order[step:] - in_order[:-step]
            places = np.flatnonzero(chain[step:] != chain[:-step])
            if len(places) > most:
                places = places[np.argpartition(np.einsum("ij,ij->i", offsets, offsets)[places], most)[:most]]
            yield order[places], order[places + step]


def _projections(prints: NDArray[Any], videos: Numbers) -> tuple[NDArray[np.uint32], NDArray[np.float32]]:
    """Project each fingerprint on random directions. The signs are its keys, and a few values its sketch."""
    cells = prints["cells"]
    directions = np.random.default_rng(0).standard_normal((fingerprints.CELLS, _ORDERS * _BITS), np.float32)
    # From the corpus's centre, so that what all its videos share does not count.
    centre = cells[videos[:: len(videos) // _AT_A_TIME + 1]].mean(0, np.float32)
    keys, sketches = [], []
    for part in _parts(videos):
        along = (cells[part] - centre) @ directions
        keys.append(np.packbits(along > 0, axis=1).view(np.uint32).byteswap())
        sketches.append(along[:, _BITS - 1 :: _BITS].copy())
    return np.concatenate(keys), np.concatenate(sketches)


def _alike(prints: NDArray[Any], these: Numbers, those: Numbers) -> NDArray[np.bool_]:
    alike = np.empty(len(these), bool)
    for part in _parts(np.arange(len(these))):
        alike[part] = fingerprints.are_alike(prints.take(these[part]), prints.take(those[part]))
    return alike


def _link(chains: Numbers, these: Numbers, those: Numbers) -> None:
    """Join the chains of each pair. A chain is named by its lowest place."""
    while (chains[these] != chains[those]).any():
        ends = chains[these], chains[those]
        np.minimum.at(chains, np.maximum(*ends), np.minimum(*ends))
        while ((further := chains[chains]) != chains).any():
            chains[:] = further


def _parts(numbers: Numbers) -> Iterator[Numbers]:
    return (numbers[start : start + _AT_A_TIME] for start in range(0, len(numbers), _AT_A_TIME))
