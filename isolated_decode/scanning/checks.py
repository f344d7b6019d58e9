"""What a scan finds out besides a video's status: the named checks."""

from array import array
from collections.abc import Iterable
from typing import Any

from .. import Clip, NoAudioError, UnsupportedVideoError, VideoError
from ..common import arguments
from ..corpus import fingerprints
from ..corpus.records import CHECKS, is_lasting
from ..errors import blame_of
from ..internal import Extras, Findings
from .measures import Measure

_DIGITS = 4


def checked_names(checks: str | Iterable[str]) -> tuple[str, ...]:
    names = [name.strip() for name in checks.split(",")] if isinstance(checks, str) else list(checks)
    for name in names:
        arguments.choice("a check", name, ("all", *CHECKS))
    return tuple(name for name in CHECKS if name in names or "all" in names)


def extras_for(checks: tuple[str, ...], measure: Measure | None) -> Extras:
    """The fingerprint's view is the first, and the measure's the last."""
    views = [fingerprints.VIEW] * ("duplicates" in checks) + ([measure.view] if measure else [])
    return Extras(tuple(views), "picture" in checks, "audio" in checks, "duplicates" in checks)


def blank(checks: tuple[str, ...]) -> dict[str, Any]:
    return {column: None for name in checks for column in CHECKS[name]}


def columns_of(checks: tuple[str, ...], findings: Findings) -> dict[str, Any]:
    columns = blank(tuple(name for name in checks if name != "audio"))
    if "audio" in checks:
        columns |= _of_audio(findings)
    if seen := findings.watched:
        shares = {"black": seen.black, "frozen": seen.frozen, "borders": seen.borders}
        columns |= {name: round(share, _DIGITS) for name, share in shares.items()}
        columns["cuts"] = array("q", seen.cuts).tolist()
    if "duplicates" in checks:
        columns["sha256"] = findings.sha256
        if isinstance(clip := findings.clips[0], Clip):
            columns["fingerprint"] = fingerprints.fingerprint(clip)
    return columns


def _of_audio(findings: Findings) -> dict[str, Any]:
    heard = findings.heard
    if heard is None or isinstance(heard, NoAudioError):
        return {"audio_status": "none", "silent": None}
    if not isinstance(heard, VideoError):
        seconds = max(findings.info.duration or 0, heard.length / heard.sample_rate)
        return {"audio_status": "ok", "silent": round(max(1 - heard.seconds_of_sound / seconds, 0), _DIGITS)}
    if not is_lasting(blame_of(heard)):
        return {}  # So the next scan tries again.
    return {"audio_status": None if isinstance(heard, UnsupportedVideoError) else "damaged", "silent": None}
