"""Which videos `--unique` takes for copies of one another."""

import collections

import numpy as np
import pytest

import isolated_decode as iso
from isolated_decode.corpus.copies import Copies
from isolated_decode.corpus.records import fields_of

from ..support.slow import slow
from . import scenes
from .scenes import pan, still, visitor, write
from .support import name_of

KINDS = {
    "pan": pan,
    "dark": lambda seed: pan(seed, gain=0.08),
    "still": still,
    "darkstill": lambda seed: still(seed, gain=0.08),
    "visitor": visitor,
    "slide": scenes.slide,
    "backwards": lambda seed: pan(seed)[::-1],
    "longer": lambda seed: still(seed, 75),
}


def best_copies(client, folder):
    records, copies = list(iso.scan(folder, client=client, checks="duplicates")), Copies()
    for record in records:
        copies.add(fields_of(record))
    best = copies.best(np.arange(len(records)))
    return {name_of(record): name_of(records[leader]) for record, leader in zip(records, best, strict=True)}


@pytest.mark.parametrize("seeds", [2, slow(15)])
def test_copies_are_grouped_and_different_videos_are_not(client, tmp_path, seeds):
    endings = list(scenes.COPIES)
    for seed in range(seeds):
        for kind, pictures in KINDS.items():
            shown = pictures(seed + 1)
            write(tmp_path / f"{kind}{seed}-original.mp4", shown, size=(176, 104), crf="18")
            for ending in endings[seed % 2 :: 2]:
                write(tmp_path / f"{kind}{seed}-{ending}", shown, **scenes.COPIES[ending])
    best = best_copies(client, tmp_path)
    assert [name for name in best if name.split("-")[0] != best[name].split("-")[0]] == []
    grouped = collections.Counter(
        best[name].endswith("original.mp4") for name in best if "original" not in name
    )
    assert grouped[True] >= 0.95 * grouped.total(), [name for name in best if "original" not in best[name]]


def test_flat_videos_are_copies_only_by_their_bytes(client, tmp_path):
    write(tmp_path / "a.mp4", scenes.black(), scenes.tone(2))
    write(tmp_path / "b.mp4", scenes.black(), scenes.tone(2, level=0.1))
    (tmp_path / "c.mp4").write_bytes((tmp_path / "b.mp4").read_bytes())
    best = best_copies(client, tmp_path)
    assert best["b.mp4"] == best["c.mp4"] != best["a.mp4"]
