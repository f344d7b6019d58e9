"""From a list's start and end cells to seconds."""

import math
import re
from decimal import Decimal

from .lines import Unclear

_SECONDS = re.compile(r"\+?((?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d{1,3})?)(?: ?s)?")
# Subtitles have a comma before the fraction, and pandas writes "0 days" before a duration.
_CLOCK = re.compile(r"(?:0 days )?(?:(\d{1,9}):(?=[0-5]?\d:))?(\d{1,9}):([0-5]\d(?:[.,]\d+)?)")
_GROUPED = re.compile(r"\d{1,3}([.,\s])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")  # As in 1,234.5 and 1.234,5
_THOUSANDS_OR_FRACTION = re.compile(r"\+?[1-9]\d{0,2},\d{3}(?: ?s)?")


def span_of(start: str, end: str, line: int) -> tuple[float, float | None]:
    """An empty cell stands for the video's own start or end."""
    first, last = _seconds(start, line) if start else 0.0, _seconds(end, line) if end else None
    if last is not None and last <= first:
        raise Unclear(line, f"its end, {end!r}, is not after its start, {start or '0'!r}")
    return first, last


def _seconds(text: str, line: int) -> float:
    if _THOUSANDS_OR_FRACTION.fullmatch(text):
        raise Unclear(line, f"the comma in {text!r} could mark thousands or a fraction; write it as 1234.5")
    if match := _GROUPED.fullmatch(text):
        text = text.replace(match[1], "")
    if (match := _SECONDS.fullmatch(text)) and (seconds := float(match[1].replace(",", "."))) < math.inf:
        return seconds
    if match := _CLOCK.fullmatch(text):
        # Floats would round twice, and 01:00.1 would not be 60.1.
        return float(int(match[1] or 0) * 3600 + int(match[2]) * 60 + Decimal(match[3].replace(",", ".")))
    if text.startswith("["):
        raise Unclear(line, f"{text[:60]!r} is not one time; give each segment its own row")
    raise Unclear(line, f"{text[:60]!r} is not a time from the video's start, such as 83.5 or 00:01:23.5")
