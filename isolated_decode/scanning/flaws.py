"""What the checks find that makes a readable video doubtful, for summaries. `--where` draws its own lines."""

from collections.abc import Iterator

from ..corpus.columns import is_still
from ..corpus.records import ScanRecord

_LEAST_SHARES = {
    "black": (0.5, "black for half the frames or more"),
    "frozen": (0.5, "frozen for half the frames or more"),
    "borders": (0.2, "a fifth or more is borders"),
    "silent": (0.9, "silent for nine tenths of the time or more"),
}
_AUDIO = {"damaged": "damaged audio", "none": "no audio"}


def flaws_of(record: ScanRecord) -> Iterator[str]:
    checks = record.checks or {}
    if record.info and is_still(record.info.num_frames, record.info.container):
        yield "a still image"
    for column, (least, flaw) in _LEAST_SHARES.items():
        if (checks.get(column) or 0) >= least and not (column == "borders" and checks[column] == 1):
            yield flaw
    if (status := checks.get("audio_status")) in _AUDIO:
        yield _AUDIO[status]
