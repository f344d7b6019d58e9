"""Corpora with bad files in known places, and the check that a batch shows what it claims to."""

import zlib

import isolated_decode as iso
from isolated_decode.torch import ClipDataset, SkipErrors

from ..corpus import FILES, barcode
from ..support.videos import numbers

FRAMES_EACH = 24
CLIP = iso.RandomClip(3, stride=2)
_BAD = [FILES / name for name in ("html_error.mp4", "missing_moov.mp4", "empty.mp4", "absent.mp4")]


class Corpus:
    def __init__(self, videos, folder):
        self._videos, self._folder = videos, folder

    def make(self, length, bad=()):
        """Return sources, and as labels the number of the video that each is a link to."""
        sources, labels = [], []
        for index in range(length):
            labels.append(-1 if index in bad else index % len(self._videos))
            target = _BAD[list(bad).index(index) % len(_BAD)] if index in bad else self._videos[labels[-1]]
            sources.append(self._folder / f"clip {index}.mp4")
            sources[-1].symlink_to(target)
        return sources, labels


def starts_of(batch, labels):
    """Check every frame of a batch of `CLIP`s against its index and label, and return where each starts."""
    starts = []
    for video, index, label in zip(batch["video"], batch["index"], batch["label"], strict=True):
        shown = numbers(video)
        assert shown == [shown[0], shown[0] + 2, shown[0] + 4]
        assert shown[0] // 100 == label == labels[index]
        starts.append(shown[0] % 100)
    return starts


def augmented(sources, client=None, frames=CLIP, **arguments):
    """Return a dataset whose clips have a random start, crop and flip, and whose bad files are replaced."""
    crop = iso.RandomCrop((126, 190))  # So large that the barcode can still be read.
    return SkipErrors(ClipDataset(sources, frames, crop=crop, flip=0.5, client=client, **arguments))


def contents(batch):
    """Return each sample's index, the number that its first frame shows, and a checksum of its pixels."""
    videos = [video.numpy() for video in batch["video"]]
    return [
        [index, barcode.locate(video[0])[0], zlib.crc32(video)]
        for index, video in zip(batch["index"].tolist(), videos, strict=True)
    ]
