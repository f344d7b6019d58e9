"""What a scan finds out besides a video's status: the named checks, and the user's own measure."""

import dataclasses
import functools
import json
import logging
from array import array
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from .. import Clip, NoAudioError, UnsupportedVideoError, VideoError, View, WorkerMemoryError
from ..common import arguments
from ..common.blame import may_be_the_machine
from ..common.text import printable
from ..corpus import fingerprints
from ..corpus.records import CHECKS, ScanRecord, label_of
from ..errors import cause_of
from ..internal import Extras, Findings
from ..sources import without_secrets

_log = logging.getLogger(__package__)
_DIGITS = 4
_NOTE = "It was raised by `measure`, on "


class Measure(NamedTuple):
    function: Callable[[Clip], Any]
    view: View

    @property
    def name(self) -> str:
        function = self.function.func if isinstance(self.function, functools.partial) else self.function
        return getattr(function, "__qualname__", type(function).__qualname__)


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
    if not _lasts(heard):
        return {}  # So the next scan tries again.
    return {"audio_status": None if isinstance(heard, UnsupportedVideoError) else "damaged", "silent": None}


def measured(record: ScanRecord, clip: Clip | VideoError, measure: Measure) -> ScanRecord:
    """Whatever the function raises goes to the user, and leaves the video without a record."""
    name = printable(without_secrets(label_of(record)))
    if isinstance(clip, VideoError):
        if record.status == "ok":
            _log.warning("%s is not measured: %s", name, cause_of(clip))
        return dataclasses.replace(record, measure=measure.name if _lasts(clip) else None)
    try:
        text = json.dumps(measure.function(clip), default=_plain)
    except Exception as error:
        error.add_note(_NOTE + name)
        raise
    value = json.loads(text, parse_constant=lambda _: None)  # JSON has no NaN.
    return dataclasses.replace(record, measure=measure.name, measured=value)


def is_from_measure(error: BaseException) -> bool:
    return any(note.startswith(_NOTE) for note in getattr(error, "__notes__", ()))


def _lasts(error: VideoError) -> bool:
    return not isinstance(error, WorkerMemoryError) and not may_be_the_machine(cause_of(error))


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"measure must return what JSON can hold, not a {type(value).__name__}")
    return value.tolist()
