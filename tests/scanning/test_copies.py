"""Which videos `--unique` takes for copies of one another."""

import collections

import numpy as np
import pytest
from PIL import Image, ImageDraw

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
    records, copies = list(iso.scan(folder, client=client, checks="duplicates")), Copies(client)
    for record in records:
        copies.add(fields_of(record))
    best = copies.best(np.arange(len(records)))
    return {name_of(record): name_of(records[leader]) for record, leader in zip(records, best, strict=True)}


@pytest.mark.timeout(600)  # The long form encodes 480 videos, and decodes the likely copies again.
@pytest.mark.parametrize(("seeds", "step"), [(2, 6), slow(15, 2)])
@pytest.mark.slow
def test_copies_are_grouped_and_different_videos_are_not(client, tmp_path, seeds, step):
    endings = list(scenes.COPIES)
    for seed in range(seeds):
        for number, (kind, pictures) in enumerate(KINDS.items()):
            shown = pictures(seed + 1)
            write(tmp_path / f"{kind}{seed}-original.mp4", shown, size=(176, 104), crf="18")
            for ending in endings[(seed + 2 * number) % step :: step]:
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


def captioned(pictures, text, during=slice(None)):
    pictures = list(pictures)
    for number in range(len(pictures))[during]:
        picture = Image.fromarray(pictures[number])
        ImageDraw.Draw(picture).text((40, 80), text, "white", font_size=9)
        pictures[number] = np.array(picture)
    return pictures


def tune(seed, seconds=1):
    """A note for each eighth of a second."""
    pitches = np.random.default_rng(seed).uniform(0.1, 1.5, 8 * seconds).repeat(scenes.SAMPLE_RATE // 8)
    return (0.3 * np.sin(pitches.cumsum())).astype(np.float32)


def test_what_a_fingerprint_cannot_see_still_tells_videos_apart(client, tmp_path):
    scene = pan(1, 25, gain=0.6)
    tinted = [np.clip(picture + np.array([12, -6, 0]), 0, 255).astype(np.uint8) for picture in scene]
    distinct = {
        "plain": (scene, tune(1)),
        "mute": (scene, None),
        "tune": (scene, tune(2)),
        "voice": (scene, tune(1) + 0.5 * tune(3) * (np.arange(scenes.SAMPLE_RATE) > 9000).astype(np.float32)),
        "tint": (tinted, tune(1)),
        "ten": (captioned(scene, "at 10"), tune(1)),
        "twelve": (captioned(scene, "at 12"), tune(1)),
        "brief": (captioned(scene, "at 10", slice(9, 12)), tune(1)),
        "flash": (captioned(scene, "at 10", slice(4, 5)), tune(1)),
    }
    for name, (pictures, sound) in distinct.items():
        write(tmp_path / f"{name}.mp4", pictures, sound, crf="18")
    copies = {"plain.mkv": "plain.mp4", "twelve.mkv": "twelve.mp4"}
    for name in copies:
        write(tmp_path / name, *distinct[name.removesuffix(".mkv")], crf="28")
    assert best_copies(client, tmp_path) == {f"{name}.mp4": f"{name}.mp4" for name in distinct} | copies


def test_likely_copies_that_cannot_be_compared_are_both_kept(client, tmp_path, caplog):
    paths = [write(tmp_path / f"{crf}.mp4", pan(1, 10), crf=crf) for crf in ("18", "28")]
    copies = Copies(client)
    for record in sorted(iso.scan(paths, client=client, checks="duplicates"), key=name_of):
        copies.add(fields_of(record))
    assert copies.best(np.arange(2)).tolist() == [0, 0]
    paths[0].unlink()
    assert copies.best(np.arange(2)).tolist() == [0, 1]
    assert "could not be compared" in caplog.text
