"""Brings the lines that versions 0.1 and 0.2 wrote up to date, as they are read.

Those versions stored a failure's message, but not its blame. So here, and nowhere else, blame is read from
English: from their wording, which can no longer change. A verdict that they are known to have got wrong for
some good videos gets no blame, and so excludes no video. A scan checks every failure of theirs again.
"""

import re

from ..errors import Blame
from ..sources import is_url
from .jsonl import Fields

# Version 0.1 lacked these, and let the keys that it did not know hold anything.
LATER_FLAGS = ("interlaced", "hdr")

# The first pattern that is found decides.
_BLAMES: list[tuple[str, Blame | None]] = [
    (r"^the worker was killed by (?!SIG(SEGV|BUS|ABRT|ILL|FPE|TRAP|SYS)\b)", Blame.MACHINE),
    (r"^the worker (ran out of memory|died or hung up|was retired|exited with code)", Blame.MACHINE),
    (r"the machine held it up|its driver may be at fault|Cannot allocate memory", Blame.MACHINE),
    (r"(Limits\(|the limit `)max_(input|output)", Blame.MACHINE),
    (r"\(the limit `(stall|timeout)`\)(?!, though nothing held it up)", None),  # 0.1 did not ask why.
    (r"\(the limit `timeout`\)", None),  # Its message has the deadline, but not the limit that gave it.
    (r"^FFmpeg cannot (?!convert its frames)", Blame.REQUEST),
    (r"(no|its|best|an) audio|stream number|no stream '|not a valid stream|stream at index", Blame.PART),
]
_LIMITS = {
    "max_pixels": r"limit of ([\d,]+) pixels",
    "max_frames": r"limit of ([\d,]+) frames",
    "stall": r"no progress for (\d+(?:\.\d+)?) s",
}
_OF_STATUSES = {
    "damaged": Blame.PART,
    "limit_exceeded": Blame.REQUEST,
    "out_of_memory": Blame.MACHINE,
    "unreadable": Blame.STORAGE,
}


def upgrade_record(fields: Fields) -> None:
    """Change a scan file's line in place."""
    if info := fields.get("info"):
        info.update({name: None for name in LATER_FLAGS if not isinstance(info.get(name), bool)})
    if fields["status"] != "ok" and fields.get("blame") is None:
        status, message = fields["status"], fields.get("error") or ""
        blame = None if _is_doubtful(fields, status, message) else _blame_in(status, message)
        fields["blame"] = blame and blame.value
        if limits := _limits_in(message):
            fields["limits"] = limits


def is_reusable(fields: Fields) -> bool:
    """Failures are few, and no list of messages can name all that those versions got wrong."""
    return fields["status"] == "ok" or fields["scanned_by"] is not None


def reusable_checks(fields: Fields) -> Fields:
    """They took some sound tracks for damaged."""
    checks: Fields = fields["checks"] or {}
    if fields["scanned_by"] is None and checks.get("audio_status") == "damaged":
        return {name: value for name, value in checks.items() if name not in ("audio_status", "silent")}
    return checks


def upgrade_entry(fields: Fields) -> None:
    """Change a quarantine's line in place."""
    if fields.get("blame") is None:
        fields["blame"] = _blame_in(fields["reason"], fields["message"])
    limits = fields.get("limits")  # A user may have had a key of that name.
    if not (isinstance(limits, dict) and type(limits.get("stall")) in (int, float)):
        fields["limits"] = _limits_in(fields["message"])


def _limits_in(message: str) -> dict[str, float]:
    matches = ((name, re.search(pattern, message)) for name, pattern in _LIMITS.items())
    return {name: float("0" + found[1].replace(",", "")) for name, found in matches if found}


def _blame_in(status: str, message: str) -> Blame | None:
    found = (blame for pattern, blame in _BLAMES if re.search(pattern, message))
    return next(found, _OF_STATUSES.get(status, Blame.FILE))


def _is_doubtful(fields: Fields, status: str, message: str) -> bool:
    if status in ("invalid", "damaged") and is_url(fields["source"]):
        return True  # They took a server's error page, or a stale size, for the video.
    if message.startswith(("it is an archive;", "it is a sparse member", "the tar has no readable header")):
        return True  # They could not read every kind of archive.
    if message.startswith(("its sample holds", "a frame is missing")):
        return True  # They misnumbered the frames of some valid streams.
    # They took some legal layouts of a fragmented MP4 for a loss.
    is_mp4 = "mp4" in ((fields.get("info") or {}).get("container") or "")
    return is_mp4 and message in ("frames are lost from the file", "frames before it are lost")
